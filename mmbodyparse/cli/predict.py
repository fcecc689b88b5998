"""The `predict`, `demo` and `stages` commands."""

import atexit
import gc
import os
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmbodyparse import __version__
from mmbodyparse.errors import InputError
from mmbodyparse.paths import PACKAGE_DIRECTORY

from .arguments import add_model_arguments, add_overwrite_argument

if TYPE_CHECKING:
    from mmbodyparse.apis import BodyParser
    from mmbodyparse.apis.result_writer import Task

SAMPLE_IMAGE = PACKAGE_DIRECTORY / "samples" / "astronaut.jpg"
_MODEL_FILES = ("config", "checkpoint", "pose_config", "pose_checkpoint")


def _get_parser_options(args: Namespace) -> dict[str, Any]:
    """Return the arguments of `BodyParser` that decide its results."""
    options = {name: getattr(args, name) for name in ("model", "pose", "resolution", *_MODEL_FILES)}
    return dict(options, refine=args.refine and args.pose)


def _describe_run(args: Namespace) -> list[Any]:
    """Return what must be unchanged for `--resume` to keep a result."""
    paths = [Path(getattr(args, name)) for name in _MODEL_FILES if getattr(args, name)]
    paths += sorted(Path(args.model).glob("*"))  # the files of a bundle
    modification_times = [path.stat().st_mtime_ns for path in paths if os.path.isfile(path)]
    return [__version__, _get_parser_options(args), args.legend, modification_times]


def _build_parser(args: Namespace) -> BodyParser:
    # Imports create very many permanent objects, which the garbage collector need not scan.
    gc.disable()
    try:
        from mmbodyparse import BodyParser

        return BodyParser(device=args.device, **_get_parser_options(args))
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.unfreeze)  # otherwise extension modules report leaks at exit


def _run_tasks(args: Namespace, tasks: Sequence[Task]) -> int:
    """Run `tasks`, print each failure, and return the number of failures."""
    parser = _build_parser(args)
    from mmbodyparse.apis.batch import BatchPredictor
    from mmbodyparse.apis.result_writer import ResultWriter

    predictor = BatchPredictor(parser, ResultWriter(args.pose, args.legend))
    failure_count, progress_bar = 0, None
    with ExitStack() as stack:
        # SIGTERM raises KeyboardInterrupt, so that staged files are removed.
        previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGTERM, previous_handler)
        if len(tasks) > 1 or tasks[0][0].media_type != "image":
            from tqdm import tqdm

            interval = 0.1 if sys.stderr.isatty() else 10
            progress_bar = stack.enter_context(
                tqdm(total=len(tasks), unit="file", mininterval=interval, miniters=0)
            )

            def show_frame_count(frame_count: int) -> None:
                progress_bar.set_postfix(frames=frame_count, refresh=False)
                progress_bar.update(0)

            predictor.on_frame = show_frame_count
        for job, error in stack.enter_context(closing(predictor.run_tasks(tasks))):
            if error is not None:
                failure_count += 1
                message = error if isinstance(error, InputError) else f"{job.source}: {error}"
                print_line = print if progress_bar is None else progress_bar.write
                print_line(f"mmbodyparse: {message}", file=sys.stderr)
            if progress_bar is not None:
                progress_bar.update()
    return failure_count


def _run_predict(args: Namespace) -> int:
    from mmbodyparse.apis.jobs import Plan, plan_jobs
    from mmbodyparse.apis.ranks import get_rank, select_gpu, wait_for_ranks
    from mmbodyparse.fileio.writer import check_outputs

    rank = get_rank()
    if args.device in (None, "cuda"):
        select_gpu(rank)
    with wait_for_ranks(rank, args.out):
        plan = plan_jobs(args.inputs, args.out)
        is_empty = not (plan.jobs or plan.errors)
        if rank.number > 0:
            plan = Plan(plan.jobs)  # rank 0 reports the rest
        for path, reason in plan.skipped.items():
            print(f"mmbodyparse: skipped {path}: {reason}.", file=sys.stderr)
        for error in plan.errors:
            print(f"mmbodyparse: {error}", file=sys.stderr)
        if is_empty:
            raise InputError(f"No image or video found in {', '.join(map(str, args.inputs))}.")

        jobs, options = plan.jobs[rank.number :: rank.world_size], _describe_run(args)
        tasks = [(j, j.make_output(args.out, args.pose, args.overwrite, options)) for j in jobs]
        tasks = [
            (job, output) for job, output in tasks if not (args.resume and output.is_finished())
        ]
        check_outputs(output for _, output in tasks)
        failure_count = len(plan.errors) + (_run_tasks(args, tasks) if tasks else 0)

        input_count, finished_count = len(jobs) + len(plan.errors), len(jobs) - len(tasks)
        summary = f"{input_count - failure_count} of {input_count} parsed"
        if finished_count:
            summary += f" ({finished_count} in an earlier run)"
        if plan.skipped:
            summary += f", {len(plan.skipped)} skipped"
        if rank.world_size > 1:
            summary = f"Rank {rank.number} of {rank.world_size}: {summary}"
        print(f"{summary}; results are in {args.out}", flush=True)
    return int(failure_count > 0)


def _run_demo(args: Namespace) -> int:
    status = _run_predict(args)
    if status == 0:
        print(f"Open {args.out / 'overlays' / SAMPLE_IMAGE.name}")
    return status


def _draw_stages(args: Namespace) -> None:
    from mmbodyparse.fileio.images import encode_image, read_image
    from mmbodyparse.fileio.writer import Output

    if args.out.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"--out must end in .png or .jpg; got {args.out}.")
    output = Output.for_file(args.out, [args.image], args.overwrite)
    output.check_conflicts()
    image, parser = read_image(args.image), _build_parser(args)
    from mmbodyparse.apis.stages import draw_stages

    output.commit_bytes(encode_image(draw_stages(parser, image), args.out.suffix))


def _add_inference_arguments(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "--resolution",
        type=int,
        metavar="PIXELS",
        help="the longer side at which to parse; raise it for small people",
    )
    parser.add_argument("--device", help="cpu, cuda, cuda:1, etc. (default: a GPU if there is one)")
    add_overwrite_argument(parser)


def add_commands(commands: Any) -> None:
    """Add this module's commands to the subparsers `commands`."""
    predict = commands.add_parser("predict", help="parse images, videos and directories")
    predict.add_argument("inputs", nargs="+", type=Path, metavar="INPUT")
    predict.add_argument("--out", type=Path, required=True, metavar="DIR")
    predict.add_argument("--legend", action="store_true", help="draw a legend on overlays")
    predict.add_argument("--resume", action="store_true", help="skip inputs that are finished")
    predict.set_defaults(run=_run_predict)

    demo = commands.add_parser("demo", help="run predict on the sample image")
    demo.add_argument("--out", type=Path, default=Path("results"), metavar="DIR")
    demo.set_defaults(run=_run_demo, inputs=[SAMPLE_IMAGE], legend=True, resume=False)

    for parser in (predict, demo):
        _add_inference_arguments(parser)
        parser.add_argument(
            "--no-refine", action="store_false", dest="refine", help="skip the graph"
        )
        parser.add_argument(
            "--no-pose",
            action="store_false",
            dest="pose",
            help="skip the pose model and the graph; write only masks and overlays",
        )

    stages = commands.add_parser("stages", help="visualize the graph's stages for one image")
    stages.add_argument("image", type=Path)
    stages.add_argument("--out", type=Path, required=True, metavar="IMAGE")
    stages.set_defaults(run=_draw_stages, refine=False, pose=True)
    _add_inference_arguments(stages)

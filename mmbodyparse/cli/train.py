"""The `train` and `test` commands, with upstream's flags, and `quickstart`."""

import os
from argparse import Action, ArgumentParser, Namespace
from typing import Any

from mmbodyparse.paths import get_config_directory

from .arguments import add_overwrite_argument
from .datasets import add_dataset_arguments, get_dataset_options


class LazyDictAction(Action):
    """MMEngine's `DictAction`, imported only when the flag is used."""

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        from mmengine.config import DictAction

        DictAction(self.option_strings, self.dest)(*args, **kwargs)


def add_config_arguments(parser: ArgumentParser) -> None:
    """Add the config's path and its overrides."""
    parser.add_argument("config", help="a config file, or its path under the packaged configs")
    parser.add_argument("--data-root", help="the data_root of every dataset in the config")
    add_dataset_arguments(parser)
    parser.add_argument(
        "--cfg-options", nargs="+", action=LazyDictAction, metavar="KEY=VALUE", help="overrides"
    )


def get_config_options(args: Namespace) -> dict[str, Any]:
    """Return the overrides that `add_config_arguments` parsed, for `load_config`."""
    data_root = {"data_root": args.data_root} if args.data_root else {}
    return (args.cfg_options or {}) | data_root | get_dataset_options(args)


def _add_run_arguments(parser: ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument("--work-dir", help="the directory of logs and checkpoints")
    parser.add_argument(
        "--amp", action="store_true", help="mixed precision: bfloat16, or float16 on older GPUs"
    )
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    parser.add_argument("--local_rank", "--local-rank", type=int, default=0)


def _load_run_config(args: Namespace) -> Any:
    from mmbodyparse.engine.launch import load_run_config

    os.environ.setdefault("LOCAL_RANK", str(args.local_rank))
    return load_run_config(args.config, get_config_options(args), args.work_dir, args.launcher)


def _run_train(args: Namespace) -> None:
    from mmbodyparse.engine.launch import run_training

    run_training(
        _load_run_config(args),
        resume=args.resume,
        amp=args.amp,
        validate=not args.no_validate,
        auto_scale_lr=args.auto_scale_lr,
    )


def _run_test(args: Namespace) -> None:
    from mmbodyparse.engine.launch import run_testing

    run_testing(
        _load_run_config(args),
        args.checkpoint,
        amp=args.amp,
        tta=args.tta,
        output_directory=args.out,
        visualization_directory=args.show_dir,
        overwrite=args.overwrite,
    )


def _run_quickstart(args: Namespace) -> None:
    from mmbodyparse.engine import launch

    config = get_config_directory() / "quickstart.py"
    options, directory = (
        {"data_root": f"{args.work_dir}/figures"},
        f"{args.work_dir}/visualizations",
    )
    launch.run_training(launch.load_run_config(config, options, args.work_dir))
    cfg = launch.load_run_config(config, options, args.work_dir)
    checkpoint = str(launch.find_resume_checkpoint(cfg))
    launch.run_testing(cfg, checkpoint, visualization_directory=directory)
    print(f"The visualizations are in {directory}")


def add_commands(commands: Any) -> None:
    quickstart = commands.add_parser("quickstart", help="train and test on generated figures")
    quickstart.add_argument("--work-dir", default="work_dirs/quickstart")
    quickstart.set_defaults(run=_run_quickstart)

    train = commands.add_parser("train", help="train an MMSegmentation or MMPose config")
    _add_run_arguments(train)
    train.add_argument(
        "--resume",
        nargs="?",
        const="auto",
        metavar="CHECKPOINT",
        help="resume from this checkpoint, or from the latest valid one in the work directory",
    )
    train.add_argument("--no-validate", action="store_true", help="skip validation")
    train.add_argument(
        "--auto-scale-lr", action="store_true", help="scale the learning rate by the batch size"
    )
    train.set_defaults(run=_run_train)

    test = commands.add_parser("test", help="evaluate a checkpoint")
    _add_run_arguments(test)
    test.add_argument("checkpoint", help="a .pth or .safetensors file, or mmbodyparse://NAME")
    test.add_argument("--tta", action="store_true", help="test-time augmentation")
    test.add_argument("--show-dir", metavar="DIR", help="save visualizations in this directory")
    test.add_argument("--out", metavar="DIR", help="save the predictions in this directory")
    add_overwrite_argument(test)
    test.set_defaults(run=_run_test)

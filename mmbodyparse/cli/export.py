"""The `export` command."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from mmbodyparse import zoo
from mmbodyparse.errors import InputError

from .arguments import add_model_arguments, add_overwrite_argument


def _run_export(args: Namespace) -> None:
    from mmbodyparse.fileio.writer import Output
    from mmbodyparse.inference.bundle import MANIFEST_NAME, MODEL_FILES

    files = {"parser": zoo.resolve_model_files(args.config, args.checkpoint, args.model)}
    if not args.no_pose:
        pose_model = zoo.get_pose_model(args.model)
        files["pose"] = zoo.resolve_model_files(args.pose_config, args.pose_checkpoint, pose_model)
    sources = [path for pair in files.values() for path in pair]
    output_files = [MANIFEST_NAME, *MODEL_FILES.values()]
    output = Output(args.out, "bundle", output_files, sources, args.overwrite)
    output.check_conflicts()

    from mmbodyparse.apis.export import export_bundle
    from mmbodyparse.apis.parser import BodyParser
    from mmbodyparse.inference.predictor import Predictor

    scopes = {"parser": "mmseg", "pose": "mmpose"}
    predictors = {key: Predictor(*pair, scopes[key]) for key, pair in files.items()}
    for name, difference in export_bundle(predictors, output).items():
        print(f"{args.out / name}: within {difference:.1e} of PyTorch")
    try:
        BodyParser(args.out.absolute(), pose=not args.no_pose)
    except InputError as error:
        print(f"mmbodyparse: BodyParser cannot load these ONNX files. {error}", file=sys.stderr)


def add_commands(commands: Any) -> None:
    """Add `export` to the subparsers `commands`."""
    export = commands.add_parser("export", help="write an ONNX bundle that runs without torch")
    export.add_argument("--out", type=Path, default=Path("onnx"), metavar="DIR")
    export.add_argument("--no-pose", action="store_true", help="export the parser alone")
    add_model_arguments(export)
    add_overwrite_argument(export)
    export.set_defaults(run=_run_export)

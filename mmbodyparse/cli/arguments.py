"""Arguments that several commands share."""

from argparse import ArgumentParser

from mmbodyparse import zoo


def add_model_arguments(parser: ArgumentParser) -> None:
    """Add the arguments that select the parser and the pose model."""
    parser.add_argument(
        "--model",
        default="small",
        help=f"{', '.join(zoo.PARSERS)}, or the directory of an exported bundle (default: small)",
    )
    parser.add_argument("--config", help="your own MMSeg config, instead of --model")
    parser.add_argument("--checkpoint", help="the checkpoint of --config")
    parser.add_argument("--pose-config", help="your own top-down MMPose config")
    parser.add_argument("--pose-checkpoint", help="the checkpoint of --pose-config")


def add_overwrite_argument(parser: ArgumentParser) -> None:
    """Add `--overwrite`, the argument of `fileio.writer.Output`."""
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace files that this command did not write for the same input",
    )

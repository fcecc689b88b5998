"""The `mmbodyparse` command. Each subcommand imports its dependencies when it runs."""

import argparse
import io
import sys
from collections.abc import Sequence

from mmbodyparse import __version__
from mmbodyparse.errors import InputError

from . import datasets, doctor, export, models, predict, tool, train


def create_parser() -> argparse.ArgumentParser:
    """Return the parser of all commands."""
    parser = argparse.ArgumentParser(
        prog="mmbodyparse", description="Segment every person in an image into body parts."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (predict, train, datasets, export, models, tool, doctor):
        module.add_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv`, by default `sys.argv[1:]`, and return the exit status."""
    args = create_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file name need not be UTF-8
    try:
        return args.run(args) or 0
    except (InputError, OSError) as error:
        print(f"mmbodyparse: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130

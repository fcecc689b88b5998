"""The `pack` and `configs` commands."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from mmbodyparse.errors import InputError
from mmbodyparse.paths import get_config_directory

from .arguments import add_overwrite_argument
from .train import LazyDictAction


def _run_pack(args: Namespace) -> None:
    from mmbodyparse.fileio.writer import Output

    if args.out.suffix != ".safetensors":
        raise InputError(f"{args.out} must have the suffix .safetensors.")
    output = Output.for_file(args.out, [args.checkpoint], args.overwrite)
    output.check_conflicts()
    if args.graph_settings:
        from mmbodyparse.graph import Settings

        try:
            Settings(**args.graph_settings)
        except TypeError as error:
            raise InputError(f"--graph-settings {args.graph_settings}: {error}") from error

    from mmbodyparse.checkpoints.packed import pack_checkpoint

    output.commit_bytes(pack_checkpoint(args.config, args.checkpoint, args.graph_settings))


def _run_configs(args: Namespace) -> None:
    from mmbodyparse.fileio.writer import Output

    directory = get_config_directory()
    if args.copy_to:
        paths = (path for path in directory.rglob("*") if path.is_file() and path.suffix != ".pyc")
        files = [path.relative_to(directory) for path in paths]
        output = Output(args.copy_to, "configs", files, overwrite=args.overwrite)
        output.check_conflicts()
        with output:
            for file in files:
                output.write_bytes(file, (directory / file).read_bytes())
    print(args.copy_to or directory)


def add_commands(commands: Any) -> None:
    pack = commands.add_parser("pack", help="save a checkpoint's trained tensors as safetensors")
    pack.add_argument("config")
    pack.add_argument("checkpoint")
    pack.add_argument("out", type=Path)
    pack.add_argument(
        "--graph-settings",
        nargs="+",
        action=LazyDictAction,
        metavar="KEY=VALUE",
        help="store these refinement settings as the model's defaults",
    )
    add_overwrite_argument(pack)
    pack.set_defaults(run=_run_pack)

    configs = commands.add_parser("configs", help="print the configs' directory, or copy it")
    configs.add_argument("copy_to", nargs="?", type=Path, metavar="DIR")
    add_overwrite_argument(configs)
    configs.set_defaults(run=_run_configs)

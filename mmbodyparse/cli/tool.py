"""The `tool` command, which runs upstream's analysis scripts."""

from argparse import REMAINDER, ArgumentParser, Namespace
from typing import Any

from .train import add_config_arguments, get_config_options

_TOOLS = (
    "analyze_logs",
    "benchmark",
    "browse_dataset",
    "confusion_matrix",
    "get_flops",
    "print_config",
)


def _run_tool(args: Namespace) -> None:
    from mmbodyparse.config import load_config
    from mmbodyparse.engine.upstream_tools import run_config_tool, run_script

    if args.name == "analyze_logs" or args.arguments[:1] in (["-h"], ["--help"]):
        run_script("mmseg", args.name, args.arguments)
        return
    parser = ArgumentParser(f"mmbodyparse tool {args.name}", add_help=False, allow_abbrev=False)
    add_config_arguments(parser)
    config_args, arguments = parser.parse_known_args(args.arguments)
    cfg = load_config(config_args.config, get_config_options(config_args))
    run_config_tool(args.name, cfg, arguments)


def add_commands(commands: Any) -> None:
    tool = commands.add_parser("tool", help="run an analysis script of MMSegmentation or MMPose")
    tool.add_argument("name", choices=_TOOLS)
    tool.add_argument("arguments", nargs=REMAINDER, help="the script's arguments")
    tool.set_defaults(run=_run_tool)

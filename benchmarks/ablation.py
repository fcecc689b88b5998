"""Trains and tests every config of configs/ablation/, and prints the tables. Meant for a GPU."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from common import ROOT
from mmengine.config import Config

from mmbodyparse.inference.host import has_cuda_device

COLUMNS_BY_DATASET = dict(pascal=["mIoU"], lsp=["PCK", "PCK/wrist", "PCK/ankle"])
GRAPH_CONFIG = "attentive_r50_pascal"


def run_tool(name, *arguments):
    subprocess.run([sys.executable, ROOT / f"tools/{name}.py", *map(str, arguments)], check=True)


def test_checkpoint(config, checkpoint, work_directory, *flags):
    """Return the metrics of `tools/test.py`."""
    run_tool("test", config, checkpoint, "--work-dir", work_directory, *flags)
    return json.loads(max(work_directory.glob("*/*.json")).read_text())


def evaluate_config(config, data_root, work_directory, options):
    """Train `config`, resuming if possible, and return the metrics of each row that it gives."""
    flags = ["--data-root", data_root, *(["--cfg-options", *options] if options else [])]
    train_flags = ["--no-validate", "--resume", *(["--amp"] if has_cuda_device() else [])]
    run_tool("train", config, "--work-dir", work_directory, *train_flags, *flags)
    checkpoint = (work_directory / "last_checkpoint").read_text().strip()
    rows = {config.stem: test_checkpoint(config, checkpoint, work_directory / "test", *flags)}
    if config.stem == GRAPH_CONFIG:
        with_graph = Config.fromfile(config)
        with_graph.custom_hooks = [dict(type="GraphRefinementHook")]
        with_graph.dump(path := work_directory / "with_graph.py")
        metrics = test_checkpoint(path, checkpoint, work_directory / "graph", *flags)
        rows[f"{config.stem}, with the graph"] = metrics
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-root", type=Path, default=Path("data"))
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/ablation"))
    parser.add_argument("--cfg-options", nargs="+", metavar="KEY=VALUE")
    args = parser.parse_args()
    lines = []
    for dataset, columns in COLUMNS_BY_DATASET.items():
        data_root = args.data_root / ("pascal_person_part" if dataset == "pascal" else "")
        lines += ["", f"| Config | {' | '.join(columns)} |", "|---" * (len(columns) + 1) + "|"]
        for config in sorted(ROOT.glob(f"configs/ablation/*_{dataset}.py")):
            rows = evaluate_config(config, data_root, args.work_dir / config.stem, args.cfg_options)
            for name, metrics in rows.items():
                lines.append(f"| {name} | {' | '.join(f'{metrics[c]:.2f}' for c in columns)} |")
    print("\n".join(lines))


if __name__ == "__main__":
    main()

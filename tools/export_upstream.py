"""Generates a `projects/` directory for MMSegmentation and one for MMPose from this source.

Copy OUT/mmsegmentation/projects/* and OUT/mmpose/projects/* into those repositories.
"""

import argparse
import ast
import importlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import yaml
from upstream.formatting import convert_to_python38, format_source
from upstream.stock_configs import create_pose_config, create_segmentation_config

from mmbodyparse.errors import InputError
from mmbodyparse.fileio.writer import Output

ROOT = Path(__file__).parents[1]
COPYRIGHT = "# Copyright (c) OpenMMLab. All rights reserved.\n"
COMPAT_DOCSTRING = '"""Shims for Python 3.12 or later, for which upstream has no builds."""'
# Tests that mention these need ONNX Runtime or components that are not exported.
UNPORTABLE_TEST_MARKERS = ("mark.slow", "BatchedLovaszLoss")


@dataclass(frozen=True)
class Project:
    """An upstream project. `sources` and `tests` are paths in this repository."""

    repository: str
    framework: str
    name: str
    title: str
    summary: str
    data: str
    citation: str
    exports: dict[str, str]
    sources: tuple[str, ...]
    tests: tuple[str, ...]
    config_name: str
    create_config: Callable[[str], str]


PROJECTS = (
    Project(
        repository="mmsegmentation",
        framework="mmseg",
        name="attentive_decoder",
        title="Graph-Boosted Attentive Network for Semantic Body Parsing",
        summary="An unofficial implementation of the paper's decoder, `AttentiveDecoderHead`. It "
        "has four layers with semantic and contour branches, which attention joins in opposite "
        "directions. The paper's graph refinement is not included.",
        data="Put Pascal-Person-Part in `data/pascal_person_part`: `JPEGImages/`, class-id masks "
        "in `SegmentationPart/`, and the id lists `train_id.txt` and `val_id.txt`.",
        citation="""@inproceedings{wang2019graph,
  title={Graph-Boosted Attentive Network for Semantic Body Parsing},
  author={Wang, Tinghuai and Wang, Huiling},
  booktitle={Lecture Notes in Computer Science},
  volume={11729},
  year={2019},
  doi={10.1007/978-3-030-30508-6_22}
}""",
        exports=dict(AttentiveDecoderHead="attentive_head"),
        sources=(
            "mmbodyparse/seg/decode_heads/attentive_head.py",
            "mmbodyparse/seg/decode_heads/contours.py",
        ),
        tests=(
            "tests/seg/decode_heads/test_attentive_head.py",
            "tests/reference/contours_reference.py",
        ),
        config_name="attentive_r101_4xb4-20k_pascal-person-part-336x336",
        create_config=create_segmentation_config,
    ),
    Project(
        repository="mmpose",
        framework="mmpose",
        name="hcrn",
        title="Hierarchical Contextual Refinement Networks for Human Pose Estimation",
        summary="An unofficial implementation, `HCRNHead`. It refines each joint's heatmap with "
        "its parent's diffused heatmap, layer by layer from the neck to the wrists and ankles.",
        data="Prepare MPII in `data/mpii`, as MMPose's dataset documentation describes.",
        citation="""@article{nie2019hierarchical,
  title={Hierarchical Contextual Refinement Networks for Human Pose Estimation},
  author={Nie, Xuecheng and Feng, Jiashi and Xing, Junliang and Xiao, Shengtao and Yan, Shuicheng},
  journal={IEEE Transactions on Image Processing},
  year={2019}
}""",
        exports=dict(HCRNHead="hcrn_head", Hierarchy="hierarchy", diffuse="diffusion"),
        sources=(
            "mmbodyparse/pose/heads/hcrn_head.py",
            "mmbodyparse/pose/heads/diffusion.py",
            "mmbodyparse/pose/heads/hierarchy.py",
        ),
        tests=(
            "tests/pose/heads/test_hcrn_head.py",
            "tests/pose/heads/test_diffusion.py",
            "tests/reference/diffusion_reference.py",
        ),
        config_name="td-hm_hcrn-res101_8xb64-210e_mpii-256x256",
        create_config=create_pose_config,
    ),
)


def rewrite_imports(source: str, package: str) -> str:
    """Inline the constants imported from `structures`, and import all else from `package`."""

    def inline_constants(match: re.Match) -> str:
        module = importlib.import_module(match[1])
        return "\n".join(f"{name} = {getattr(module, name)!r}" for name in match[2].split(", "))

    source = re.sub(r"from (mmbodyparse\.structures\S+) import (.*)", inline_constants, source)
    return re.sub(r"from mmbodyparse\.(seg|pose)(\.\w*heads)?", f"from {package}", source)


def remove_unportable_tests(source: str) -> str:
    """Delete the test functions that contain one of `UNPORTABLE_TEST_MARKERS`."""
    lines = source.splitlines(keepends=True)
    for node in reversed(ast.parse(source).body):
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test_"):
            first_line = min(child.lineno for child in (node, *node.decorator_list))
            span = slice(first_line - 1, node.end_lineno)
            if any(marker in "".join(lines[span]) for marker in UNPORTABLE_TEST_MARKERS):
                del lines[span]
    return "".join(lines)


def collect_modules(project: Project) -> dict[str, str]:
    """Return the unformatted source of the package and its tests, by path in the project."""
    modules = {}
    for directory, paths in ((project.name, project.sources), ("tests", project.tests)):
        for path in map(ROOT.joinpath, paths):
            source = remove_unportable_tests(path.read_text("utf-8"))
            modules[f"{directory}/{path.name}"] = rewrite_imports(source, project.name)
    compat = (ROOT / "mmbodyparse/_compat.py").read_text("utf-8")
    modules[f"{project.name}/compat.py"] = re.sub(r'(?s)\A""".*?"""', COMPAT_DOCSTRING, compat)
    modules[f"{project.name}/__init__.py"] = (
        "import sys\n\nif sys.version_info >= (3, 12):\n    from . import compat  # noqa: F401\n\n"
        + "".join(f"from .{module} import {name}\n" for name, module in project.exports.items())
        + f"\n__all__ = {list(project.exports)}\n"
    )
    modules["tests/conftest.py"] = f"import {project.name}  # noqa: F401\n"
    return modules


def generate_files(project: Project) -> dict[str, str]:
    """Return the contents of each file of `project`, by path in the upstream repository."""
    directory, config = f"projects/{project.name}", f"configs/{project.config_name}.py"
    files = {
        path: COPYRIGHT + format_source(convert_to_python38(source), project.framework)
        for path, source in collect_modules(project).items()
    }
    files[config] = format_source(project.create_config(project.name), project.framework)
    template = (ROOT / "tools/upstream/README.template.md").read_text("utf-8")
    files["README.md"] = template.format(project=project, config=f"{directory}/{config}")
    collection = dict(
        Name=project.name,
        License="Apache License 2.0",
        Paper=dict(Title=project.title),
        README=f"{directory}/README.md",
    )
    model = dict(Name=project.config_name, Config=f"{directory}/{config}", Results=[])
    metafile = dict(Collections=[collection], Models=[model | {"In Collection": project.name}])
    files["metafile.yml"] = yaml.safe_dump(metafile, sort_keys=False)
    return {f"{directory}/{path}": content for path, content in files.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, nargs="?", default=Path("work_dirs/upstream"))
    parser.add_argument("--overwrite", action="store_true", help="replace edited or foreign files")
    arguments = parser.parse_args()
    files = {
        f"{project.repository}/{path}": content
        for project in PROJECTS
        for path, content in generate_files(project).items()
    }
    output = Output(arguments.out, "upstream", files, overwrite=arguments.overwrite)
    try:
        output.check_conflicts()
    except InputError as error:
        parser.error(str(error))
    with output:
        for path, content in files.items():
            output.write_bytes(path, content.encode())
    for project in PROJECTS:
        print(arguments.out / project.repository / "projects" / project.name)


if __name__ == "__main__":
    main()

"""Runs the `sh` and `python` blocks of the README and the docs, in fresh processes.

Each page runs in order from the root of its own copy of the clone, to which `photo.jpg`,
`photos/`, `clip.mp4` and `my_data/` are added. Adjacent Python blocks share a process. A comment
on the line above a block changes how it is treated:

- `<!-- file: NAME -->`: the block is written to that file.
- `<!-- not run: REASON -->`: only its syntax, its flags and its `configs/` paths are checked.
"""

import ast
import os
import re
import shlex
import shutil
import sys
from itertools import groupby
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

import av
import pytest
from PIL import Image
from running import ROOT, run_process

from mmbodyparse.cli import create_parser

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
BLOCK_PATTERN = re.compile(
    r"(?:^ *<!-- (?:file: (?P<file>\S+)|not run: (?P<reason>.+?)) -->\n)?"
    r"^ *```(?P<language>\w*)\n(?P<code>(?s:.*?))^ *```$",
    re.MULTILINE,
)
LANGUAGES = dict(sh="sh", shell="sh", bash="sh", python="python")


class Snippet(NamedTuple):
    language: str | None
    code: str
    file: str | None
    skip_reason: str | None


def parse_snippets(text):
    return [
        Snippet(LANGUAGES.get(m["language"]), dedent(m["code"]), m["file"], m["reason"])
        for m in BLOCK_PATTERN.finditer(text)
        if m["language"] in LANGUAGES or m["file"]
    ]


def find_cli_arguments(script):
    """Yield the arguments of each call of the CLI in a shell script."""
    for line in script.replace("\\\n", " ").splitlines():
        for command in re.split(r"&&|\|\||[;|>]", line.split(" #")[0]):
            match command.split():
                case ["mmbodyparse", *_]:
                    yield shlex.split(command)[1:]
                case ["python", "tools/train.py" | "tools/test.py" as path, *_]:
                    yield [Path(path).stem, *shlex.split(command)[2:]]


def test_parser_reads_comments_and_ignores_other_languages():
    text = (
        "```text\nx\n```\n"
        "<!-- not run: needs a GPU -->\n```shell\nmmbodyparse a \\\n 'b c' # d\n```\n"
        "<!-- file: a.txt -->\n```text\ny\n```\n  ```python\n  z = 1\n  ```\n"
    )
    script = "mmbodyparse a \\\n 'b c' # d\n"
    assert parse_snippets(text) == [
        ("sh", script, None, "needs a GPU"),
        (None, "y\n", "a.txt", None),
        ("python", "z = 1\n", None, None),
    ]
    assert list(find_cli_arguments(script)) == [["a", "b c"]]


@pytest.mark.parametrize("page", PAGES)
def test_snippets_have_valid_syntax_flags_and_config_paths(page):
    for snippet in parse_snippets((ROOT / page).read_text()):
        for path in re.findall(r"(?<![\w/])configs/[\w/.-]+\.py", snippet.code):
            assert (ROOT / path).is_file(), path
        if snippet.language == "python":
            ast.parse(snippet.code)
        elif snippet.language == "sh":
            run_process("bash", "-n", "-c", snippet.code)
            for arguments in find_cli_arguments(snippet.code):
                if not {"--help", "--version"} & set(arguments):
                    create_parser().parse_args(arguments)


def create_clone():
    """Copy the repository's files to the working directory, and add the sample inputs."""
    from mmbodyparse.fileio.figures import write_figures

    for name in ("benchmarks", "configs", "docs", "tests", "tools"):
        shutil.copytree(ROOT / name, name)
    Path("mmbodyparse").symlink_to(ROOT / "mmbodyparse")
    for name in ("LICENSE", "README.md", "pyproject.toml"):
        shutil.copy(ROOT / name, name)
    from skimage.data import astronaut

    image = Image.fromarray(astronaut()).resize((256, 256))
    Path("photos").mkdir()
    for path in ("photo.jpg", "photos/a.jpg", "photos/b.jpg"):
        image.save(path)
    with av.open("clip.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, width=image.width, height=image.height)
        for frame in [*(av.VideoFrame.from_image(image) for _ in range(3)), None]:
            container.mux(stream.encode(frame))
    for split in ("train", "val"):
        write_figures(Path("my_data"), split)


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_snippets_run(page):
    snippets = [s for s in parse_snippets((ROOT / page).read_text()) if not s.skip_reason]
    if snippets:
        create_clone()
    env = dict(PATH=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    for (language, file), group in groupby(snippets, lambda s: (s.language, s.file)):
        code = "\n".join(snippet.code for snippet in group)
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_text(code)
        elif language == "python":
            Path("snippet.py").write_text(code)
            run_process(sys.executable, "snippet.py", env=env)
        else:
            # An install would modify the environment that runs this test.
            assert not re.search(r"pip install|install\.py", code), "add <!-- not run: ... -->"
            run_process("bash", "-euo", "pipefail", "-c", code, env=env)

"""Converts this repository's Python source to Python 3.8 and OpenMMLab's code style."""

import ast
import re
import subprocess
import sys
import textwrap

import isort
from yapf.yapflib.yapf_api import FormatCode

LINE_LENGTH = 79
# The settings of each repository's setup.cfg.
_COMMON_YAPF_STYLE = dict(
    based_on_style="pep8",
    blank_line_before_nested_class_or_def=True,
    split_before_expression_after_opening_paren=True,
)
YAPF_STYLES = dict(
    mmseg=_COMMON_YAPF_STYLE,
    mmpose=dict(
        _COMMON_YAPF_STYLE, split_penalty_import_names=0, split_penalty_after_opening_bracket=800
    ),
)
ISORT_SETTINGS = dict(
    line_length=LINE_LENGTH,
    multi_line_output=0,
    no_lines_before=["STDLIB", "LOCALFOLDER"],
    default_section="THIRDPARTY",
    src_paths=[],
)


def _run_ruff(source: str, *arguments: str) -> str:
    options = ["--isolated", "--quiet", "--target-version=py38", f"--line-length={LINE_LENGTH}"]
    command = [sys.executable, "-m", "ruff", *arguments, *options, "-"]
    return subprocess.check_output(command, input=source, encoding="utf-8", timeout=60)


def _format_dict_items(node: ast.expr) -> str:
    """Return the source of a dict expression, as the items of a dict display."""
    match node:
        case ast.Call(func=ast.Name(id="dict"), args=[]) if all(k.arg for k in node.keywords):
            return ", ".join(f"{k.arg!r}: {ast.unparse(k.value)}" for k in node.keywords)
    return f"**{ast.unparse(node)}"


def convert_to_python38(source: str) -> str:
    """Postpone annotations, and remove `zip(strict=...)` and unions of dicts."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
            operands = node.left, node.right
            if any(ast.unparse(operand).startswith(("dict(", "{")) for operand in operands):
                display = f"{{{', '.join(map(_format_dict_items, operands))}}}"
                union = ast.get_source_segment(source, node)
                return convert_to_python38(source.replace(union, display))
    source = re.sub(r",\s+strict=(True|False)", "", source)
    has_annotations = any(getattr(node, "annotation", None) for node in ast.walk(tree))
    imports = ["from __future__ import annotations"] if has_annotations else []
    return isort.code(source, add_imports=imports)


def _wrap_text(text: str, indent: str, subsequent_indent: str) -> str:
    return textwrap.fill(
        text,
        LINE_LENGTH,
        initial_indent=indent,
        subsequent_indent=subsequent_indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _wrap_docstring(match: re.Match) -> str:
    """Refill the paragraphs and the `Args` entries of a docstring, but not its examples."""
    base_indent = match[1]
    text, separator, example = match[0].partition(f"{base_indent}Example:\n")
    line_start = r"\n(?=\n| *\"\"\"$|$)|(?<=\n)\n|(?<=[a-z]:)\n"
    blocks = []
    for block in re.split(rf"{line_start}|\n(?={base_indent} {{4}}[*\w]+: )", text):
        indent = re.match(" *", block)[0]
        is_entry = indent != base_indent and re.match(r" *[*\w]+: ", block)
        blocks.append(_wrap_text(" ".join(block.split()), indent, indent + "    " * bool(is_entry)))
    return "\n".join(blocks) + separator + example


def _wrap_comment(match: re.Match) -> str:
    words = [word for line in match[0].splitlines() for word in line.split()[1:]]
    return _wrap_text(" ".join(words), f"{match[1]}# ", f"{match[1]}# ")


def _split_string(match: re.Match) -> str:
    """Split a string literal that fills its line into concatenated literals."""
    indent, quote, suffix = match["indent"], match["quote"], match["suffix"]
    if len(match[0]) <= LINE_LENGTH:
        return match[0]
    pieces = [""]
    for word in re.findall(r"(?:\{[^}]*\}|[^ ])* ?", match["text"]):
        if len(f"{indent}f''{pieces[-1]}{word}{suffix}") > LINE_LENGTH:
            pieces.append("")
        pieces[-1] += word
    lines = [f"{indent}{match['prefix'] * ('{' in p)}{quote}{p}{quote}" for p in pieces]
    return "\n".join(lines) + suffix


def format_source(source: str, package: str) -> str:
    """Format `source` to pass the flake8, isort and yapf checks of `package`, mmseg or mmpose."""
    source = _run_ruff(source, "check", "--fix-only", "--select=F401")
    source = re.sub(r"^( *)(\S.*?)  (# (?!noqa).*)$", r"\1\3\n\1\2", source, flags=re.M)
    options = ["quote-style='single'", "docstring-code-format=true"]
    source = _run_ruff(source, "format", *(f"--config=format.{option}" for option in options))
    source = re.sub(r'^( *)"""(?s:.*?)"""$', _wrap_docstring, source, flags=re.M)
    source = re.sub(r"^( *)# .*(\n\1# .*)*", _wrap_comment, source, flags=re.M)
    literal = r"""(?P<prefix>f?)(?P<quote>['"])(?P<text>((?!(?P=quote)).)+)(?P=quote)"""
    source = re.sub(rf"^(?P<indent> +){literal}(?P<suffix>,?)$", _split_string, source, flags=re.M)
    # A trailing comma would make yapf put every argument on its own line.
    source = re.sub(r",(\n *[)\]}])", r"\1", source)
    source = isort.code(source, known_first_party=[package], **ISORT_SETTINGS)
    return FormatCode(source, style_config=YAPF_STYLES[package])[0]

"""The `check-data` and `convert` commands, and the flags that describe a dataset."""

import math
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmbodyparse.errors import InputError

from .arguments import add_overwrite_argument

if TYPE_CHECKING:
    from mmbodyparse.fileio.audit import AuditReport

_DATASET_OPTIONS = ("classes", "image_directory", "mask_directory", "skip_unlabeled")
_MAX_SHEET_IMAGES = 24


def add_dataset_arguments(parser: ArgumentParser) -> None:
    """Add `--classes`, `--images`, `--masks` and `--skip-unlabeled`."""
    parser.add_argument(
        "--classes",
        nargs="+",
        metavar="NAME",
        help="the class names in id order, a text file with one name per line, "
        "or one of pascal, lip, cihp and atr",
    )
    for flag, name in (("--images", "image"), ("--masks", "mask")):
        parser.add_argument(
            flag,
            dest=f"{name}_directory",
            metavar="DIR",
            help=f"the {name} directory, relative to the data root, if the layout is not known",
        )
    parser.add_argument(
        "--skip-unlabeled", action="store_true", help="leave out images that have no mask"
    )


def get_dataset_options(args: Namespace) -> dict[str, Any]:
    """Return the given flags of `add_dataset_arguments` as arguments of `BodyPartDataset`."""
    options = {key: value for key in _DATASET_OPTIONS if (value := getattr(args, key))}
    if values := options.get("classes"):
        names = [name.strip() for value in values for name in value.split(",") if name.strip()]
        is_single_source = len(values) == 1 and (len(names) < 2 or Path(values[0]).is_file())
        options["classes"] = values[0] if is_single_source else names
    return options


def _print_statistics(report: AuditReport, classes: list[str]) -> None:
    rows = [("", list(report.valid_pairs))]
    rows.append(("images", [str(len(pairs)) for pairs in report.valid_pairs.values()]))
    fractions = [counts / max(counts.sum(), 1) for counts in report.pixel_counts.values()]
    for class_id, name in enumerate(classes):
        rows.append((name, [f"{split_fractions[class_id]:.2%}" for split_fractions in fractions]))
    label_width = max(len(label) for label, _ in rows) + 2
    for label, cells in rows:
        print(label.ljust(label_width) + "".join(cell.rjust(10) for cell in cells))


def _encode_contact_sheet(pairs: list[tuple[Path, Path]], num_classes: int, suffix: str) -> bytes:
    from mmbodyparse.fileio.images import encode_image, read_image
    from mmbodyparse.fileio.masks import read_paired_mask
    from mmbodyparse.structures.classes import make_palette
    from mmbodyparse.visualization.drawing import blend_labels, make_contact_sheet

    panels, palette = [], make_palette(num_classes)
    for image_path, mask_path in pairs[:: math.ceil(len(pairs) / _MAX_SHEET_IMAGES)]:
        labels = read_paired_mask(image_path, mask_path, num_classes)
        panels.append((image_path.name, blend_labels(read_image(image_path), labels, palette)))
    return encode_image(make_contact_sheet(panels, columns=6, side=240), suffix)


def _check_data(args: Namespace) -> int:
    from mmbodyparse.fileio.audit import audit_splits, find_all_splits, infer_class_list
    from mmbodyparse.fileio.text import resolve_class_names
    from mmbodyparse.fileio.writer import Output

    options = get_dataset_options(args)
    classes = resolve_class_names(options.pop("classes", None) or infer_class_list(args.root))
    splits = find_all_splits(args.root, **options)
    if args.sheet.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise InputError(f"--sheet must end in .jpg or .png; got {args.sheet}.")
    input_paths = [
        path for split in splits.values() for pair in split.pairs.values() for path in pair
    ]
    input_paths += [path for split in splits.values() for path in split.unlabeled]
    if args.sheet.exists() and any(p.exists() and args.sheet.samefile(p) for p in input_paths):
        raise InputError(f"{args.sheet} is an input; choose another path for --sheet.")
    sheet = Output.for_file(args.sheet, sources=[args.root], overwrite=args.overwrite)
    sheet.check_conflicts()

    report = audit_splits(splits, len(classes))
    _print_statistics(report, classes)
    if unlabeled := {path for split in splits.values() for path in split.unlabeled}:
        print(f"{len(unlabeled)} images with no mask were left out.")
    for error in report.errors:
        print(error, file=sys.stderr)
    if pairs := [pair for valid_pairs in report.valid_pairs.values() for pair in valid_pairs]:
        sheet.commit_bytes(_encode_contact_sheet(pairs, len(classes), args.sheet.suffix))
        print(f"Contact sheet: {args.sheet}")
    print(f"{len(report.errors)} errors.")
    return int(bool(report.errors))


def _find_mask_files(source: Path, output_directory: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Return the masks to convert, and name the other files on stderr."""
    from mmbodyparse.fileio.layouts import list_files

    if not source.exists():
        raise InputError(f"{source} does not exist.")
    paths = list_files(source) if source.is_dir() else [source]
    source_root, output_root = source.resolve(), output_directory.resolve()
    if source_root in output_root.parents:  # the results of an earlier run are not inputs
        nested_directory = source / output_root.relative_to(source_root)
        paths = [path for path in paths if not path.is_relative_to(nested_directory)]
    mask_paths = [path for path in paths if path.suffix.lower() in suffixes]
    if not mask_paths:
        raise InputError(
            f"{source}: no {', '.join(suffixes)} files. Color masks need --palette, and label "
            "arrays are converted without it."
        )
    if skipped := [str(path) for path in paths if path.suffix.lower() not in suffixes]:
        listed = ", ".join(skipped[:5]) + ", ..." * (len(skipped) > 5)
        print(f"Skipped {len(skipped)} files of other types: {listed}", file=sys.stderr)
    return mask_paths


def _convert_masks(args: Namespace) -> int:
    from tqdm import tqdm

    from mmbodyparse.fileio.color_masks import read_color_mask
    from mmbodyparse.fileio.images import encode_label_map
    from mmbodyparse.fileio.label_arrays import ARRAY_SUFFIXES
    from mmbodyparse.fileio.masks import read_mask
    from mmbodyparse.fileio.media import IMAGE_SUFFIXES
    from mmbodyparse.fileio.palettes import read_palette
    from mmbodyparse.fileio.writer import Output, check_outputs
    from mmbodyparse.structures.classes import IGNORE_INDEX, make_palette

    palette = read_palette(args.palette) if args.palette else None
    paths = _find_mask_files(args.source, args.out, IMAGE_SUFFIXES if palette else ARRAY_SUFFIXES)
    root = args.source if args.source.is_dir() else args.source.parent
    names = [path.relative_to(root).with_suffix(".png").as_posix() for path in paths]
    outputs = {
        path: Output(args.out, name, [name], [path], args.overwrite)
        for path, name in zip(paths, names, strict=True)
    }
    check_outputs(outputs.values())

    display_palette, error_count = make_palette(IGNORE_INDEX), 0
    for path, output in tqdm(outputs.items(), unit="mask", disable=None):
        try:
            labels = read_color_mask(path, palette) if palette else read_mask(path, IGNORE_INDEX)
        except InputError as error:
            error_count += 1
            tqdm.write(f"mmbodyparse: {error}", file=sys.stderr)
        else:
            output.commit_bytes(encode_label_map(labels, display_palette))
    print(f"{len(paths) - error_count} of {len(paths)} masks written to {args.out}")
    return int(error_count > 0)


def add_commands(commands: Any) -> None:
    """Add `check-data` and `convert` to the subparsers `commands`."""
    check = commands.add_parser("check-data", help="count a dataset and list its invalid files")
    check.add_argument("root", type=Path, metavar="ROOT", help="the data root")
    add_dataset_arguments(check)
    check.add_argument(
        "--sheet",
        type=Path,
        default=Path("contact_sheet.jpg"),
        metavar="IMAGE",
        help="the path of the contact sheet (default: %(default)s)",
    )
    add_overwrite_argument(check)
    check.set_defaults(run=_check_data)

    convert = commands.add_parser("convert", help="convert .mat, .npy or color masks to class ids")
    convert.add_argument("source", type=Path, metavar="SOURCE", help="a file or a directory")
    convert.add_argument("--out", type=Path, required=True, metavar="DIR")
    convert.add_argument(
        "--palette", type=Path, help="the colors in class order, or CVAT's labelmap.txt"
    )
    convert.set_defaults(run=_convert_masks)
    add_overwrite_argument(convert)

"""Planning of `predict`: which files to parse, and output names that collide with nothing."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from mmbodyparse.errors import InputError
from mmbodyparse.fileio.media import MediaType, has_media_suffix, identify_media, walk_directory
from mmbodyparse.fileio.writer import Output, fold_name

OUTPUT_SUFFIXES = {"masks": ".png", "overlays": ".jpg", "person_ids": ".png", "poses": ".json"}


class Job(NamedTuple):
    """One input of `predict`.

    Attributes:
        source: The input file.
        relative_path: Its path below the directory that was given, or else its base name.
        media_type: What its content is.
        name: The name of its outputs, with subdirectories and without a suffix.
    """

    source: Path
    relative_path: PurePosixPath
    media_type: MediaType
    name: str

    def get_file(self, kind: str, frame_index: int | None = None) -> str:
        """Return the relative path of the output `kind`, a key of `OUTPUT_SUFFIXES`.

        A video has one overlay file, and a directory of frames for each other kind.
        """
        stem = f"{kind}/{self.name}"
        if self.media_type == "image":
            return stem + OUTPUT_SUFFIXES[kind]
        if kind == "overlays":
            return f"{stem}.mp4"
        return stem if frame_index is None else f"{stem}/{frame_index:06}{OUTPUT_SUFFIXES[kind]}"

    def make_output(
        self, directory: Path, pose: bool = True, overwrite: bool = False, options: Any = None
    ) -> Output:
        """Declare the files of this job; without `pose`, only masks and overlays. See `Output`."""
        kinds = list(OUTPUT_SUFFIXES) if pose else ["masks", "overlays"]
        frame_kinds = [] if self.media_type == "image" else [k for k in kinds if k != "overlays"]
        files = [self.get_file(kind) for kind in kinds if kind not in frame_kinds]
        frames = {self.get_file(kind): OUTPUT_SUFFIXES[kind] for kind in frame_kinds}
        sources = [self.source]
        return Output(
            directory, self.name, files, sources, overwrite, frames=frames, options=options
        )


@dataclass
class Plan:
    """What `plan_jobs` found.

    Attributes:
        jobs: The decodable inputs, in order.
        errors: One for each input that is missing or is not the media that its name claims.
        skipped: The reason for each other path that was not used.
    """

    jobs: list[Job] = field(default_factory=list)
    errors: list[InputError] = field(default_factory=list)
    skipped: dict[Path, str] = field(default_factory=dict)


def _list_results(directory: Path, name: Path) -> set[Path]:
    return set(Output(directory, name.as_posix(), []).list_recorded_files())


def _find_result_directory(
    path: Path, source: Path, list_results: Callable[[Path, Path], set[Path]]
) -> Path | None:
    """Return `masks`, `overlays`, etc. below `source`, if an earlier run wrote `path` there."""
    for parent in path.parents:
        if parent.name in OUTPUT_SUFFIXES and source in parent.parents:
            relative_path = path.relative_to(parent)
            names = relative_path.with_suffix(""), relative_path.parent  # of an image, of a frame
            if any(path in list_results(parent.parent, name) for name in names):
                return parent
    return None


def _list_candidates(source: Path, plan: Plan) -> Iterator[tuple[Path, Path]]:
    """Yield each file of `source` with its relative path, and add the rest to `plan`."""
    if not os.path.isdir(source):
        yield source, Path(source.name)
        return
    list_results = cache(_list_results)
    for path, problem in walk_directory(source):
        if isinstance(problem, OSError):
            plan.errors.append(InputError(f"{path}: cannot be listed ({problem.strerror})."))
        elif problem:
            plan.skipped[path] = problem
        elif directory := _find_result_directory(path, source, list_results):
            plan.skipped[directory] = "results of an earlier run"
        else:
            yield path, path.relative_to(source)


def _assign_names(jobs: Sequence[Job], directory: Path) -> Iterator[Job]:
    """Rename the jobs whose outputs would collide with an input or with another job's."""
    real_paths = (Path(os.path.realpath(job.source)) for job in jobs)
    link_paths = (Path(os.path.realpath(job.source.parent), job.source.name) for job in jobs)
    input_paths = {*real_paths, *link_paths}
    # A directory of frames collides with any input below it.
    protected_paths = {fold_name(p) for path in input_paths for p in (path, *path.parents)}
    subdirectories = {fold_name(parent) for job in jobs for parent in job.relative_path.parents}
    real_directories = {kind: Path(os.path.realpath(directory / kind)) for kind in OUTPUT_SUFFIXES}
    used_names: set[str] = set()
    counters: dict[str, Iterator[int]] = {}

    def is_available(job: Job) -> bool:
        name = fold_name(job.name)
        if name in used_names or (job.media_type != "image" and name in subdirectories):
            return False
        return protected_paths.isdisjoint(
            fold_name(f"{real_directory}{job.get_file(kind).removeprefix(kind)}")
            for kind, real_directory in real_directories.items()
        )

    for job in jobs:
        long_name = f"{job.name}_{job.relative_path.suffix[1:].lower()}".removesuffix("_")
        numbers = counters.setdefault(fold_name(long_name), itertools.count(2))
        names = itertools.chain((job.name, long_name), (f"{long_name}_{n}" for n in numbers))
        renamed = next(filter(is_available, (job._replace(name=name) for name in names)))
        used_names.add(fold_name(renamed.name))
        yield renamed


def plan_jobs(inputs: Sequence[Path], directory: Path) -> Plan:
    """Find and name the images and videos of `inputs`. Nothing is written.

    A job's name is its file's stem, below its subdirectories. If that collides, the suffix is
    appended, and then a number: `a`, `a_png`, `a_png_2`.

    Args:
        inputs: Files, and directories to search recursively.
        directory: The output directory.
    """
    plan, seen_paths = Plan(), set()
    for source in inputs:
        for path, relative_path in _list_candidates(source, plan):
            if os.path.abspath(path) in seen_paths:
                continue
            seen_paths.add(os.path.abspath(path))
            try:
                media_type = identify_media(path)
            except InputError as error:
                if path == source or has_media_suffix(path):
                    plan.errors.append(error)
                else:
                    plan.skipped[path] = "not an image or a video"
            else:
                name = relative_path.with_suffix("").as_posix()
                plan.jobs.append(Job(path, PurePosixPath(relative_path), media_type, name))
    plan.jobs = list(_assign_names(plan.jobs, directory))
    return plan

"""The writer of every command's results: atomic, and never destructive by default.

Each `Output` has a record in `RECORD_DIRECTORY` that lists its inputs and the SHA-256 digest of
each file. A file may be replaced only if that record has its digest and names the same inputs.
"""

import hashlib
import json
import os
import re
import sys
import unicodedata
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, Self

from mmbodyparse.errors import InputError

RECORD_DIRECTORY = ".mmbodyparse-outputs"
RECORD_FORMAT_VERSION = 1
_PARTIAL_PREFIX = ".partial-"
_MAX_LISTED_CONFLICTS = 5

PathLike = str | os.PathLike
Record = dict[str, Any]


@contextmanager
def atomic_path(path: Path, suffix: str | None = None) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` on success. For caches; results use `Output`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{_PARTIAL_PREFIX}{uuid.uuid4().hex}{suffix or path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` with `data` unconditionally. For caches; results use `Output`."""
    with atomic_path(path, ".tmp") as partial:
        partial.write_bytes(data)


def fold_name(name: PathLike) -> str:
    """Return a key that is equal for names that a case-insensitive file system confuses."""
    return unicodedata.normalize("NFC", os.fspath(name)).casefold()


def _hash_name(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:32]


def _compute_digest(path: Path) -> str | None:
    """Return the SHA-256 digest of a regular file, or None for any other path."""
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _get_file_ids(paths: Iterable[PathLike]) -> set[tuple[int, int]]:
    """Return the device and inode of each existing path, whatever its links or letter case."""
    statuses = (os.stat(path) for path in paths if os.path.exists(path))
    return {(status.st_dev, status.st_ino) for status in statuses}


def lock_file(file: BinaryIO, shared: bool = False) -> None:
    """Block until this process holds a lock on `file`. Closing the file releases it."""
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):  # some cluster file systems have no locks
            fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)


def _parse_records(file: BinaryIO) -> list[Record]:
    """Return one record per valid line. There are several only after an interrupted commit."""
    file.seek(0)
    records = []
    for line in file.read().splitlines():
        with suppress(ValueError, KeyError, TypeError):
            record = json.loads(line)
            if record["format_version"] == RECORD_FORMAT_VERSION:
                records.append(record)
    return records


class Output:
    """The files that a command derives from one input, written as one transaction.

    Call `check_conflicts` before any work. Files written inside `with output:` are staged under
    hidden names. They replace their targets when the block succeeds, and files of the previous run
    that were not written again are deleted. If the block fails, the previous results stay as they
    were. Threads may share an instance, and processes may share a directory.

    Args:
        directory: The output directory, which holds the record.
        name: Identifies this output within `directory`.
        files: The files that may be written, relative to `directory`.
        sources: The input files or directories. They are never replaced, even with `overwrite`.
        overwrite: Replace foreign files, edited files and the results of other `sources`.
        frames: Maps a relative directory to the suffix of its numbered files, `000000.png` etc.
        options: JSON-serializable settings that `is_finished` compares.

    Example:
        >>> output = Output.for_file("model.safetensors", sources=["iter_100.pth"])
        >>> output.check_conflicts()
        >>> output.commit_bytes(b"...")
    """

    def __init__(
        self,
        directory: PathLike,
        name: str,
        files: Iterable[PathLike],
        sources: Iterable[PathLike] = (),
        overwrite: bool = False,
        *,
        frames: Mapping[str, str] | None = None,
        options: Any = None,
    ) -> None:
        self.directory, self.name = Path(directory), name
        self.files = dict.fromkeys(Path(file).as_posix() for file in files)
        self.frames = dict(frames or {})
        self.sources = [os.path.realpath(source) for source in sources]
        self.overwrite, self.options = overwrite, options
        self._record_path = self.directory / RECORD_DIRECTORY / _hash_name(name)
        self._staged_digests: dict[str, str | None] = {}

    @classmethod
    def for_file(
        cls, path: PathLike, sources: Iterable[PathLike] = (), overwrite: bool = False
    ) -> Self:
        """Return the output that consists of the single file `path`."""
        path = Path(path)
        return cls(path.parent, path.name, [path.name], sources, overwrite)

    def check_conflicts(self) -> None:
        """Raise `InputError` if writing would destroy data or the directory is not writable."""
        check_outputs([self])

    def find_conflicts(self) -> list[str]:
        """Return one message for each file that must not be replaced."""
        with self._read_records() as records:
            return self._find_conflicts(records)

    def list_recorded_files(self) -> list[Path]:
        """Return the paths that the previous run of this output wrote."""
        with self._read_records() as records:
            return [self.directory / file for record in records for file in record["files"]]

    def is_finished(self) -> bool:
        """Return whether intact results exist for the current `sources` and `options`."""
        with self._read_records() as records:
            return len(records) == 1 and (
                self._has_same_sources(records[0])
                and records[0]["fingerprint"] == self._compute_fingerprint()
                and all(
                    _compute_digest(self.directory / file) == digest
                    for file, digest in records[0]["files"].items()
                )
            )

    def __enter__(self) -> Self:
        self._fingerprint = self._compute_fingerprint()
        self._record_path.parent.mkdir(parents=True, exist_ok=True)
        self._record_file = self._record_path.open("a+b", buffering=0)
        lock_file(self._record_file)
        self._remove_partial_files()  # of a process that was killed
        self._staged_digests.clear()
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        with self._record_file:
            try:
                if error_type is None:
                    self._commit_files()
            finally:
                self._remove_partial_files()
                if not os.fstat(self._record_file.fileno()).st_size:
                    self._record_path.unlink(missing_ok=True)

    @contextmanager
    def stage_file(self, file: PathLike | None = None) -> Iterator[Path]:
        """Yield the temporary path, with the same suffix, at which a library writes `file`.

        Args:
            file: One of `files`, or a frame. By default `name`, as in `for_file`.
        """
        relative = Path(file or self.name).as_posix()
        if relative not in self.files and not self._is_frame(relative):
            raise ValueError(f"{relative} is not a declared file of the output {self.name!r}.")
        partial = self._get_partial_path(relative)
        with self._name_write_errors(relative):
            partial.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            if not partial.is_file():
                raise OSError("no file was created")
            self._staged_digests[relative] = _compute_digest(partial)

    def write_bytes(self, file: PathLike, data: bytes) -> None:
        """Stage `data` as `file`, which is one of `files` or a frame."""
        with self.stage_file(file) as partial:
            partial.write_bytes(data)

    def commit_bytes(self, data: bytes) -> None:
        """Write and commit the single file of an output from `for_file`."""
        with self:
            self.write_bytes(self.name, data)

    @contextmanager
    def _name_write_errors(self, file: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if isinstance(error, WriteError):
                raise
            reason = error.strerror or error
            raise WriteError(f"cannot write {self.directory / file}: {reason}") from error

    @contextmanager
    def _read_records(self) -> Iterator[list[Record]]:
        """Yield the records while no other process can commit this output."""
        if not self._record_path.is_file():
            yield []
            return
        with self._record_path.open("rb") as file:
            lock_file(file, shared=True)
            yield _parse_records(file)

    def _get_partial_path(self, file: str) -> Path:
        path = self.directory / file
        return path.with_name(f"{_PARTIAL_PREFIX}{_hash_name(path.name)}{path.suffix}")

    def _remove_partial_files(self) -> None:
        for file in self.files:
            with suppress(OSError):
                self._get_partial_path(file).unlink()
        for directory in self.frames:
            with suppress(OSError):
                for path in (self.directory / directory).glob(f"{_PARTIAL_PREFIX}*"):
                    path.unlink()
                (self.directory / directory).rmdir()  # succeeds only if it is empty

    def _is_frame(self, file: str) -> bool:
        directory, _, name = file.rpartition("/")
        match = re.fullmatch(r"\d{6,}(\..+)", name)
        return match is not None and match[1] == self.frames.get(directory)

    def _list_existing_frames(self) -> list[str]:
        files = (
            f"{directory}/{path.name}"
            for directory in self.frames
            for path in sorted((self.directory / directory).glob("*"))
        )
        return [file for file in files if self._is_frame(file)]

    def _get_relative_sources(self) -> list[str]:
        """Return `sources` relative to `directory`, which survives a move of both."""
        directory = os.path.realpath(self.directory)
        with suppress(ValueError):  # different drives on Windows
            return [os.path.relpath(source, directory) for source in self.sources]
        return self.sources

    def _has_same_sources(self, record: Record) -> bool:
        return (
            record["sources"] == self.sources
            or record["relative_sources"] == self._get_relative_sources()
        )

    def _compute_fingerprint(self) -> str:
        statuses = [os.stat(source) for source in self.sources if os.path.exists(source)]
        versions = [(status.st_size, status.st_mtime_ns) for status in statuses]
        return _hash_name(json.dumps([versions, self.options], sort_keys=True, default=str))

    def _find_conflicts(self, records: list[Record]) -> list[str]:
        conflicts, source_ids = [], _get_file_ids(self.sources)
        for file in [*self.files, *self._list_existing_frames()]:
            path = self.directory / file
            if not os.path.lexists(path):
                continue
            if path.is_dir():
                raise InputError(f"{path} is a directory; expected the path of an output file.")
            if _get_file_ids([path]) & source_ids:
                raise InputError(f"{path} is an input; choose another output path.")
            if self.overwrite:
                continue
            listing = [record for record in records if file in record["files"]]
            digest = _compute_digest(path) if listing else None
            matching = [record for record in listing if record["files"][file] == digest]
            if not listing:
                conflicts.append(f"{path} exists and was not written by this command")
            elif not matching:
                conflicts.append(f"{path} was modified after it was written")
            elif not any(map(self._has_same_sources, matching)):
                sources = ", ".join(matching[-1]["sources"]) or "another command"
                conflicts.append(f"{path} is the result of {sources}")
        return conflicts

    def _commit_files(self) -> None:
        records = _parse_records(self._record_file)
        _raise_conflicts(self._find_conflicts(records))
        record = dict(
            format_version=RECORD_FORMAT_VERSION,
            sources=self.sources,
            relative_sources=self._get_relative_sources(),
            fingerprint=self._fingerprint,
            files=self._staged_digests,
        )
        line = b"\n" + json.dumps(record).encode()
        # The record is appended first, so that both old and new files are known after a crash.
        self._append_record(line)
        for file in self._staged_digests:
            with self._name_write_errors(file):
                self._get_partial_path(file).replace(self.directory / file)
        self._remove_stale_files(records)
        if records:
            self._record_file.truncate(0)
            self._append_record(line)

    def _append_record(self, line: bytes) -> None:
        with self._name_write_errors(f"{RECORD_DIRECTORY}/{self._record_path.name}"):
            while line:
                line = line[self._record_file.write(line) :]

    def _remove_stale_files(self, records: list[Record]) -> None:
        """Delete earlier frames, and earlier unmodified files, that were not written again."""
        source_ids = _get_file_ids(self.sources)
        stale_files = set(self._list_existing_frames()) - self._staged_digests.keys()
        stale_files.update(
            file
            for record in records
            if self.overwrite or self._has_same_sources(record)
            for file, digest in record["files"].items()
            if file not in self._staged_digests
            and not (os.path.isabs(file) or os.pardir in Path(file).parts)
            and _compute_digest(self.directory / file) == digest
            and not _get_file_ids([self.directory / file]) & source_ids
        )
        for file in stale_files:
            (self.directory / file).unlink()
        for directory in {Path(file).parent for file in stale_files if Path(file).stem.isdecimal()}:
            with suppress(OSError):
                (self.directory / directory).rmdir()  # succeeds only if it is empty


class WriteError(OSError):
    """A failed write. The message names the output file and the cause."""


def _raise_conflicts(conflicts: list[str]) -> None:
    if conflicts:
        listed = "; ".join(conflicts[:_MAX_LISTED_CONFLICTS])
        if len(conflicts) > _MAX_LISTED_CONFLICTS:
            listed += f"; and {len(conflicts) - _MAX_LISTED_CONFLICTS} more files"
        raise InputError(f"{listed}. Choose another output path, or pass --overwrite.")


def check_outputs(outputs: Iterable[Output]) -> None:
    """Verify all outputs of a command before any work. Nothing is written.

    Raises:
        InputError: A file would be destroyed, is an input of any of `outputs`, or is declared
            twice, or a directory is not writable.
    """
    outputs = list(outputs)
    source_ids = _get_file_ids({source for output in outputs for source in output.sources})
    paths: set[Path] = set()
    for output in outputs:
        for path in (output.directory / file for file in output.files):
            if path in paths:
                raise InputError(f"{path} would be written for two inputs; rename one of them.")
            if _get_file_ids([path]) & source_ids:
                raise InputError(f"{path} is an input; choose another output path.")
            paths.add(path)
    directories = {path.parent for path in paths}
    directories.update(output.directory / name for output in outputs for name in output.frames)
    for directory in directories:
        existing = next(filter(os.path.lexists, (directory, *directory.absolute().parents)))
        if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
            raise InputError(f"{existing} is not a writable directory.")
    _raise_conflicts([conflict for output in outputs for conflict in output.find_conflicts()])

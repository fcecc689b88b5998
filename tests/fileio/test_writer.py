import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mmbodyparse.errors import InputError
from mmbodyparse.fileio.writer import RECORD_DIRECTORY, Output, atomic_path, check_outputs


def read_tree(directory="out"):
    paths = (path for path in Path(directory).rglob("*") if RECORD_DIRECTORY not in path.parts)
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths if path.is_file()}


def make_clip_output(source="clip.mp4", **kwargs):
    return Output("out", "clip", ["clip.mp4"], [source], frames={"masks/clip": ".png"}, **kwargs)


def write_clip(output, frame_count, content=b"a"):
    output.check_conflicts()
    with output:
        output.write_bytes("clip.mp4", content)
        for index in range(frame_count):
            output.write_bytes(f"masks/clip/{index:06}.png", content)


def test_repeat_replaces_own_files_and_removes_stale_frames():
    write_clip(make_clip_output(), 3)
    Path("out/masks/clip/notes.txt").write_bytes(b"mine")
    write_clip(make_clip_output(), 1, b"b")
    expected = {"clip.mp4": b"b", "masks/clip/000000.png": b"b", "masks/clip/notes.txt": b"mine"}
    assert read_tree() == expected


@pytest.mark.parametrize(
    ("file", "source", "message"),
    [
        ("masks/clip/000007.png", "clip.mp4", "000007.png exists and was not written"),
        ("masks/clip/000001.png", "clip.mp4", "000001.png was modified"),
        ("clip.mp4", "clip.mp4", "clip.mp4 was modified"),
        ("unrelated.txt", "other/clip.mp4", "clip.mp4 is the result of .*clip.mp4"),
    ],
)
def test_conflict_is_refused_unless_overwrite(file, source, message):
    write_clip(make_clip_output(), 2)
    Path("out", file).write_bytes(b"x")
    before = read_tree()
    with pytest.raises(InputError, match=f"{message}.*--overwrite"):
        make_clip_output(source).check_conflicts()
    assert read_tree() == before
    write_clip(make_clip_output(source, overwrite=True), 1, b"b")
    assert read_tree("out/masks") == {"clip/000000.png": b"b"}
    write_clip(make_clip_output(source), 1, b"c")
    assert Path("out/clip.mp4").read_bytes() == b"c"


def test_file_created_after_check_is_kept():
    output = Output.for_file("a.txt")
    output.check_conflicts()
    Path("a.txt").write_bytes(b"mine")
    with pytest.raises(InputError, match="not written"):
        output.commit_bytes(b"result")
    assert read_tree(".") == {"a.txt": b"mine"}


def test_inputs_are_never_replaced():
    Path("a.png").write_bytes(b"input")
    Path("link").symlink_to(".")
    with pytest.raises(InputError, match="is an input"):
        Output.for_file("link/a.png", ["a.png"], overwrite=True).commit_bytes(b"result")
    outputs = [Output.for_file("a.png", ["a.bmp"], True), Output.for_file("b.png", ["a.png"])]
    with pytest.raises(InputError, match="is an input"):
        check_outputs(outputs)
    assert Path("a.png").read_bytes() == b"input"


def test_invalid_targets_are_refused():
    Path("directory").mkdir()
    Path("file").touch()
    Path("link").symlink_to("absent")
    cases = {"directory": "is a directory", "file/a": "not a writable", "link": "not written"}
    for path, message in cases.items():
        with pytest.raises(InputError, match=message):
            Output.for_file(path).check_conflicts()
    with pytest.raises(InputError, match="two inputs"):
        check_outputs([Output.for_file("a.png", ["a.jpg"]), Output.for_file("a.png", ["a.bmp"])])


def test_unwritten_file_is_removed_unless_modified():
    with Output("out", "a", ["a", "b", "c"]) as output:
        for file in "abc":
            output.write_bytes(file, b"old")
    Path("out/c").write_bytes(b"edited")
    Output("out", "a", ["a"]).commit_bytes(b"new")
    assert read_tree() == {"a": b"new", "c": b"edited"}


def test_failed_write_names_file_and_keeps_previous_results():
    write_clip(make_clip_output(), 2)
    before = read_tree()
    output = make_clip_output()
    with pytest.raises(OSError, match=r"cannot write out/clip\.mp4: No space"), output:
        output.write_bytes("masks/clip/000000.png", b"b")
        with output.stage_file("clip.mp4") as path:
            path.write_bytes(b"half")
            raise OSError(28, "No space left on device")
    assert read_tree() == before
    assert output.is_finished()


def test_silent_library_failure_is_reported():
    output = Output.for_file("out/a.mp4")
    with pytest.raises(OSError, match="no file was created"), output, output.stage_file():
        pass
    assert not any(path.is_file() for path in Path("out").rglob("*"))


@pytest.mark.parametrize("rename_count", [0, 2])
def test_rerun_recovers_from_kill_during_commit(rename_count):
    write_clip(make_clip_output(), 3)
    script = f"""
import os, pathlib
from mmbodyparse.fileio.writer import Output
renames = iter([os.replace] * {rename_count} + [lambda *paths: os._exit(9)])
pathlib.Path.replace = lambda *paths: next(renames)(*paths)
with Output("out", "clip", ["clip.mp4"], ["clip.mp4"], frames={{"masks/clip": ".png"}}) as output:
    for index in range(5):
        output.write_bytes(f"masks/clip/{{index:06}}.png", b"killed")
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 9
    assert not make_clip_output().is_finished()
    write_clip(make_clip_output(), 1, b"b")
    assert read_tree() == {"clip.mp4": b"b", "masks/clip/000000.png": b"b"}
    assert make_clip_output().is_finished()


def test_is_finished_compares_source_options_and_files():
    Path("clip.mp4").write_bytes(b"first")
    assert not make_clip_output(options="tiny").is_finished()
    write_clip(make_clip_output(options="tiny"), 2)
    assert make_clip_output(options="tiny").is_finished()
    assert not make_clip_output(options="base").is_finished()
    Path("clip.mp4").write_bytes(b"second")
    assert not make_clip_output(options="tiny").is_finished()
    write_clip(make_clip_output(options="tiny"), 2)
    os.remove("out/masks/clip/000001.png")
    assert not make_clip_output(options="tiny").is_finished()


def test_record_survives_move_of_project():
    Output.for_file("old/out/a", ["old/a.jpg"]).commit_bytes(b"1")
    shutil.move("old", "new")
    Output.for_file("new/out/a", ["new/a.jpg"]).commit_bytes(b"2")
    assert read_tree("new") == {"out/a": b"2"}


def test_concurrent_writers_share_directory_and_outputs():
    def write_all(rank):
        for index in range(20):
            output = Output.for_file(f"out/{index}", [f"{index}.jpg"])
            output.check_conflicts()
            output.commit_bytes(bytes([rank]) * 5000)

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(write_all, range(4)))
    files = read_tree()
    assert files.keys() == set(map(str, range(20)))
    assert all(content == content[:1] * 5000 for content in files.values())
    assert all(Output.for_file(f"out/{name}", [f"{name}.jpg"]).is_finished() for name in files)


def test_atomic_path_keeps_old_file_on_interrupt():
    Path("a").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_path(Path("a")) as partial:
        partial.write_bytes(b"ne")
        raise KeyboardInterrupt
    assert read_tree(".") == {"a": b"old"}

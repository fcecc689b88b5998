import os
from pathlib import Path

import pytest
from media_files import encode_video, make_frame
from PIL import Image

from mmbodyparse.apis.jobs import plan_jobs
from mmbodyparse.apis.ranks import Rank, get_rank, select_gpu


def create_files(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".mp4":
            encode_video(path, [make_frame(0)])
        else:
            Image.new("RGB", (4, 4)).save(path, "PNG")
    return list(map(Path, names))


def get_names(inputs, directory="out"):
    return {str(job.source): job.name for job in plan_jobs(inputs, Path(directory)).jobs}


def test_names_are_unique_on_case_insensitive_file_systems():
    inputs = create_files("x/a.jpg", "y/A.jpg", "z/a.jpg", "w/a.jpg", "x/a.jpg")
    assert list(get_names(inputs).values()) == ["a", "A_jpg", "a_jpg_2", "a_jpg_3"]


def test_names_avoid_inputs_and_frame_directories():
    create_files("in/a.jpg", "in/masks/a.png", "in/clip.mp4", "in/clip/000000.jpg")
    assert get_names([Path("in")], "in") == {
        "in/a.jpg": "a_jpg",
        "in/clip/000000.jpg": "clip/000000",
        "in/clip.mp4": "clip_mp4",
        "in/masks/a.png": "masks/a",
    }


def test_files_are_classified_by_content_and_links_do_not_loop():
    create_files("in/no_suffix", "in/image.mov", "in/.cache/a.png", "other/b.png")
    encode_video("in/camera.MTS", [make_frame(0)] * 12, container_format="mpegts")
    Path("in/notes.txt").write_text("BM is not a bitmap")
    Path("in/code.ts").write_text("let a = 1;")
    Path("in/empty.mp4").touch()
    Path("in/linked").symlink_to("../other")
    Path("in/missing.jpg").symlink_to("absent")
    Path("other/loop").symlink_to("../in")
    os.mkfifo("in/pipe")
    plan = plan_jobs([Path("in")], Path("out"))
    assert {job.name: job.media_type for job in plan.jobs} == {
        "camera": "video",
        "image": "image",
        "linked/b": "image",
        "no_suffix": "image",
    }
    skipped = [str(path.relative_to("in")) for path in plan.skipped]
    assert skipped == [".cache", "code.ts", "linked/loop", "notes.txt", "pipe"]
    assert [str(error).split(":")[0] for error in plan.errors] == ["in/empty.mp4", "in/missing.jpg"]


@pytest.mark.parametrize(
    ("environment", "expected_rank", "expected_devices"),
    [
        (dict(RANK="5", WORLD_SIZE="8", LOCAL_RANK="1"), Rank(5, 8, 1), "6"),
        (dict(SLURM_PROCID="2", SLURM_STEP_NUM_TASKS="3", SLURM_LOCALID="2"), Rank(2, 3, 2), "4"),
        (dict(SLURM_PROCID="0", SLURM_NTASKS="3", SLURM_LOCALID="0"), Rank(0, 1, 0), "4,6"),
    ],
)
def test_rank_selects_one_gpu(monkeypatch, environment, expected_rank, expected_devices):
    monkeypatch.setattr(os, "environ", dict(environment, CUDA_VISIBLE_DEVICES="4,6"))
    assert get_rank() == expected_rank
    select_gpu(expected_rank)
    assert os.environ["CUDA_VISIBLE_DEVICES"] == expected_devices

import json
import os
import resource
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from media_files import encode_video
from PIL import Image
from running import ROOT, run_cli, run_process
from stub_parser import CROWD, JOINT_SCORES, StubParser, make_image

from mmbodyparse.apis import batch
from mmbodyparse.cli import predict
from mmbodyparse.fileio.keypoints import PoseFile
from mmbodyparse.fileio.video import read_video

KINDS = ("masks", "overlays", "person_ids", "poses")
SEARCH_PATH = os.pathsep.join(map(str, (ROOT, ROOT / "tests/support", *sys.path)))


@pytest.fixture
def parsers(monkeypatch):
    """Replace the models with `StubParser`, and return the list of those that get built."""
    built = []

    def build_parser(args):
        built.append(StubParser(**predict._get_parser_options(args)))
        return built[-1]

    monkeypatch.setattr(predict, "_build_parser", build_parser)
    return built


def save_image(path, shift=0):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(make_image(shift)).save(path, lossless=True)


def save_video(path, frame_count, **options):
    encode_video(path, [make_image(shift) for shift in range(frame_count)], **options)


def list_files(directory="out"):
    paths = (path for kind in KINDS for path in Path(directory, kind).rglob("*"))
    return sorted(str(path.relative_to(directory)) for path in paths if path.is_file())


def assert_mask_has_shift(path, shift):
    np.testing.assert_array_equal(Image.open(path), np.roll(CROWD.labels, shift, axis=1))


@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
def test_batch_continues_after_errors_and_ignores_own_results(parsers, capsys, monkeypatch, device):
    monkeypatch.setattr(StubParser, "device", device)  # a GPU selects worker processes
    monkeypatch.setattr(batch, "_MIN_TASKS_FOR_PROCESSES", 2)
    sources = {"a": "in/a.PNG", "a_webp": "in/a.webp", "masks/b": "in/masks/b.png"}
    sources |= {"b_png": "in/b.png", "фото 1": "in/фото 1.png"}
    for shift, path in enumerate(sources.values()):
        save_image(path, shift)
    save_video("in/clip.mp4", 2)
    for name in ("0.png", "b0.png", "я.png"):  # decoding fails first, in the middle and last
        Path("in", name).write_bytes(Path("in/b.png").read_bytes()[:200])
    Path("in/broken.mp4").write_bytes(b"no")
    Path("in/notes.txt").write_bytes(b"no")
    originals = {path: path.read_bytes() for path in Path("in").rglob("*.*")}
    for skipped_count in (1, 5):
        assert run_cli("predict", "in", "absent.png", "--out", "in") == 1
        printed = capsys.readouterr()
        assert f"6 of 11 parsed, {skipped_count} skipped" in printed.out
        for name in ("/0.png", "b0.png", "я.png", "broken.mp4", "absent.png", "skipped in/notes"):
            assert name in printed.err
    assert originals == {path: path.read_bytes() for path in originals}
    for shift, name in enumerate(sources):
        assert_mask_has_shift(f"in/masks/{name}.png", shift)
        expected = StubParser()(make_image(shift))
        np.testing.assert_array_equal(Image.open(f"in/person_ids/{name}.png"), expected.person_ids)
        assert Image.open(f"in/overlays/{name}.jpg").size == (192, 104)


def test_ground_truth_is_refused_before_loading_models(parsers, capsys):
    save_image("data/images/a.png")
    save_image("data/images/b.png")
    save_image("data/masks/b.png", 5)
    assert run_cli("predict", "data/images", "--out", "data") == 1
    assert "data/masks/b.png exists" in capsys.readouterr().err
    assert not parsers and list_files("data") == ["masks/b.png"]
    assert run_cli("predict", "data/images", "--out", "data", "--overwrite") == 0
    assert_mask_has_shift("data/masks/b.png", 0)
    save_image("other/b.png", 1)
    assert run_cli("predict", "other", "--out", "data") == 1
    assert_mask_has_shift("data/masks/b.png", 0)


def test_video_outputs_keep_times_and_audio(parsers):
    times, name = [0, 0.08, 0.16, 2.0], os.fsdecode(b"caf\xe9")
    save_video("a.mp4", 4, times=times, audio=("aac", 2.5))
    os.rename("a.mp4", f"{name}.mp4")
    assert run_cli("predict", f"{name}.mp4", "--out", "out") == 0
    assert parsers[0].frame_rates[-1] == pytest.approx(12.5)
    overlays = list(read_video(Path(f"out/overlays/{name}.mp4")))
    assert [float(frame.time) for frame in overlays] == times
    for index, overlay in enumerate(overlays):
        labels = np.roll(CROWD.labels, index, axis=1)
        assert np.equal(Image.open(f"out/masks/{name}/{index:06}.png"), labels).mean() > 0.98
        red, _, blue = np.median(overlay.image[labels == 2], axis=0)
        assert blue > red + 50  # the torso's tint
        (entry,) = json.loads(Path(f"out/poses/{name}/{index:06}.json").read_text())["images"]
        assert (entry["frame_id"], entry["time"]) == (index, times[index])
    with av.open(f"out/overlays/{name}.mp4") as container:
        assert container.streams.audio[0].duration / 48_000 == pytest.approx(2.5, abs=0.05)


def test_animation_is_a_video(parsers):
    first, *others = (Image.fromarray(make_image(shift)) for shift in range(3))
    first.save("a.gif", append_images=others, duration=200)
    assert run_cli("predict", "a.gif", "--out", "out") == 0
    for shift in range(3):
        assert_mask_has_shift(f"out/masks/a/{shift:06}.png", shift)
    assert [float(frame.time) for frame in read_video(Path("out/overlays/a.mp4"))] == [0, 0.2, 0.4]


def test_rerun_removes_stale_files(parsers):
    save_video("a.mp4", 5)
    assert run_cli("predict", "a.mp4", "--out", "out") == 0
    assert len(list_files()) == 16
    save_video("a.mp4", 2)
    assert run_cli("predict", "a.mp4", "--out", "out", "--no-pose", "--resolution", 640) == 0
    assert list_files() == ["masks/a/000000.png", "masks/a/000001.png", "overlays/a.mp4"]
    assert (parsers[1].options["refine"], parsers[1].options["resolution"]) == (False, 640)


def test_video_corrupt_near_the_end_leaves_no_files(parsers, capsys):
    noise = np.random.default_rng(0).integers(0, 256, (30, 32, 32, 3), np.uint8)
    encode_video("a.flv", list(noise))
    os.truncate("a.flv", os.path.getsize("a.flv") * 9 // 10)
    save_video("b.mp4", 1)
    assert run_cli("predict", "a.flv", "b.mp4", "--out", "out", "--no-pose") == 1
    assert "a.flv: the video is truncated" in capsys.readouterr().err
    assert list_files() == ["masks/b/000000.png", "overlays/b.mp4"]


def test_failed_overlay_write_is_reported_and_leaves_no_files(parsers, capsys):
    noise = np.random.default_rng(0).integers(0, 256, (20, 64, 64, 3), np.uint8)
    encode_video("a.mp4", list(noise))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        status = run_cli("predict", "a.mp4", "--out", "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1 and list_files() == []
    assert "cannot write out/overlays/a.mp4: File too large" in capsys.readouterr().err


def test_sigterm_removes_staged_files_and_stops_threads(parsers, monkeypatch):
    parse = StubParser.__call__

    def parse_until_terminated(self, image):
        if self.image_count == 6:
            signal.raise_signal(signal.SIGTERM)
        return parse(self, image)

    monkeypatch.setattr(StubParser, "__call__", parse_until_terminated)
    save_video("a.mp4", 20)
    assert run_cli("predict", "a.mp4", "--out", "out") == 130
    assert list_files() == []
    assert not [thread for thread in threading.enumerate() if "mmbodyparse" in thread.name]
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_decoding_is_bounded_by_inference(parsers, monkeypatch):
    read_image, leads = batch.read_image, []

    def record_lead(path):
        leads.append(len(leads) - parsers[0].image_count)
        return read_image(path)

    monkeypatch.setattr(batch, "read_image", record_lead)
    monkeypatch.setattr(batch, "_THREAD_COUNT", 2)
    for index in range(20):
        save_image(f"in/{index}.png", index)
    assert run_cli("predict", "in", "--out", "out", "--no-pose") == 0
    assert len(leads) == 20 and max(leads) <= 3
    for index in range(20):
        assert_mask_has_shift(f"out/masks/{index}.png", index)


def test_resume_parses_only_unfinished_inputs(parsers, capsys):
    command = "predict", "in", "--out", "out", "--resume"
    for name in "abc":
        save_image(f"in/{name}.png")
    assert run_cli(*command) == run_cli(*command) == 0
    assert "3 of 3 parsed (3 in an earlier run)" in capsys.readouterr().out
    os.remove("out/poses/a.json")
    save_image("in/b.png", 7)
    assert run_cli(*command) == run_cli(*command, "--model", "base") == 0
    assert [parser.image_count for parser in parsers] == [3, 2, 3]
    assert_mask_has_shift("out/masks/b.png", 7)


def test_identities_above_255_are_written_as_16_bits(parsers, monkeypatch):
    result = StubParser()(make_image())
    result = replace(result, people=replace(result.people, identities=np.array([7, 300])))
    monkeypatch.setattr(StubParser, "__call__", lambda self, image: result)
    save_image("a.png")
    assert run_cli("predict", "a.png", "--out", "out") == 0
    np.testing.assert_array_equal(Image.open("out/person_ids/a.png"), result.person_ids)
    assert result.person_ids.max() == 300


def test_demo_draws_legend_at_input_size(parsers):
    assert run_cli("demo") == run_cli("predict", predict.SAMPLE_IMAGE, "--out", "out") == 0
    with_legend, plain = (
        np.asarray(Image.open(f"{directory}/overlays/astronaut.jpg"))
        for directory in ("results", "out")
    )
    assert with_legend.shape == plain.shape == (512, 512, 3)
    np.testing.assert_array_equal(with_legend[:400], plain[:400])
    assert with_legend[-3:].mean() > 240 > plain[-3:].mean()


# pycocotools decodes masks through a NumPy 1 interface.
@pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")
def test_pose_file_is_valid_coco(parsers):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    save_image("in/sub/a.png")
    assert run_cli("predict", "in", "--out", "out") == 0
    coco, expected = COCO("out/poses/sub/a.json"), StubParser()(make_image())
    assert coco.imgs[1] == dict(id=1, file_name="sub/a.png", height=104, width=192)
    for identity, person in coco.anns.items():
        mask = expected.person_ids == identity
        y, x = np.nonzero(mask)
        np.testing.assert_array_equal(coco.annToMask(person), mask)
        assert person["bbox"] == [x.min(), y.min(), np.ptp(x) + 1, np.ptp(y) + 1]
        assert (person["area"], person["num_keypoints"]) == (mask.sum(), 11)
        assert person["keypoints"][2::3] == [0] * 3 + [2] * 11
        np.testing.assert_allclose(person["keypoint_scores"], JOINT_SCORES, atol=1e-3)
    for iou_type in ("keypoints", "segm", "bbox"):
        detections = json.loads(Path("out/poses/sub/a.json").read_text())["annotations"]
        evaluation = COCOeval(coco, coco.loadRes(detections[:1]), iou_type)
        evaluation.params.kpt_oks_sigmas = np.array(coco.cats[1]["sigmas"])
        evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
        assert evaluation.stats[0] == pytest.approx(0.5, abs=0.01)  # one of two people
    poses = PoseFile("out/poses/sub/a.json")["in/sub/a.png"]
    np.testing.assert_allclose(poses, expected.poses, atol=1e-3)


@pytest.mark.slow
def test_mmpose_reads_pose_file(parsers):
    from mmpose.datasets import CocoDataset

    from mmbodyparse.pose import LSPDataset

    save_image("in/a.png")
    assert run_cli("predict", "in", "--out", "out") == 0
    metainfo = LSPDataset.METAINFO
    dataset = CocoDataset("out/poses/a.json", metainfo=metainfo, data_prefix=dict(img="in"))
    assert len(dataset) == 2
    for index, pose in enumerate(CROWD.poses):
        sample = dataset.get_data_info(index)
        assert sample["img_path"] == "in/a.png"
        np.testing.assert_allclose(sample["keypoints"][0], pose[:, :2])
        np.testing.assert_array_equal(sample["keypoints_visible"][0], JOINT_SCORES >= 0.2)


def test_one_image_imports_no_optional_library():
    script = """
import sys
from stub_parser import StubParser
from mmbodyparse.cli import main, predict

predict._build_parser = lambda args: StubParser()
assert main(["demo"]) == 0
print(sorted(sys.modules.keys() & {"av", "pi_heif", "tqdm", "torch", "mmengine", "matplotlib"}))
"""
    output = run_process(sys.executable, "-c", script, env=dict(PYTHONPATH=SEARCH_PATH))
    assert output.splitlines()[-1] == "[]"


@pytest.mark.slow
def test_two_ranks_divide_inputs_and_finish_despite_an_error():
    for index in range(5):
        save_image(f"in/{index}.png", index)
    Path("in/broken.jpg").touch()
    # Rank 1 continues only after rank 0, which fails, has written its last result.
    Path("main.py").write_text("""
import os, sys, time
from stub_parser import StubParser
from mmbodyparse.cli import main, predict

def build_parser(args):
    if os.environ["RANK"] == "1":
        while not os.path.exists("out/overlays/4.jpg"):
            time.sleep(0.05)
        time.sleep(2)
    return StubParser()

predict._build_parser = build_parser
sys.exit(main(["predict", "in", "--out", "out"]))
""")
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    environment = dict(os.environ, PYTHONPATH=SEARCH_PATH, PYTHONUNBUFFERED="1")
    process = subprocess.run(
        [*command, "--local-addr=127.0.0.1", "main.py"],
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 1 and process.stderr.count("in/broken.jpg") == 1
    assert "Rank 0 of 2: 3 of 4 parsed" in process.stdout
    assert "Rank 1 of 2: 2 of 2 parsed" in process.stdout
    for index in range(5):
        assert_mask_has_shift(f"out/masks/{index}.png", index)


def test_predict_and_stages_with_real_models(untrained_parser, untrained_pose):
    from mmbodyparse import BodyParser

    files = dict(config=untrained_parser.config, checkpoint=untrained_parser.checkpoint)
    files.update(pose_config=untrained_pose.config, pose_checkpoint=untrained_pose.checkpoint)
    flags = [f"--{name.replace('_', '-')}={path}" for name, path in files.items()]
    save_image("a.png")
    save_video("b.mp4", 3)
    assert run_cli("predict", "a.png", "b.mp4", "--out", "out", *flags) == 0
    np.testing.assert_array_equal(
        Image.open("out/masks/a.png"), BodyParser(**files)("a.png").labels
    )
    assert len(list_files()) == 4 + 10
    save_image("mine.png")
    assert run_cli("stages", "a.png", "--out", "a.png", "--overwrite", *flags) == 1
    assert run_cli("stages", "a.png", "--out", "mine.png", *flags) == 1
    assert run_cli("stages", "a.png", "--out", "stages.png", *flags) == 0
    panels = np.array(Image.open("stages.png").resize((3, 2), Image.BOX)).reshape(6, 3)
    assert len(np.unique(panels, axis=0)) >= 4

import pytest
from running import run_cli

from mmbodyparse.cli.doctor import find_problems

VALID_VERSIONS = {
    "torch": "2.14.1+cpu", "numpy": "2.4.6", "mmengine": "0.10.7", "mmcv-lite": "2.1.0",
    "mmsegmentation": "1.2.2", "mmpose": "1.3.2", "mmdet": "3.3.0", "setuptools": "80.8.0",
}  # fmt: skip


@pytest.mark.parametrize(
    ("change", "error", "expected_fix"),
    [
        ({"mmcv-lite": "2.2.0"}, "", "mmcv-lite==2.1.0"),
        ({"mmcv": "2.1.0"}, "", "uninstall -y mmcv"),
        ({"mmpose": "0.29.0"}, "", "--no-deps mmpose"),
        ({"setuptools": "82.0.0"}, "", "setuptools<80.9"),
        ({"torch": "2.1.0"}, "", "torch torchvision"),
        ({}, "ImportError: libGL.so.1: cannot open", "opencv-python-headless"),
        ({}, "RuntimeError: operator torchvision::nms does not exist", "torch torchvision"),
        ({}, "ModuleNotFoundError: No module named 'mmcv._ext'", "--editable"),
    ],
)
def test_each_problem_has_a_fix_command(change, error, expected_fix):
    ((_, command),) = find_problems(VALID_VERSIONS | change, error)
    assert expected_fix in command


@pytest.mark.slow
def test_current_installation_has_no_problems(capsys):
    assert run_cli("doctor") == 0
    assert "fast bfloat16" in capsys.readouterr().out

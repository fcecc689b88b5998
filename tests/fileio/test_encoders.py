import pytest
from huggingface_hub import try_to_load_from_cache

from mmbodyparse.errors import InputError
from mmbodyparse.fileio.encoders import find_encoder_file

NAME = "resnet18.a1_in1k"


@pytest.fixture(autouse=True)
def _isolate_caches(tmp_path, monkeypatch):
    def raise_connection_error(*args):
        raise ConnectionError

    monkeypatch.setenv("MMBODYPARSE_ENCODERS", str(tmp_path))
    monkeypatch.setattr("mmbodyparse.fileio.encoders.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", raise_connection_error)


def test_failed_download_names_url_and_local_path(tmp_path):
    with pytest.raises(InputError, match=f"https://huggingface.co/timm/{NAME}/.*{tmp_path}"):
        find_encoder_file(NAME)


def test_lookup_prefers_local_file_and_agrees_with_hub_cache(tmp_path):
    repository = tmp_path / f"models--timm--{NAME}"
    for path in ("refs/main", "snapshots/abc/model.safetensors", "snapshots/old/model.safetensors"):
        (repository / path).parent.mkdir(parents=True)
        (repository / path).write_text("abc")
    expected = try_to_load_from_cache(f"timm/{NAME}", "model.safetensors", tmp_path)
    assert str(find_encoder_file(NAME)) == str(find_encoder_file("resnet18")) == expected
    (tmp_path / f"{NAME}.safetensors").touch()
    assert find_encoder_file(NAME) == tmp_path / f"{NAME}.safetensors"

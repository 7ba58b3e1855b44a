"""By hub id, the command gets all that it would find in a folder."""

import shutil
from pathlib import Path

import onnx
import pytest
from tokenizers import Tokenizer, decoders, models

TESTS = Path(__file__).parents[2]
COMMIT = "0123456789abcdef0123456789abcdef01234567"


@pytest.fixture
def from_hub(mpkc, tmp_path):
    """A copy of the command, since the one in the build prefers the real client."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/hf").symlink_to(TESTS / "tools/hub/fake-hf")
    variables = {
        "PATH": str(tmp_path / "bin"),
        "FAKE_HUB": str(tmp_path),
        "HF_HUB_CACHE": str(tmp_path / "cache"),
        "HF_HUB_OFFLINE": "0",
    }
    return type(mpkc)(shutil.copy(mpkc.program, tmp_path / "bin"), mpkc.environment | variables)


def test_an_onnx_file_comes_with_its_data_and_its_tokenizer(from_hub, tmp_path):
    folder = tmp_path / "remote/cpu/float"
    folder.mkdir(parents=True)
    model = onnx.load(TESTS / "data/onnx/llama3-eager-legacy14/model.onnx")
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False)
    tokenizer = Tokenizer(models.BPE({"a": 0, "b": 1}, []))
    tokenizer.decoder = decoders.Fuse()
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"pad_token": "<pad>"}')
    wanted = {path.name for path in folder.iterdir()}
    assert len(wanted) > 5
    (folder / "other.onnx").touch()

    run = ["run", "acme/tiny", "--file", "cpu/float/m.onnx", "--score", "--prompt", "ab<pad>"]
    assert from_hub.json(*run, "--workers", 2, "--max-rows", 8)["tokens"] == [0, 1, 2]
    cached = tmp_path / "cache/models--acme--tiny/snapshots" / COMMIT / "cpu/float"
    assert {path.name for path in cached.iterdir()} == wanted

    lost = min(name for name in wanted if "weight" in name)
    (cached / lost).unlink()
    assert f"lacks cpu/float/{lost}" in from_hub.refusal(*run, HF_HUB_OFFLINE="1")


def test_ids_need_no_tokenizer_in_an_offline_cache(mpkc, artifact, llama, expected, tmp_path):
    shutil.copytree(llama, tmp_path / "models--acme--tiny/snapshots" / COMMIT)
    run = ["run", artifact, "--weights", "acme/tiny", "--revision", COMMIT, "-n", 2]
    offline = {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    assert mpkc.json(*run, "--ids", expected["ids"], **offline)["tokens"] == expected["tokens"][:2]
    assert "lacks tokenizer.json" in mpkc.refusal(*run, "--prompt", "a", **offline)

"""A hub id gives the model that transformers would load, or a refusal."""

import json
import os
import shutil
import subprocess

import mpkc
import pytest
from mock_hub import COMMIT
from tiny import BUILD, LLAMA, PROMPT, TOKENS


@pytest.fixture
def repository(hub, tmp_path):
    name = f"tests/{tmp_path.name.strip('_')}"
    hub.repositories[name] = shutil.copytree(LLAMA, tmp_path / "repository")
    return name, tmp_path / "repository"


def name_weights(folder, name):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"transformers_weights": name}))


def test_the_weights_that_the_config_names_are_fetched(hub, module, repository):
    name, folder = repository
    (folder / "tuned").mkdir()
    (folder / "model.safetensors").rename(folder / "tuned/weights.safetensors")
    (folder / "model.safetensors").write_text("another model's")
    name_weights(folder, "tuned/weights.safetensors")
    with mpkc.Engine(mpkc.Model(module, name, device="virtual")) as engine:
        assert list(engine.submit(PROMPT, 2)) == TOKENS[:2]
    assert "model.safetensors" not in hub.downloads(name)


@pytest.mark.parametrize("weights", ["absent.safetensors", "../a.safetensors", "a.bin"])
def test_no_other_weights_stand_in(module, repository, weights):
    name, folder = repository
    name_weights(folder, weights)
    with pytest.raises(mpkc.BadInput, match=weights):
        mpkc.Model(module, name, device="virtual")


@pytest.mark.parametrize("is_alone", [False, True])
def test_an_adapter_is_refused_before_any_weights_come(hub, module, repository, is_alone):
    name, folder = repository
    (folder / "adapter_config.json").write_text("{}")
    if is_alone:
        (folder / "config.json").unlink()
    with pytest.raises(mpkc.BadInput, match="has an adapter"):
        mpkc.Model(module, name, device="virtual")
    assert "model.safetensors" not in hub.downloads(name)


def test_a_model_needs_no_tokenizer(hub, module, repository):
    name, folder = repository
    (folder / "tokenizer.json").write_text("{}")
    mpkc.Model(module, name, device="virtual")
    assert "tokenizer.json" not in hub.downloads(name)


def test_a_mirror_need_not_explain_what_it_lacks(hub, module, repository, monkeypatch):
    monkeypatch.setattr(hub, "explains_errors", False)
    with mpkc.Engine(mpkc.Model(module, repository[0], device="virtual")) as engine:
        assert list(engine.submit(PROMPT, 2)) == TOKENS[:2]


def test_the_command_and_the_real_client(hub, module, repository, tmp_path):
    name, folder = repository
    (folder / "generation_config.json").unlink(missing_ok=True)
    module.save(tmp_path / "tiny.mpk")
    cached = tmp_path / "cache" / f"models--{name.replace('/', '--')}"

    def run(**variables):
        arguments = ["--weights", name, "--ids", ",".join(map(str, PROMPT)), "-n", "2", "--json"]
        return subprocess.run(
            [BUILD / "bin/mpkc", "run", tmp_path / "tiny.mpk", *arguments, "--device", "virtual"],
            env=os.environ | {"HF_HUB_CACHE": str(cached.parent)} | variables,
            capture_output=True,
            text=True,
            check=False,
        )

    first = run()
    assert first.returncode == 0, first.stderr
    assert json.loads(first.stdout)["tokens"] == TOKENS[:2]
    assert "Error" not in first.stderr
    hub.requests.clear()
    assert run().returncode == 0
    assert not hub.requests

    # After `hf download ID`, only the client's own list says which files do not exist.
    shutil.rmtree(cached / ".no_exist")
    assert run(HF_HUB_OFFLINE="1").returncode == 0
    shutil.rmtree(cached / ".no_exist")
    shutil.rmtree(cached / "trees")
    assert "lacks generation_config.json" in run(HF_HUB_OFFLINE="1").stderr

    # A file that is on its list must not be passed over.
    (folder / "generation_config.json").write_text("{}")
    (folder / "adapter_config.json").write_text("{}")
    assert "has an adapter" in run().stderr
    for file in ("adapter_config.json", "generation_config.json"):
        (cached / "snapshots" / COMMIT / file).unlink()
        assert f"lacks {file}" in run(HF_HUB_OFFLINE="1").stderr

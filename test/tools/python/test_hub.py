"""A hub id gives the model that transformers would load, or a refusal."""

import json
import shutil

import mpkc
import pytest
from tiny import LLAMA, PROMPT, TOKENS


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

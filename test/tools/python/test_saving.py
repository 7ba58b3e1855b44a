"""`Module.save` replaces nothing that a model is made of."""

import shutil

import mpkc
import pytest
from tiny import LLAMA


def test_a_module_spares_what_was_read_and_what_lies_beside_it(module, tmp_path):
    folder = shutil.copytree(LLAMA, tmp_path / "llama")
    shapes = shutil.copy(LLAMA / "config.json", tmp_path / "shapes.json")
    mpkc.check(shapes)
    mpkc.check(folder / "config.json")
    (tmp_path / "link").hardlink_to(folder / "model.safetensors")
    for path in [shapes, folder / "model.safetensors", tmp_path / "link"]:
        before = path.read_bytes()
        with pytest.raises(mpkc.BadInput, match="would destroy"):
            module.save(path)
        assert path.read_bytes() == before


def test_an_artifact_may_replace_the_one_that_it_came_from(module, tmp_path):
    path = tmp_path / "model.mpk"
    module.save(path)
    before = path.read_bytes()
    mpkc.compile(path).save(path)
    assert path.read_bytes() == before

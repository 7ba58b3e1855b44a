"""No output replaces an input, a part of the model or another output, under any name."""

import json
import os
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_graphs import declare, make_model

X = np.ones((2, 64), np.float32)
TOKENIZER = {"model": {"vocab": {"a": 0}, "merges": []}, "decoder": {"type": "Fuse"}}
GENERATE = "run llama --ids 1 -n 1"
ON_TENSORS = "run net/m.onnx --input x=x.npy --output-dir"


@pytest.fixture
def folder(llama, tmp_path):
    shutil.copytree(llama, tmp_path / "llama")
    for path in [tmp_path / "llama/tokenizer.json", tmp_path / "words.json"]:
        path.write_text(json.dumps(TOKENIZER))
    (tmp_path / "llama/tokenizer_config.json").write_text("{}")
    # As in the hub's cache, the weights are a link to a file whose name says nothing.
    (tmp_path / "llama/model.safetensors").rename(tmp_path / "blob")
    (tmp_path / "llama/model.safetensors").symlink_to("../blob")

    nodes = [helper.make_node("Add", ["x", "w"], ["y"]), helper.make_node("Neg", ["x"], ["z"])]
    ports = [declare("x", X)], [declare("y", X), declare("z", X)]
    model = make_model(nodes, *ports, [numpy_helper.from_array(X, "w")])
    (tmp_path / "net").mkdir()
    external = {"save_as_external_data": True, "location": "values", "size_threshold": 0}
    onnx.save(model, tmp_path / "net/m.onnx", **external)
    np.save(tmp_path / "x.npy", X)
    (tmp_path / "requests").write_text('{"ids": [1]}')
    target = {"arch": "sm_90", "sm_count": 2, "max_dynamic_smem_per_block_bytes": 232448}
    target |= {"memory_bytes": 2**30}
    (tmp_path / "card.json").write_text(json.dumps(target))
    return tmp_path


@pytest.fixture
def refusal(mpkc, folder):
    """Without NVRTC, a refusal that came after code generation would be another failure."""

    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    def refusal(command):
        before = contents()
        message = mpkc.refusal(*command.split(), cwd=folder, MPKC_NVRTC="/nowhere")
        assert contents() == before
        return message

    return refusal


@pytest.mark.parametrize("link", [None, os.symlink, os.link], ids=["itself", "symbolic", "hard"])
@pytest.mark.parametrize(
    ("command", "victim"),
    [
        ("compile net/m.onnx -o", "net/values"),
        ("compile net/m.onnx --emit graph-json -o", "net/m.onnx"),
        ("compile net/m.onnx --constant x=x.npy -o", "x.npy"),
        ("compile llama/config.json -o", "blob"),
        ("compile llama -o", "llama/tokenizer_config.json"),
        ("compile llama --target card.json -o", "card.json"),
        ("inspect net/m.onnx --html", "net/values"),
        ("bench llama --trace", "blob"),
        ("tune llama -o", "blob"),
        ("doctor --target card.json --probe", "card.json"),
        (f"{GENERATE} --logits", "llama/tokenizer.json"),
        (f"{GENERATE} --tokenizer words.json --trace", "words.json"),
        ("run llama --requests requests --trace", "requests"),
        (f"{ON_TENSORS} out --trace", "x.npy"),
    ],
)
def test_an_input_is_spared(refusal, folder, command, victim, link):
    if link:
        link(folder / victim, folder / "alias")
    assert "would destroy" in refusal(f"{command} {'alias' if link else victim}")


@pytest.mark.parametrize("victim", ["x.npy", "net/values"])
def test_an_output_folder_spares_the_inputs(refusal, folder, victim):
    (folder / "z.npy").symlink_to(victim)
    for name in [".", "new/.."]:
        assert "would destroy" in refusal(f"{ON_TENSORS} {name}")


def test_two_outputs_do_not_share_a_file(refusal, folder):
    assert "its own file" in refusal(f"{ON_TENSORS} . --trace y.npy")
    assert "its own file" in refusal(f"{ON_TENSORS} out --trace out")
    (folder / "y.npy").touch()
    (folder / "z.npy").symlink_to("y.npy")
    assert "its own file" in refusal(f"{ON_TENSORS} .")
    assert "its own file" in refusal(f"{GENERATE} --logits y.npy --trace z.npy")


@pytest.mark.parametrize(("stream", "mode"), [("stdin", "r"), ("stdout", "a")])
def test_a_redirected_stream_is_spared(mpkc, folder, stream, mode):
    source = "-" if stream == "stdin" else "other"
    shutil.copy(folder / "requests", folder / "other")
    command = [mpkc.program, "run", "llama", "--requests", source, "--logits", "requests"]
    with (folder / "requests").open(mode) as file:
        result = subprocess.run(command, cwd=folder, env=mpkc.environment, **{stream: file})
    assert result.returncode == 2
    assert (folder / "requests").read_text() == '{"ids": [1]}'


@pytest.mark.parametrize("name", ["llama/model.safetensors.json", "net/m.onnx.json", "llama/k.bin"])
def test_an_earlier_output_beside_the_model_is_replaced(mpkc, folder, name):
    (folder / name).write_text("old")
    model = "llama" if name.startswith("llama") else "net/m.onnx"
    mpkc("compile", model, "--emit", "graph-json", "-o", name, cwd=folder)
    assert "nodes" in json.loads((folder / name).read_text())

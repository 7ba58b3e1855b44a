"""A network's matrices are read where they lie, whichever way the linear task wants them."""

import json

import mpkc
import pytest
import torch

WIDTH = 128


def off_alignment(matrix):
    return torch.empty(matrix.numel() + 1, dtype=matrix.dtype)[1:].view_as(matrix).copy_(matrix)


@pytest.mark.parametrize(("dtype", "ring_kib"), [("bf16", 96), ("f32", 0)])
def test_any_layout_gives_the_same_bits_and_sees_updates(dtype, ring_kib, tmp_path):
    graph = {
        "format": "mpk.graph",
        "version": 2,
        "inputs": [{"name": "x", "dtype": dtype, "shape": [2, WIDTH]}],
        "weights": [{"name": name, "dtype": dtype, "shape": [WIDTH, WIDTH]} for name in "ab"],
        "nodes": [
            {"name": "y", "op": "Gemm", "inputs": ["x", "a"], "attributes": {"transB": 1}},
            {"name": "z", "op": "MatMul", "inputs": ["x", "b"]},
        ],
        "outputs": ["y", "z"],
    }
    tuning = tmp_path / "tuning.json"
    choices = {"format": "mpk.tuning", "version": 1, "choices": {"ring_kib": ring_kib}}
    tuning.write_text(json.dumps(choices))
    module = mpkc.compile(graph, device="virtual", workers=2, tuning=tuning)
    assert [spec.name for spec in module.weights] == ["a", "b"]
    held = {"bf16": torch.bfloat16, "f32": torch.float32}[dtype]
    seeded = torch.Generator().manual_seed(0)
    x, a = (torch.randn(rows, WIDTH, generator=seeded).to(held) for rows in (2, WIDTH))

    def run(model):
        outputs = {name: torch.zeros(2, WIDTH, dtype=held) for name in "yz"}
        model.run({"x": x}, outputs)
        model.synchronize()
        return outputs["y"], outputs["z"]

    aligned, transposed = run(mpkc.Model(module, {"a": a, "b": a.T.contiguous()}))
    torch.testing.assert_close(aligned, (x.double() @ a.double().T).to(held))
    assert torch.equal(transposed, aligned)

    weights = {"a": off_alignment(a), "b": off_alignment(a.T)}
    model = mpkc.Model(module, weights)
    weights["b"].mul_(2)
    assert all(map(torch.equal, run(model), (aligned, 2 * aligned)))

from pathlib import Path

import mpkc
import numpy as np
import onnxruntime
import pytest
import torch

K_MEANS = Path(__file__).parents[3] / "models/k-means.json"


def run(module, weights, inputs):
    model = mpkc.Model(module, weights, device="virtual")
    outputs = {spec.name: np.empty(spec.shape, spec.dtype) for spec in module.outputs}
    model.run(inputs, outputs)
    model.synchronize()
    return outputs


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_export_matches_onnxruntime(tmp_path):
    torch.manual_seed(0)
    layers = torch.nn.Sequential(torch.nn.Conv1d(3, 20, 3), torch.nn.GELU(), torch.nn.Softmax(1))
    path, x = tmp_path / "model.onnx", torch.randn(2, 3, 40)
    axes = {"x": {0: "batch"}}
    torch.onnx.export(layers, (x,), path, input_names=["x"], dynamic_axes=axes, dynamo=False)
    module = mpkc.compile(path, shapes={"batch": 2}, workers=2, precise=True)
    [found] = run(module, path, {"x": x}).values()
    [expected] = onnxruntime.InferenceSession(path).run(None, {"x": x.numpy()})
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_a_constant_gives_its_dimensions():
    centres, points = np.float32([[0], [10]]), np.float32([[1], [8], [3]])
    module = mpkc.compile(K_MEANS, shapes={"n": 3}, constants={"centres": centres}, workers=2)
    outputs = run(module, {}, {"points": points})
    assert outputs["labels"].tolist() == [0, 1, 0]
    assert outputs["new_centres"].tolist() == [[2], [8]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"form": "graph"}, "expected decoder or network"),
        ({"form": "decoder"}, "not recognised as a decoder"),
        ({"shapes": {"n": -1}}, "shapes"),
        ({"shapes": {"n": 1, "d": 1}}, "nothing fixes k"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(mpkc.BadInput, match=message):
        mpkc.check(K_MEANS, **options)

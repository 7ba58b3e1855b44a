"""Which drivers and NVRTCs go together, and what mpkc says of a kernel that may disappoint."""

import json

import numpy as np
import pytest
from onnx_support import ROOT

NVRTC_12 = ROOT / ".deps/libraries/nvidia/cuda_nvrtc"
STORED = ROOT / "test/data/stored"
DRIVER_525 = {"MPK_FAKE_GPUS": "arch=90", "MPK_FAKE_CUDA_VERSION": "12000"}
DRIVER_580 = DRIVER_525 | {"MPK_FAKE_CUDA_VERSION": "13000"}
# Both NVRTCs can then be found.
SEARCH = {"MPKC_NVRTC": "", "CUDA_HOME": str(NVRTC_12)}


@pytest.fixture
def run(tmp_path):
    np.save(tmp_path / "x.npy", np.full((70, 8), 3, np.float32))
    np.save(tmp_path / "y.npy", np.full((8, 40), 5, np.float32))
    inputs = ["--input", f"x={tmp_path}/x.npy", "--input", f"y={tmp_path}/y.npy"]
    return ["run", STORED / "network-1.mpk", *inputs, "--output-dir", tmp_path, "--device", "cuda"]


def test_a_driver_for_cuda_12_runs_what_nvrtc_12_makes(mpkc, run, tmp_path):
    # The second run finds the kernel in the cache.
    for _ in range(2):
        said = mpkc(*run, **DRIVER_525, **SEARCH).stderr
        assert "warning: the kernel is from NVRTC 12.2" in said
        assert (np.load(tmp_path / "z.npy") == 120).all()


def test_nvrtc_13_needs_a_driver_for_cuda_13(mpkc, run):
    said = mpkc(*run, status=1, **DRIVER_525).stderr
    assert all(part in said for part in ("for CUDA 12.0", "driver 580", "with NVRTC 12"))
    assert "warning" not in mpkc(*run, **DRIVER_580).stderr


@pytest.mark.full
def test_the_self_test_passes_with_the_oldest_nvrtc_and_driver(mpkc):
    driver = DRIVER_525 | {"MPK_FAKE_GPUS": "arch=90,sms=4"}
    lines = mpkc.lines("doctor", "--device", "cuda", **driver, **SEARCH)
    findings = {line["topic"]: line["message"] for line in lines}
    assert findings["nvrtc"].startswith("12.2")
    assert findings["nvrtc"].endswith("not tested with")


def test_a_kernel_that_spills_is_warned_of(assembling_mpkc, tmp_path):
    hoard = """__device__ void hoard(const mpk_task *t) {
      float held[160];
      _Pragma("unroll") for (int i = 0; i < 160; ++i) held[i] = t->inputs[0][i];
      mpk_sync();
      _Pragma("unroll") for (int i = 0; i < 160; ++i) t->output[i] = held[i];
    }"""
    graph = {
        "format": "mpk.graph",
        "version": 1,
        "context_length": 8,
        "weights": [{"name": "table", "dtype": "f32", "shape": [160, 160]}],
        "functions": [{"name": "hoard", "language": "cuda", "inputs": ["all"], "source": [hoard]}],
        "nodes": [
            {"name": "ids", "op": "tokens"},
            {"name": "x", "op": "embedding", "tokens": "ids", "table": "table"},
            {"name": "y", "op": "custom", "function": "hoard", "inputs": ["x"]},
        ],
        "outputs": {"logits": "y"},
    }
    source, artifact = tmp_path / "graph.json", tmp_path / "graph.mpk"
    source.write_text(json.dumps(graph))
    said = assembling_mpkc("compile", source, "--workers", 1, "-o", artifact).stderr
    spilled = assembling_mpkc.json("inspect", artifact)["spill_bytes"]
    assert f"warning: the kernel spills {spilled} bytes" in said

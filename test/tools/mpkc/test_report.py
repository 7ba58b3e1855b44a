"""Rehearsals of the GPU owner's one command, with a tiny model."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

STRATEGIES = ["default", "direct", "ring"]
WORKLOADS = ["--models", "tiny:40", "--further", "tiny:20:3"]


def report(bundle, folder, *arguments, status=0, python=sys.executable, **variables):
    result = subprocess.run(
        [python, "-B", bundle / "report", *map(str, arguments)],
        cwd=folder,
        env=variables,
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    assert result.returncode == status, result.stderr
    if status == 2:
        return result.stderr
    assert (folder / "results/report.md").read_text(encoding="utf-8") == result.stdout
    content = json.loads((folder / "results/report.json").read_text())
    assert content["finished"]
    return content["parts"], result.stdout


@pytest.fixture(scope="module")
def bundle(bundled_mpkc):
    return bundled_mpkc.program.parents[1]


@pytest.fixture(scope="module")
def with_nvrtc(mpkc):
    """The bundle brings no NVRTC, and the build's may be in no place where it would look."""
    (found,) = (line["message"] for line in mpkc.lines("doctor") if line["topic"] == "nvrtc")
    return mpkc.environment | {"MPKC_NVRTC": re.search(r"\((.+)\)$", found)[1]}


@pytest.fixture
def small_target(tmp_path):
    target = {"name": "small", "arch": "sm_90", "sm_count": 4}
    target["max_dynamic_smem_per_block_bytes"] = 232448
    (tmp_path / "small.json").write_text(json.dumps(target))
    return tmp_path / "small.json"


def test_every_part_on_the_virtual_gpu(bundle, mpkc, with_nvrtc, small_target, tmp_path):
    options = ["--device", "virtual", "--target", small_target, *WORKLOADS]
    parts, text = report(bundle, tmp_path, *options, **with_nvrtc)
    order = ["self-test", "virtual", "probes", "models", "further", "pytorch", "timing-model"]
    assert list(parts) == order
    assert text.count("\n## ") == len(order)
    assert [row["strategy"] for row in parts["models"]] == STRATEGIES
    assert [row["batch"] for row in parts["further"]] == [3] * len(STRATEGIES)
    for row in parts["models"] + parts["further"]:
        assert row["timing"] == "modelled"
        assert 0 < row["floor_us"] < min(row["step_us"], row["baseline_step_us"])
    assert parts["timing-model"][0]["step_us"] == parts["models"][0]["step_us"]
    assert "measured" not in text
    probed = mpkc.json(
        "inspect",
        bundle / "share/mpkc/shapes/tiny.json",
        "--target",
        tmp_path / "results/target.json",
    )
    assert probed["workers"] == 4


def test_a_card_without_nvrtc_runs_the_prebuilt_kernels(bundle, bundled_mpkc, tmp_path):
    environment = bundled_mpkc.environment | {"MPK_FAKE_GPUS": "arch=90"}
    options = ["--parts", "virtual", "probes", "models", *WORKLOADS]
    parts, _ = report(bundle, tmp_path, *options, **environment)
    assert [(row["same_tokens"], row["error"]) for row in parts["virtual"]] == [(True, 0)] * 5
    assert "NVRTC" in parts["probes"][0]["skipped"]
    assert [(row["strategy"], row["timing"], row["workers"]) for row in parts["models"]] == [
        (strategy, "measured", 132) for strategy in STRATEGIES
    ]


def test_a_problem_is_recorded_and_the_rest_goes_on(bundle, bundled_mpkc, tmp_path):
    options = ["--device", "virtual", "--parts", "models", "pytorch", "--models", "tiny:9999"]
    parts, text = report(bundle, tmp_path, *options, status=1, **bundled_mpkc.environment)
    assert all("--context is 9999" in row["problem"] for row in parts["models"])
    assert "--context is 9999" in text
    assert "pytorch" in parts


def test_it_stops_when_time_is_up(bundle, with_nvrtc, tmp_path):
    options = ["--device", "virtual", "--parts", "models", "--seconds", 1]
    parts, _ = report(bundle, tmp_path, *options, status=1, **with_nvrtc)
    assert len(parts["models"]) == 3 * len(STRATEGIES)
    assert all("time" in row["problem"] for row in parts["models"])


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--models", "tiny"], "MODEL:CONTEXT"),
        (["--models", "absent:8"], "absent.json does not exist"),
        (["--models", "tiny:8:2"], "--further"),
        (["--device", "auto"], "cuda:N or virtual"),
    ],
)
def test_wrong_calls(bundle, tmp_path, arguments, message):
    assert message in report(bundle, tmp_path, *arguments, status=2)
    assert not list(tmp_path.iterdir())


@pytest.mark.full
def test_the_comparison_with_pytorch(bundle, with_nvrtc, small_target, tmp_path):
    python = os.environ.get("MPK_REFERENCE_PYTHON")
    if not python or not shutil.which("g++"):
        pytest.skip("it needs MPK_REFERENCE_PYTHON, and g++ for torch.compile")
    options = ["--device", "virtual", "--target", small_target, "--parts", "pytorch", *WORKLOADS]
    parts, _ = report(bundle, tmp_path, *options, python=python, **with_nvrtc)
    logits, time = parts["pytorch"]
    assert 0 < logits["mpkc_against_float32"] <= logits["bfloat16_against_float32"] < 0.05
    assert time["without_graph_step_us"] > 0
    assert time["compiled_against_eager"] < 0.05

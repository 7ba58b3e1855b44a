"""Rehearsals of the GPU owner's one command, with a tiny model."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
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


def measurements_in(folder):
    text = (folder / "results/measurements.json").read_text()
    assert '"/' not in text
    assert " /" not in text
    content = json.loads(text)
    assert (content["format"], content["version"]) == ("mpk.measurements", 1)
    steps = {step["name"]: step for step in content["steps"]}
    assert len(steps) == len(content["steps"])
    assert all(re.fullmatch(r"[\w.-]+", name) for name in steps)
    return content, steps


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


def time_again(mpkc, bundle, step, target):
    """From nothing but what the measurements say of the step."""
    config, tuning = target.with_name("config.json"), target.with_name("tuning.json")
    shape = json.loads((bundle / f"share/mpkc/shapes/{step['model']}.json").read_text())
    config.write_text(json.dumps(shape | step["changes"]))
    tuning.write_text(
        json.dumps({"format": "mpk.tuning", "version": 1, "choices": step["choices"]})
    )
    options = [*step["options"], "--tuning", tuning, "--target", target, "--device", "virtual"]
    workload = ["--batch", step["batch"], "--context", step["context"]]
    return mpkc.json("bench", config, *options, *workload)["step_us"]


def test_every_part_on_the_virtual_gpu(bundle, mpkc, with_nvrtc, small_target, tmp_path):
    options = ["--device", "virtual", "--target", small_target, *WORKLOADS]
    options += ["--features", "int4", "--small"]
    parts, text = report(bundle, tmp_path, *options, **with_nvrtc)
    order = ["self-test", "models", "probes", "features", "virtual", "further", "pytorch"]
    order.append("timing-model")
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

    content, steps = measurements_in(tmp_path)
    assert (content["timing"], content["gpu"]) == ("modelled", "virtual small")
    assert content["target"] is None
    assert content["probes"] == json.loads((tmp_path / "results/target.json").read_text())
    assert list(steps) == [
        *(f"tiny.{strategy}" for strategy in STRATEGIES),
        "qwen3-8b.int4",
        *(f"tiny.{strategy}.batch3.context20" for strategy in STRATEGIES),
    ]
    for name in ("tiny.direct", "qwen3-8b.int4"):
        assert time_again(mpkc, bundle, steps[name], small_target) == steps[name]["step_us"]


def test_a_card_without_nvrtc_runs_the_prebuilt_kernels(bundle, bundled_mpkc, tmp_path):
    environment = bundled_mpkc.environment | {"MPK_FAKE_GPUS": "memory_clock=2619,bus=5120"}
    options = ["--parts", "virtual", "probes", "models", "features", *WORKLOADS]
    options += ["--features", "experts", "two-gpus"]
    parts, _ = report(bundle, tmp_path, *options, **environment)
    assert [(row["same_tokens"], row["error"]) for row in parts["virtual"]] == [(True, 0)] * 5
    assert "NVRTC" in parts["probes"][0]["skipped"]
    assert [(row["strategy"], row["timing"], row["workers"]) for row in parts["models"]] == [
        (strategy, "measured", 132) for strategy in STRATEGIES
    ]
    experts, two_gpus = parts["features"]
    assert "NVRTC" in experts["skipped"]
    assert "only one GPU" in two_gpus["skipped"]

    content, steps = measurements_in(tmp_path)
    git = ["git", "-C", ROOT, "cat-file", "-t", content["commit"]]
    assert subprocess.check_output(git, text=True) == "commit\n"
    assert content["dirty"] in (True, False)
    assert (content["timing"], content["gpu"]) == ("measured", "Fake GPU 0")
    assert (content["target"], content["probes"]) == ("h100", None)
    assert "CUDA 13" in content["driver"]
    assert content["self_test_passed"]
    assert [step["choices"] for step in steps.values()] == [{}, {"ring_kib": 0}, {"ring_kib": 144}]


def test_a_failed_self_test_is_reported_unasked(bundle, bundled_mpkc, tmp_path):
    copy = shutil.copytree(bundle, tmp_path / "copy")
    options = ["--parts", "features", "--features", "two-gpus"]
    environment = bundled_mpkc.environment | {"MPK_FAKE_GPUS": "memory_clock=2619,bus=5120"}
    cases = list(copy.glob("share/mpkc/selftest/*/*"))
    for weights in (case / "model.safetensors" for case in cases):
        weights.write_bytes(weights.read_bytes()[:-20000] + bytes(20000))
    parts, _ = report(copy, tmp_path, *options, status=1, **environment)
    assert any("problem" in row for row in parts["self-test"])
    assert measurements_in(tmp_path)[0]["self_test_passed"] is False

    for artifact in copy.glob("share/mpkc/selftest/*/*/*.mpk"):
        artifact.unlink()
    parts, _ = report(copy, tmp_path, *options, **environment)
    assert "self-test" not in parts
    assert measurements_in(tmp_path)[0]["self_test_passed"] is None


def test_wrong_results_are_found_and_their_times_left_out(
    bundle, with_nvrtc, small_target, tmp_path
):
    copy = shutil.copytree(bundle, tmp_path / "copy")
    weights = copy / "report/data/test/data/checkpoints/qwen3-moe-stacked/model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-20000] + bytes(20000))
    options = ["--device", "virtual", "--target", small_target, "--parts", "features", "--small"]
    options += ["--features", "experts", "experts-batch"]
    parts, _ = report(copy, tmp_path, *options, status=1, **with_nvrtc)
    assert [row["problem"] for row in parts["features"]] == [
        "the results are too far apart",
        "the tokens are not the reference's",
    ]
    assert all(row["step_us"] > 0 for row in parts["features"])
    assert measurements_in(tmp_path)[1] == {}


@pytest.mark.full
def test_every_feature(bundle, with_nvrtc, small_target, tmp_path):
    options = ["--device", "virtual", "--target", small_target, "--parts", "features", "--small"]
    parts, _ = report(bundle, tmp_path, *options, "--seconds", 3000, **with_nvrtc)
    rows = {row["feature"]: row for row in parts["features"]}
    assert all(row["against"] and row["step_us"] > 0 for row in rows.values())
    assert rows["two-gpus"]["tensor_parallel"] == 2
    assert rows["sampling"]["step_us"] > rows["long-context"]["step_us"]
    assert rows["prompt"]["prefill_us"] > rows["prompt"]["step_us"]
    content, steps = measurements_in(tmp_path)
    assert len(steps) + len(content["networks"]) == len(rows)


@pytest.mark.full
@pytest.mark.parametrize(
    "gpus, device", [("sms=2;sms=2", "cuda:0,1"), ("sms=2;sms=2,peers=1", None)]
)
def test_two_gpus_are_tried_if_they_can_work_together(bundle, with_nvrtc, tmp_path, gpus, device):
    options = ["--parts", "features", "--features", "two-gpus", "--small"]
    parts, _ = report(bundle, tmp_path, *options, **with_nvrtc | {"MPK_FAKE_GPUS": gpus})
    (row,) = parts["features"]
    assert row.get("device") == device
    assert ("skipped" in row) == (device is None)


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

"""`tools/benchmark.py table`, on tiny models and a tiny target."""

import argparse
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[3] / "tools"
sys.path.append(str(TOOLS))

from benchmarks import cases, jobs, shapes, table  # noqa: E402
from benchmarks.features import FEATURES, Feature  # noqa: E402
from benchmarks.machine import Machine  # noqa: E402

TINY_DECODER = {"hidden": 128, "heads": 4, "kv_heads": 4, "head": 32, "mlp": 256}
TINY = {
    "dense": TINY_DECODER,
    "experts": TINY_DECODER | {"mlp": 128, "experts": 8, "top": 2},
    "mlp": {"rows": 2, "hidden": 256},
    "encoder": {"rows": 8, "hidden": 128},
}
TARGET = {
    "name": "tiny",
    "arch": "sm_90",
    "sm_count": 4,
    "max_dynamic_smem_per_block_bytes": 101376,
    "dram_bandwidth_achievable_gb_per_s": 100,
    "l2_bytes": 1 << 17,
}


@pytest.fixture
def take(build_dir, tmp_path, monkeypatch, capsys):
    """Takes a table where there is no card, and returns its rows by feature and interface."""
    for name, sizes in TINY.items():
        monkeypatch.setitem(shapes.FAMILIES, name, replace(shapes.FAMILIES[name], small=sizes))
    monkeypatch.setattr(shapes, "VOCABULARY", 256)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(build_dir / "test/vgpu"))
    monkeypatch.setenv("MPK_FAKE_GPUS", "")
    monkeypatch.setenv("MPKC_NVRTC", str(build_dir / "test/nvrtc/libnvrtc-ptx.so"))
    target, saved = tmp_path / "tiny.json", tmp_path / "table.json"
    target.write_text(json.dumps(TARGET))
    monkeypatch.setattr(table, "TARGETS", [str(target)])

    def run(features, *options, status=0):
        for name, feature in features.items():
            monkeypatch.setitem(FEATURES, name, feature)
        parser = argparse.ArgumentParser()
        table.add_arguments(parser)
        words = [f"--features={','.join(features)}", "--shapes=small", f"--json={saved}", *options]
        given = argparse.Namespace(mpkc=build_dir / "bin/mpkc")
        found = table.run(parser.parse_args([*words, "--jobs=1"], given))
        text = capsys.readouterr().out
        assert found == status, text
        rows = json.loads(saved.read_text())["rows"]
        return {(row["feature"], row["interface"]): row for row in rows}, text

    return run


def assert_alike(rows, feature, interfaces, within):
    """They run the same kernel on the same work, so a wrong clock or a wrong step would show."""
    command = rows[feature, "command"]
    assert 1 < command["distance"] == command["time_us"] / command["floor_us"]
    for interface in interfaces:
        row = rows[feature, interface]
        assert row["time_us"] == pytest.approx(command["time_us"], rel=within), interface
        assert (row["timing"], row["floor_us"]) == ("modelled", command["floor_us"])


def test_every_interface_times_the_same_step(take):
    rows, text = take({"dense": FEATURES["dense"], "mlp": FEATURES["mlp"]})
    assert_alike(rows, "dense", ["c", "python", "engine"], within=0.25)
    assert_alike(rows, "mlp", ["c", "python"], within=0.1)
    for feature in ("dense", "mlp"):
        times = [rows[feature, interface]["time_us"] for interface in ("c", "python")]
        assert times[0] == pytest.approx(times[1], rel=0.02)

    # The floor is that of reading everything from DRAM, although L2 could hold some of it.
    sizes = rows["mlp", "c"]["sizes"]
    weight_bytes = 2 * sizes["layers"] * sizes["hidden"] ** 2
    assert rows["mlp", "c"]["floor_us"] == pytest.approx(weight_bytes / 100e3, rel=0.02)

    calls = {interface: set(rows["dense", interface]["host_us"]) for interface in cases.INTERFACES}
    assert calls == {
        "command": {"mpkc bench"},
        "c": {"mpk_model_create", "mpk_model_step"},
        "python": {"Model", "Model.step"},
        "engine": {"mpk_model_create", "mpk_engine_submit", "mpk_engine_poll"},
    }
    timed, skipped = text.split("\n\n")[:2]
    distances = [float(line.split()[0]) for line in timed.splitlines()[1:]]
    assert distances == sorted(distances, reverse=True)
    assert timed.count("(modelled)") == len(distances) == 7
    assert rows["dense", "c"]["model_error"] in text.split("\n\n")[2]
    borrowed = rows["dense", "c"]["borrowed_figures"]
    assert "boost_clock_mhz" in borrowed and "l2_bytes" not in borrowed
    assert f"borrows from h100: {', '.join(borrowed)}." in text
    assert "through engine: a network has no engine level" in skipped


def test_the_clients_take_the_whole_workload(take):
    features = {
        "prompt": Feature(context=150, is_prompt=True),
        "batch": Feature(batch=12, context=20, sampling=FEATURES["sampling"].sampling),
    }
    rows, _ = take(features)
    for feature in features:
        assert_alike(rows, feature, ["c", "python", "engine"], within=0.25)


@pytest.mark.full
@pytest.mark.parametrize("name", ["experts", "f16", "f32", "int4", "2-gpus", "encoder"])
def test_a_feature_with_a_kernel_of_its_own(take, name):
    rows, _ = take({name: FEATURES[name]})
    interfaces = ["c", "python"] if name == "encoder" else ["c", "python", "engine"]
    assert_alike(rows, name, interfaces, within=0.3)


def test_a_card_is_measured(take, monkeypatch):
    monkeypatch.setenv("MPK_FAKE_GPUS", "sms=4,shared=101376,l2=131072")
    monkeypatch.setattr(jobs, "SAMPLES", 2)
    monkeypatch.setattr(jobs, "MOST_QUEUED", 2)
    rows, text = take({"short": Feature(context=20), "2-gpus": FEATURES["2-gpus"]})
    for interface in cases.INTERFACES:
        row = rows["short", interface]
        assert (row["target"], row["timing"]) == ("Fake GPU 0", "measured")
        assert row["time_us"] > 0
        assert "needs 2 GPUs" in rows["2-gpus", interface]["reason"]
    assert "modelled" not in text


def test_a_failure_stops_no_other_row(take, monkeypatch):
    monkeypatch.setattr("benchmarks.timing.write_weights", lambda _, path: path.write_text("no"))
    features = {
        "too-long": Feature(context=1 << 20),
        "refused": Feature(options="--quantize int3"),
        "dense": Feature(),
    }
    rows, text = take(features, "--interfaces=c,command", status=1)
    assert {key: row["status"] for key, row in rows.items()} == {
        ("too-long", "c"): "failed",
        ("too-long", "command"): "failed",
        ("refused", "c"): "skipped",
        ("refused", "command"): "skipped",
        ("dense", "c"): "failed",
        ("dense", "command"): "timed",
    }
    for cause in ("--context is 1048576", "int3", "model.safetensors"):
        assert cause in text


def test_rows_are_saved_before_the_end(take, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("benchmarks.timing.write_weights", interrupt)
    rows, _ = take({"dense": Feature()}, status=130)
    assert list(rows) == [("dense", "command")]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--features=dens", "found 'dens'"),
        ("--targets=h101", "benchmark: there is no target 'h101'"),
        ("--jobs=0", "--jobs is 0"),
        ("--json=.", "--json is the folder"),
    ],
)
def test_a_wrong_call(build_dir, option, message):
    command = [TOOLS / "benchmark.py", "table", "--mpkc", build_dir / "bin/mpkc", option]
    result = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def choices_of(features=FEATURES, targets=table.TARGETS, interfaces=cases.INTERFACES, seed=0):
    machines = {
        name: Machine(None, {}, name, name, 1 << 25, 8 if name == "a100" else 1, 1000)
        for name in targets
    }
    return cases.Choices(list(features), shapes.SHAPES, machines, interfaces, seed)


@pytest.mark.parametrize("features", [FEATURES, ["prompt"], ["mlp", "int4"]])
@pytest.mark.parametrize("seed", range(5))
def test_the_quick_form_times_every_choice(features, seed):
    choices = choices_of(features, seed=seed)
    design = cases.covering_cases(choices)
    assert {case.feature for case in design} == set(features)
    assert {case.shape for case in design} == set(shapes.SHAPES)
    assert {case.target for case in design} == set(table.TARGETS)
    assert {name for case in design for name in case.interfaces} == set(cases.INTERFACES)
    for case in design:
        machine = choices.machines[case.target]
        assert not any(cases.obstacle(case.feature, machine, name) for name in case.interfaces)


def test_the_quick_form_passes_over_slow_cases():
    choices = choices_of()
    assert max(map(cases.effort_of, cases.every_case(choices))) > 10 * cases.QUICK_EFFORT
    design = cases.covering_cases(choices)
    assert max(map(cases.effort_of, design)) <= cases.QUICK_EFFORT
    assert len(design) == len(FEATURES)


def test_the_quick_form_lists_what_nothing_can_take():
    design = cases.covering_cases(choices_of(["dense", "2-gpus"], ["l4"], ["c"]))
    assert {case.feature for case in design} == {"dense", "2-gpus"}


def test_the_seed_decides_the_random_shapes():
    def draw(seed):
        return shapes.choose_sizes(FEATURES["dense"], "random", 1 << 25, seed)

    assert draw("1") == draw("1") != draw("2")


@pytest.mark.parametrize("name", ["dense", "experts", "int4", "f32", "2-gpus", "mlp", "encoder"])
def test_a_step_reads_more_than_l2_holds(build_dir, tmp_path, name):
    feature, l2_bytes = FEATURES[name], 100 << 20
    sizes = shapes.choose_sizes(feature, "random", l2_bytes, name)
    (tmp_path / "model.json").write_text(json.dumps(shapes.build_model(feature, sizes)))
    emit = [build_dir / "bin/mpkc", "compile", tmp_path / "model.json", "--emit=graph-json", "-o-"]
    read = sum(
        weight["shape"][0]
        * weight["shape"][1]
        * feature.bits
        / 8
        / feature.gpus
        * (sizes["top"] / sizes["experts"] if "stack" in weight else 1)
        for weight in json.loads(subprocess.check_output(emit))["weights"]
        if len(weight["shape"]) == 2
        and ("stack" in weight or ".experts." not in weight["name"])
        and weight["name"] not in ("model.embed_tokens.weight", "lm_head.weight")
    )
    without_a_layer = read * (1 - 1 / sizes["layers"])
    assert without_a_layer < 1.01 * shapes.TIMES_L2 * l2_bytes <= 1.01 * read

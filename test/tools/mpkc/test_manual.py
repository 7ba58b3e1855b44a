"""The commands of the README, the tutorial, the guides and --help, run as they are written."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, save

ROOT = Path(__file__).parents[3]
COMMANDS = ["compile", "run", "verify", "bench", "tune", "inspect", "doctor"]
# tools/check is what runs this test, and it runs tools/quickstart too.
RUN_BY_CHECK = ("tools/check", "tools/quickstart")
# It models a whole step of a real model.
SLOW = "build/bin/mpkc bench"


@pytest.fixture
def shell(mpkc, build_dir, tmp_path):
    """Runs a script in what looks like a clone."""
    for name in ["compiler", "models", "runtime", "test", "tools"]:
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "build").symlink_to(build_dir)
    path = f"{build_dir}/bin:{mpkc.environment['PATH']}"

    def run(script):
        result = subprocess.run(
            ["bash", "-eux", "-c", script],
            cwd=tmp_path,
            env=mpkc.environment | {"PATH": path},
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def script_of(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    assert blocks
    return "".join(blocks)


def test_the_readme(shell):
    quickstart = (ROOT / "tools/quickstart").read_text().splitlines()[-1]
    lines = script_of("README.md").splitlines()
    lines.remove(quickstart)
    output = shell("\n".join(line for line in lines if not line.startswith((*RUN_BY_CHECK, SLOW))))
    assert "perplexity" in output
    assert "self-test" in output


@pytest.mark.full
def test_the_readme_s_benchmark(shell):
    (line,) = (line for line in script_of("README.md").splitlines() if line.startswith(SLOW))
    assert "modelled" in shell(line)


def test_the_tutorial(shell, tmp_path):
    output = shell(script_of("docs/tutorial.md"))
    assert "refused with status 1" in output
    assert re.findall(r"^0: (\d+)$", output, re.M) == output.splitlines()[0].split(",")
    assert np.load(tmp_path / "build-tutorial/out/labels.npy").shape == (12,)


@pytest.mark.parametrize("page", ["compiler", "custom-tasks", "embedding"])
def test_a_guide(shell, page):
    assert shell(script_of(f"docs/{page}.md")).strip()


@pytest.mark.parametrize("command", COMMANDS)
def test_the_examples_of_help(mpkc, shell, llama, artifact, tmp_path, command):
    shutil.copytree(llama, tmp_path / "checkpoint")
    shutil.copy(artifact, tmp_path / "model.mpk")
    shutil.copy(ROOT / "test/data/stored/schedule-1.json", tmp_path / "schedule.json")
    (tmp_path / "requests.jsonl").write_text('{"ids": [1], "max_tokens": 2}')
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [3]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "relu", [x], [y])
    opsets = [helper.make_opsetid("", 17)]
    save(helper.make_model(graph, opset_imports=opsets, ir_version=8), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", np.ones(3, np.float32))

    examples = mpkc(command, "--help").stdout.split("Examples:\n")[1].strip().splitlines()
    assert examples[0].startswith(f"mpkc {command}")
    # The README has these two, which are slow.
    shell("\n".join(line for line in examples if not re.search("SmolLM2|mpkc doctor$", line)))

"""Each row of the option table reaches the command line, the passes and the task IR by itself."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
TABLE = (ROOT / "runtime/program/CompileOptions.def").read_text()
ROWS = re.findall(r'^MPK_OPTION\((.+?),.*?\.name = "(\w+)"', TABLE, re.DOTALL | re.MULTILINE)
# Values that are not defaults, by the row's name or else by its type.
VALUES = {
    "bool": "true",
    "int64_t": "2",
    "target": "l4",
    "tuning": ROOT / "test/data/stored/tuning-1.json",
    "quantize": "int8",
    "matmul": "f32",
}


def options_in(ir):
    return re.search(r"task\.program (.*) \{\n", ir)[1]


@pytest.fixture(scope="module")
def graph(mpkc, tiny_config, tmp_path_factory):
    path = tmp_path_factory.mktemp("options") / "graph.mlir"
    mpkc("compile", tiny_config, "--emit=graph-ir", "-o", path)
    return path


@pytest.fixture(scope="module")
def defaults(mpkc, graph):
    return options_in(mpkc("compile", graph, "--emit=task-ir", "-o", "-").stdout)


@pytest.mark.parametrize(("type_", "name"), ROWS)
def test_a_row(mpkc, build_dir, graph, defaults, tmp_path, type_, name):
    flag = name.replace("_", "-")
    given = f"{flag}={VALUES.get(name) or VALUES[type_]}"
    assert f"--{flag} " in mpkc("compile", "--help").stdout

    tasks = tmp_path / "tasks.mlir"
    mpkc("compile", graph, f"--{given}", "--emit=task-ir", "-o", tasks)
    options = options_in(tasks.read_text())
    assert options != defaults
    # Task IR refuses other options than its own, so this shows that the value is read back.
    mpkc("compile", tasks, f"--{given}", "--emit=schedule-json", "-o", tmp_path / "schedule.json")

    command = [build_dir / "bin/mpk-opt", graph, f"--mpk-pipeline={given}"]
    assert options_in(subprocess.check_output(command, text=True)) == options

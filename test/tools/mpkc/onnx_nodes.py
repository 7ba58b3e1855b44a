"""Runs ONNX's own node tests, from the package libonnx-testdata, on the virtual GPU."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx_support import ROOT, attempt, mentions, mismatch

DATA = Path("/usr/share/libonnx-testdata/data/node")
TABLE = ROOT / "docs/reference/onnx-operators.md"
RTOL, ATOL = 1e-3, 1e-7
SECONDS = 300
PASSED, REFUSED, WRONG, CRASHED, UNNAMED = "passed", "refused", "wrong", "crashed", "unnamed"
# Their files hold truncated values, though Cast rounds to nearest even.
TRUNCATING = [
    "test_cast_FLOAT_to_BFLOAT16",
    "test_castlike_FLOAT_to_BFLOAT16",
    "test_castlike_FLOAT_to_BFLOAT16_expanded",
]


def names():
    return sorted(path.name for path in DATA.glob("test_*"))


def load(name):
    return onnx.load(DATA / name / "model.onnx")


def operator_of(name):
    """The row of the table that a test counts in."""
    if name.endswith("_expanded"):
        return operator_of(name.removesuffix("_expanded")) + ", expanded"
    return load(name).graph.node[-1].op_type


def by_operator():
    groups = defaultdict(list)
    for name in names():
        groups[operator_of(name)].append(name)
    return dict(sorted(groups.items()))


def is_numeric(value):
    return value.type.tensor_type.elem_type not in (TensorProto.UNDEFINED, TensorProto.STRING)


def arrays(name, kind, values):
    """Those of the values that a .npy file can hold."""
    found = {}
    for index, value in enumerate(values):
        if not is_numeric(value):
            continue
        path = DATA / name / f"test_data_set_0/{kind}_{index}.pb"
        array = numpy_helper.to_array(onnx.load_tensor(path))
        if value.type.tensor_type.elem_type == TensorProto.BFLOAT16:
            array = array.view(ml_dtypes.bfloat16).astype(np.float32)
        found[value.name] = array
    return found


def tensors(name, graph):
    inputs, expected = arrays(name, "input", graph.input), arrays(name, "output", graph.output)
    if "castlike" in name and "BFLOAT16" in name:
        # These files give `like` another shape than their model declares. Only its type counts.
        inputs["like"] = np.resize(inputs["like"], inputs["input"].shape)
    if name in TRUNCATING:
        expected["output"] = inputs["input"].astype(ml_dtypes.bfloat16).astype(np.float32)
    return inputs, expected


def culprits(graph):
    """What a refusal may name."""
    yield from (value.name for value in (*graph.input, *graph.output) if not is_numeric(value))
    yield from (node.op_type for node in graph.node)


@dataclass
class Result:
    name: str
    verdict: str
    detail: str = ""

    @property
    def acceptable(self):
        return self.verdict in (PASSED, REFUSED)

    def __str__(self):
        return f"{self.verdict:8}{self.name}: {' '.join(self.detail.split())[:240]}"


def run_one(mpkc, name):
    model, graph = DATA / name / "model.onnx", load(name).graph
    inputs, expected = tensors(name, graph)
    with tempfile.TemporaryDirectory() as folder:
        try:
            run = attempt(mpkc, model, inputs, Path(folder), "--precise", timeout=SECONDS)
        except subprocess.TimeoutExpired:
            return Result(name, CRASHED, f"still running after {SECONDS} s")
        except (AssertionError, ValueError) as error:
            return Result(name, WRONG, str(error))
    message = run.message.replace(str(model), "")
    if run.status == 2:
        named = any(mentions(message, culprit) for culprit in culprits(graph))
        return Result(name, REFUSED if named else UNNAMED, message)
    if run.status != 0:
        return Result(name, CRASHED, f"status {run.status}: {message}")
    if not set(run.outputs) == set(expected) == {value.name for value in graph.output}:
        return Result(name, WRONG, f"the outputs are {list(run.outputs)}")
    for output, array in expected.items():
        if problem := mismatch(run.outputs[output], array, RTOL, ATOL):
            return Result(name, WRONG, f"{output}: {problem}")
    return Result(name, PASSED)


def run_all(mpkc, selected):
    with ThreadPoolExecutor(2) as pool:
        yield from pool.map(lambda name: run_one(mpkc, name), selected)


PAGE = """\
# ONNX operators

Of the {total} node tests of ONNX 1.12, {passed} pass and {refused} are refused by name. They run
with `--precise` on the virtual GPU, at ONNX's tolerances (relative 1e-3, absolute 1e-7). An input
that decides a shape is given with `--constant`. Newer operators and onnxruntime's have no test in
this set; `test/tools/mpkc/test_onnx_operators.py` covers those.

This page is generated from the package `libonnx-testdata`:

```sh
.deps/venv/bin/python test/tools/mpkc/onnx_nodes.py --write-table
```

Three tests expect a cast to bfloat16 to truncate. mpkc rounds to nearest even, so they are
compared with rounded values:

{truncating}

An expanded test spells its operator as a graph of simpler ones.

| Operator | Passed | Refused |
|---|---|---|
{rows}
"""


def table(results):
    verdicts = {result.name: result.verdict for result in results}
    rows = []
    for operator, tests in by_operator().items():
        counts = Counter(verdicts[name] for name in tests)
        rows.append(f"| {operator} | {counts[PASSED]} | {counts[REFUSED]} |")
    return PAGE.format(
        total=len(verdicts),
        truncating="\n".join(f"- `{name}`" for name in TRUNCATING),
        rows="\n".join(rows),
        **{verdict: Counter(verdicts.values())[verdict] for verdict in (PASSED, REFUSED)},
    )


def committed_counts():
    rows = re.findall(r"^\| (.+) \| (\d+) \| (\d+) \|$", TABLE.read_text(), re.MULTILINE)
    return {row[0]: {PASSED: int(row[1]), REFUSED: int(row[2])} for row in rows}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="searched for in the tests' names")
    parser.add_argument("--write-table", action="store_true", help=f"rewrite docs/{TABLE.name}")
    arguments = parser.parse_args()
    if arguments.write_table and arguments.pattern:
        parser.error("the table needs every test, so leave out the pattern")
    selected = [name for name in names() if re.search(arguments.pattern, name)]
    if not selected:
        parser.error(f"no test in {DATA} matches")

    results = []
    with tempfile.TemporaryDirectory() as cache:
        build = Path(os.environ.get("MPK_BUILD_DIR", ROOT / "build"))
        variables = {"MPKC_CACHE_DIR": cache, "MPKC_NVRTC": f"{build}/test/nvrtc/libnvrtc-ptx.so"}
        mpkc = SimpleNamespace(program=build / "bin/mpkc", environment=os.environ | variables)
        for result in run_all(mpkc, selected):
            results.append(result)
            if result.verdict != PASSED:
                print(result, flush=True)
    counts = Counter(result.verdict for result in results)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    if not all(result.acceptable for result in results):
        sys.exit("the table is left as it was" if arguments.write_table else 1)
    if arguments.write_table:
        TABLE.write_text(table(results))


if __name__ == "__main__":
    main()

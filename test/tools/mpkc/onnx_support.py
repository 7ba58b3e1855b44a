"""Runs ONNX files through the command line, for the tests of the importer."""

import json
import re
import string
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[3]
# Tests take these two from here, as they are beside the scripts that make the models.
sys.path.append(str(ROOT / "test/reference"))

import onnx_cases as cases  # noqa: E402, F401
import onnx_oracle as oracle  # noqa: E402, F401

SAFE = (string.ascii_letters + string.digits + "._-").encode()


def file_name(name):
    stem = "".join(chr(b) if b in SAFE else f"%{b:02X}" for b in name.encode())
    return ("%2E" + stem[1:] if stem.startswith(".") else stem) + ".npy"


@dataclass
class Run:
    status: int
    message: str
    # The inputs that were asked for as constants.
    constants: list[str]
    outputs: dict[str, np.ndarray] = field(default_factory=dict)


def attempt(mpkc, model, inputs, folder, *options, timeout=None):
    """Runs a graph, and again whenever a refusal asks for an input as a constant."""
    files = {name: folder / f"input{index}.npy" for index, name in enumerate(inputs)}
    for name, path in files.items():
        np.save(path, np.array(inputs[name], order="C"))
    results, constants = folder / "outputs", []
    command = [mpkc.program, "run", model, "--output-dir", results, "--device", "virtual", "--json"]
    while True:
        bindings = []
        for name, path in files.items():
            bindings += ["--constant" if name in constants else "--input", f"{name}={path}"]
        process = subprocess.run(
            list(map(str, [*command, *bindings, *options])),
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=mpkc.environment,
            timeout=timeout,
            check=False,
        )
        asked = [n for n in inputs if f"--constant {n}=" in process.stderr and n not in constants]
        if process.returncode != 2 or not asked:
            break
        constants += asked

    run = Run(process.returncode, process.stderr, constants)
    if run.status != 0:
        assert process.stdout == "", "a failed run printed a result"
        assert not list(results.glob("*")), "a failed run left files"
        return run
    line = json.loads(process.stdout)
    assert (line["device"], line["launches"] <= 1) == ("virtual", True), line
    for name, path in line["outputs"].items():
        assert Path(path) == results / file_name(name), f"{name} was written to {path}"
        run.outputs[name] = np.load(path)
    return run


def outputs_of(mpkc, model, inputs, folder, *options):
    """The outputs of a run that succeeds with every input as data."""
    run = attempt(mpkc, model, inputs, folder, *options)
    assert (run.status, run.constants) == (0, []), run.message
    return run.outputs


def refusal_of(mpkc, model, inputs, folder, *options):
    """The message, without the folder, whose name comes from the test's and so proves nothing."""
    run = attempt(mpkc, model, inputs, folder, *options)
    assert run.status == 2, run.message
    return run.message.replace(str(folder), "")


def mentions(message, name):
    return re.search(rf"(?<!\w){re.escape(name)}(?!\w)", message) is not None


def mismatch(found, expected, rtol, atol):
    """How `found` is wrong, or None. Only floating-point numbers may be inexact."""
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return f"{found.dtype}{list(found.shape)} should be {expected.dtype}{list(expected.shape)}"
    if expected.dtype.kind == "f":
        wide = found.astype(np.float64), expected.astype(np.float64)
        wrong = ~np.isclose(*wide, rtol=rtol, atol=atol, equal_nan=True)
    else:
        wrong = found != expected
    if not wrong.any():
        return None
    first = tuple(np.argwhere(wrong)[0].tolist())
    return (
        f"{wrong.sum()} of {wrong.size} differ; "
        f"at {list(first)}, {found[first]} should be {expected[first]}"
    )

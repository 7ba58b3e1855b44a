"""libmpk.so itself, and the C examples."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


def exported(library):
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", library], text=True)
    return {line.split()[-1] for line in listing.splitlines()}


@pytest.mark.parametrize(("library", "folders"), [("mpk", "*"), ("mpk_runtime", "runtime")])
def test_it_exports_what_its_headers_declare_and_nothing_else(build_dir, library, folders):
    headers = "".join(path.read_text() for path in ROOT.glob(f"{folders}/api/include/mpk/*.h"))
    declared = set(re.findall(r"^MPK_API .*?(mpk_\w+)\(", headers, re.MULTILINE))
    assert exported(build_dir / f"lib/lib{library}.so") == declared


def test_its_symbols_are_pinned(build_dir):
    """Programs have been linked against these. Add a new one to the list; never take one out."""
    pinned = (ROOT / "test/data/stored/symbols.txt").read_text().split()
    assert exported(build_dir / "lib/libmpk.so.0") == set(pinned)


def test_the_runtime_holds_no_measuring_code(build_dir):
    listing = subprocess.check_output(["nm", "-C", build_dir / "lib/libmpk_runtime.so"], text=True)
    assert "mpk::Instance::" in listing
    measuring = r"mpk::\w*(?:Benchmark|Baseline|criticalPath|Stopwatch|Random|loseSignal)\w*"
    assert not re.findall(measuring, listing)


def test_it_needs_neither_cuda_nor_llvm_to_load(build_dir):
    needed = subprocess.check_output(["ldd", build_dir / "lib/libmpk.so"], text=True)
    assert "libc.so" in needed
    assert not re.search("libcuda|libnvrtc|LLVM|MLIR", needed)


@pytest.mark.parametrize("device", ["virtual", "cuda"])
@pytest.mark.parametrize("example", ["step_engine", "streaming_client"])
def test_the_examples_generate_as_transformers_does(
    example, device, build_dir, mpkc, artifact, llama, expected
):
    longer = f"{expected['ids']},{expected['tokens'][0]},{expected['tokens'][1]}"
    result = subprocess.run(
        [build_dir / "examples" / example, artifact, llama, device, longer, "7", expected["ids"]],
        env=mpkc.environment | {"MPK_FAKE_GPUS": "arch=90"},
        capture_output=True,
        text=True,
        check=True,
    )
    streams = {}
    for line in result.stdout.splitlines():
        request, token = map(int, line.split(":"))
        streams.setdefault(request, []).append(token)
    assert streams[0] == expected["tokens"][2:10]
    assert len(streams[1]) == 8
    assert streams[2] == expected["tokens"][:8]
    assert result.stderr == ""


@pytest.mark.parametrize(
    ("header", "is_found"),
    [("tools/hub/Hub.h", True), ("runtime/host/Engine.h", False), ("tools/mpkc/Model.h", False)],
)
def test_run_is_built_without_the_internal_headers(build_dir, header, is_found):
    entries = json.loads((build_dir / "compile_commands.json").read_text())
    (command,) = (entry["command"] for entry in entries if entry["file"].endswith("mpkc/Run.cpp"))
    words = shlex.split(command)
    result = subprocess.run(
        [*words[: words.index("-o")], "-M", "-xc++", "-"],
        input=f'#include "{header}"',
        cwd=build_dir,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (result.returncode == 0) == is_found, result.stderr
    assert ("file not found" in result.stderr) != is_found

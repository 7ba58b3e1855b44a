"""The package as a whole: importing, exiting, threads, stubs and installing."""

import ast
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mpkc
import numpy as np
import pytest
from tiny import LLAMA, PROMPT, ROOT, SMALL, TOKENS

# Without the cache, so that MLIR and NVRTC both run.
GENERATE = f"""
import mpkc
module = mpkc.compile({str(LLAMA)!r}, workers=1, max_rows=1, cache_bytes=0)
engine = mpkc.Engine(mpkc.Model(module, {str(LLAMA)!r}, device="virtual"))
assert list(engine.submit({PROMPT}, 1)) == {TOKENS[:1]}
"""

# Triton compiles with an MLIR and an LLVM of its own, and needs no GPU for that.
USE_TRITON = """
import torch, triton, triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def double(x):
    tl.store(x, 2 * tl.load(x))

source = triton.compiler.ASTSource(double, {"x": "*fp32"})
assert ".entry double" in triton.compile(source, GPUTarget("cuda", 90, 32)).asm["ptx"]
assert torch.ones(3).sum() == 3
"""


@pytest.mark.parametrize(
    "parts", [(GENERATE, USE_TRITON), (USE_TRITON, GENERATE)], ids=["before", "after"]
)
def test_it_runs_beside_torch_and_triton(python, parts, tmp_path):
    script = tmp_path / "both.py"
    script.write_text("".join(parts))
    python(script, TRITON_CACHE_DIR=str(tmp_path))


def test_importing_loads_no_other_package_and_no_driver(python):
    script = """
import sys
before = set(sys.modules)
import mpkc
print({name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
print([name for name in ("libcuda", "libnvrtc") if name in open("/proc/self/maps").read()])
"""
    assert python("-c", script).stdout == "{'mpkc'}\n[]\n"


def test_chat_needs_no_torch(python, chat_folder):
    script = f"""
import sys
sys.modules["torch"] = None
import mpkc
chat = mpkc.Chat({str(chat_folder)!r}, device="virtual", **{SMALL})
print(len(list(chat.stream("", max_tokens=1))))
"""
    assert python("-c", script).stdout == "1\n"


def test_python_exits_cleanly_while_a_daemon_thread_reads(python, module, tmp_path):
    module.save(tmp_path / "llama.mpk")
    script = f"""
import mpkc, threading, time
model = mpkc.Model(mpkc.compile({str(tmp_path / "llama.mpk")!r}), {str(LLAMA)!r}, device="virtual")
request = mpkc.Engine(model).submit([1], 1000)
next(request)
threading.Thread(target=list, args=[request], daemon=True).start()

class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)

# The thread wakes while Python is finalising.
slow = Slow()
"""
    assert python("-c", script).stderr == ""


def ticks_during(call):
    """How often this thread wakes from a short sleep while another one makes the call."""
    with ThreadPoolExecutor(1) as pool:
        future, ticks = pool.submit(call), 0
        while not future.done():
            time.sleep(0.001)
            ticks += 1
    future.result()
    return ticks


def test_long_calls_release_the_gil(module):
    # A real shape takes long to schedule, also when its kernel is remembered.
    config = ROOT / "models/shapes/qwen3-8b.json"
    assert ticks_during(lambda: mpkc.compile(config, target="h100", cache_bytes=0)) > 10
    model = mpkc.Model(module, LLAMA, cache_positions=16, device=mpkc.Device(sanitize=True))
    tensors = {"tokens": np.ones(8, np.int32)}, {"logits": np.zeros((8, 256), np.float32)}
    assert ticks_during(lambda: model.run(*tensors)) > 10


def declarations(stub):
    found = set()
    for kind in ast.parse(stub).body:
        for member in kind.body if isinstance(kind, ast.ClassDef) else []:
            if not isinstance(member, ast.FunctionDef):
                found.add((kind.name, ast.unparse(member).split(":")[0]))
            elif member.decorator_list:
                found.add((kind.name, member.name))
            else:
                names = tuple(argument.arg for argument in member.args.args)
                found.add((kind.name, member.name, names, ast.unparse(member.returns)))
    return found


def test_the_stub_matches_the_extension():
    from nanobind.stubgen import StubGen

    generator = StubGen(mpkc._native)
    generator.put(mpkc._native)
    stub = Path(mpkc.__file__).with_name("_native.pyi").read_text()
    assert declarations(stub) == declarations(generator.get())


def test_the_command_hands_over_to_the_program(python):
    script = "import sys, mpkc._command as c; sys.argv[1:] = ['--version']; c.main()"
    assert python("-c", script).stdout == f"mpkc {mpkc.__version__}\n"

"""Run by test_cuda.py with the fake libcuda.so.1, whose device pointers are host pointers too."""

import ctypes
import sys
from types import SimpleNamespace

import mpkc
import numpy as np
import pytest
from tiny import LLAMA, LOGITS, PROMPT, SMALL, TOKENS, assert_precise

driver = ctypes.CDLL("libcuda.so.1")


def call(name, *arguments):
    assert getattr(driver, name)(*arguments) == 0, name


def create(name, *arguments):
    handle = ctypes.c_void_p()
    call(name, ctypes.byref(handle), *arguments)
    return handle


class GpuTensor:
    def __init__(self, values, dtype=np.int32):
        values = np.array(values, dtype)
        address = create("cuMemAlloc_v2", ctypes.c_size_t(values.nbytes)).value
        memory = (ctypes.c_char * values.nbytes).from_address(address)
        self.array = np.frombuffer(memory, dtype).reshape(values.shape)
        self.array[...] = values

    def __dlpack_device__(self):
        return 2, 1

    def __dlpack__(self, stream):
        self.stream = stream
        return self.array.__dlpack__()


call("cuInit", 0)
call("cuCtxPushCurrent_v2", create("cuDevicePrimaryCtxRetain", 1))
stream = create("cuStreamCreate", 1)
waits = []
current = SimpleNamespace(cuda_stream=stream.value, synchronize=lambda: waits.append(stream))
cuda = SimpleNamespace(
    is_initialized=lambda: True, current_device=lambda: 1, current_stream={1: current}.get
)
sys.modules["torch"] = SimpleNamespace(cuda=cuda, Tensor=())

device = mpkc.Device()
assert device.name == "cuda:1"
model = mpkc.Model(mpkc.compile(LLAMA, device=device, **SMALL), LLAMA, device=device)
step = {"block_table": GpuTensor([[0]]), "tokens": GpuTensor([-1])}


def take(start, end, **options):
    rows = {"token_ids": GpuTensor(PROMPT[start:end]), "query_starts": GpuTensor([0, end - start])}
    model.step(sequence_lengths=GpuTensor([end]), **rows, **step, **options)


take(0, 8, stream=0)
assert step["tokens"].stream == 1, "DLPack's number for the default stream"
model.synchronize(stream=0)

# Only a launch on PyTorch's current stream is captured.
step["tokens"].array[0] = -1
call("cuStreamBeginCapture_v2", stream, 0)
take(8, 11)
assert step["tokens"].stream == stream.value
graph = ctypes.c_void_p()
call("cuStreamEndCapture", stream, ctypes.byref(graph))
call("cuCtxSynchronize")
assert step["tokens"].array[0] == -1
call("cuGraphLaunch", create("cuGraphInstantiateWithFlags", graph, ctypes.c_uint64(0)), stream)
model.synchronize()
assert step["tokens"].array[0] == TOKENS[0]

with pytest.raises(mpkc.BadInput, match="logits is on the CPU; expected it on cuda:1"):
    take(0, 1, logits=np.zeros((1, 256), np.float32))

with mpkc.Engine(model) as engine:
    assert len(waits) == 1
    logits = GpuTensor(np.zeros((2, 256)), np.float32)
    assert list(engine.submit(PROMPT, 2, logits=logits)) == TOKENS[:2]
    assert len(waits) == 2
    assert_precise(logits.array, LOGITS[:2])

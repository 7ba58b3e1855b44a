"""Run by test_cuda.py with the fake libcuda.so.1, and a mock of torch.cuda."""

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
        self.size = ctypes.c_size_t(values.nbytes)
        self.address = create("cuMemAlloc_v2", self.size)
        call("cuMemcpyHtoDAsync_v2", self.address, values.ctypes, self.size, None)
        call("cuStreamSynchronize", None)
        # NumPy only makes the capsule. It cannot read this memory.
        memory = (ctypes.c_char * values.nbytes).from_address(self.address.value)
        self.view = np.frombuffer(memory, dtype).reshape(values.shape)

    def read(self):
        values = np.empty(self.view.shape, self.view.dtype)
        call("cuMemcpyDtoHAsync_v2", values.ctypes, self.address, self.size, None)
        call("cuStreamSynchronize", None)
        return values

    def __dlpack_device__(self):
        return 2, 1

    def __dlpack__(self, stream):
        self.stream = stream
        return self.view.__dlpack__()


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


def rows(start, end):
    return {
        "token_ids": GpuTensor(PROMPT[start:end]),
        "query_starts": GpuTensor([0, end - start]),
        "sequence_lengths": GpuTensor([end]),
    }


model.step(**rows(0, 8), **step, stream=0)
assert step["tokens"].stream == 1, "DLPack's number for the default stream"
model.synchronize(stream=0)

# Only a launch on PyTorch's current stream is captured.
step["tokens"] = GpuTensor([-1])
rest = rows(8, 11)
call("cuStreamBeginCapture_v2", stream, 0)
model.step(**rest, **step)
assert step["tokens"].stream == stream.value
graph = ctypes.c_void_p()
call("cuStreamEndCapture", stream, ctypes.byref(graph))
call("cuStreamSynchronize", stream)
assert step["tokens"].read()[0] == -1
call("cuGraphLaunch", create("cuGraphInstantiateWithFlags", graph, ctypes.c_uint64(0)), stream)
model.synchronize()
assert step["tokens"].read()[0] == TOKENS[0]

with pytest.raises(mpkc.BadInput, match="logits is on the CPU; expected it on cuda:1"):
    model.step(**rest, **step, logits=np.zeros((1, 256), np.float32))

with mpkc.Engine(model) as engine:
    assert len(waits) == 1
    logits = GpuTensor(np.zeros((2, 256)), np.float32)
    assert list(engine.submit(PROMPT, 2, logits=logits)) == TOKENS[:2]
    assert len(waits) == 2
    assert_precise(logits.read(), LOGITS[:2])

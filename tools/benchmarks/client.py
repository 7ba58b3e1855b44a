"""Does a job of jobs.py through the Python package, as Client.cpp does through the C API."""

import functools
import itertools
import json
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import mpkc

from benchmarks.cuda import Gpu, Tensor

Result = TypeVar("Result")

host_us: dict[str, list[float]] = defaultdict(list)


def timed(name: str, call: Callable[[], Result]) -> Result:
    start = time.perf_counter_ns()
    result = call()
    host_us[name].append((time.perf_counter_ns() - start) / 1e3)
    return result


class Rank:
    def __init__(self, module: mpkc.Module, job: dict[str, Any], rank: int) -> None:
        self.gpu = gpu = Gpu(rank)
        self.stream = gpu.stream.value
        launches = job["launches"]
        self.caches = [
            Tensor(gpu, spec.dtype, (launches["pages"], *spec.shape[1:])) for spec in module.caches
        ]
        device = mpkc.Device(f"cuda:{rank}")
        self.model = timed(
            "Model",
            lambda: mpkc.Model(
                module, job["weights"], caches=self.caches or None, device=device, rank=rank
            ),
        )
        self.is_prompt = launches["is_prompt"]
        self.name = "Model.step" if module.vocabulary else "Model.run"
        self.calls = [
            self.step_of(lists, job["sampling"]) if module.vocabulary else self.run_of(module)
            for lists in launches["steps"]
        ]

    def step_of(self, lists: dict[str, list[int]], sampling: dict[str, Any]) -> Callable[[], None]:
        batch = len(lists["sequence_lengths"])
        tensors = {"tokens": Tensor(self.gpu, "int32", [batch])}
        for name, values in lists.items():
            shape = [batch, len(values) // batch] if name == "block_table" else [len(values)]
            tensors[name] = Tensor(self.gpu, "int32", shape, values)
        if sampling:
            packed = mpkc.Sampling(**sampling).pack() * batch
            tensors["sampling"] = Tensor(self.gpu, "int64", [batch, 3], packed)
        step: Callable[..., None] = self.model.step
        return functools.partial(step, is_prompt=self.is_prompt, stream=self.stream, **tensors)

    def run_of(self, module: mpkc.Module) -> Callable[[], None]:
        inputs, outputs = (
            {spec.name: Tensor(self.gpu, spec.dtype, spec.shape) for spec in specs}
            for specs in (module.inputs, module.outputs)
        )
        return functools.partial(self.model.run, inputs, outputs, stream=self.stream)

    def launch(self, index: int) -> None:
        with self.gpu.current():
            timed(self.name, self.calls[index % len(self.calls)])


def take_sample(ranks: list[Rank], launches: dict[str, Any]) -> list[float]:
    def launch(count: int) -> None:
        for index, rank in itertools.product(range(count), ranks):
            rank.launch(index)

    clock = ranks[0].gpu
    launch(launches["lead"])
    clock.record(clock.start)
    launch(launches["passes"] * len(launches["steps"]))
    clock.record(clock.stop)
    for rank in ranks:
        rank.model.synchronize(stream=rank.stream)
    return [clock.microseconds() / launches["passes"]]


def main() -> None:
    job = json.loads(Path(sys.argv[1]).read_text())
    module = mpkc.compile(job["artifact"])
    ranks = [Rank(module, job, rank) for rank in range(module.tensor_parallel)]
    if len(ranks) > 1:
        mpkc.Model.join(rank.model for rank in ranks)
    samples = [take_sample(ranks, job["launches"]) for _ in range(job["samples"])]
    with ranks[0].gpu.capturing():
        for index in range(job["launches"]["captured"]):
            ranks[0].launch(index)
    print(json.dumps({"samples": samples, "host_us": host_us}))


if __name__ == "__main__":
    main()

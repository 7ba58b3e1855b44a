"""What the C client and the Python client are told to do, and how their answers become a time.

Both read the same JSON, so they launch the same steps. A job has `artifact`, `weights`, `sampling`
and `samples`, and then `launches` or `engine`. The answer has `samples`, each a list of times on
the device's clock, and `host_us`, which has the time of every call under its name.
"""

import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from benchmarks.features import Feature

Json = dict[str, Any]

# On a card. The timing model is deterministic, so it takes one sample.
SAMPLES = 9
WARM_UP_US = 20_000
MOST_QUEUED = 256
# The timing model runs so few launches that the host is timed on further ones, which are captured
# in a graph that never runs.
CAPTURED = 200
# Enough for a prompt's plan, whose tables are then in L2 for both of the engine's timed runs.
WARM_UP_ROWS = 16


@dataclass(frozen=True)
class Work:
    feature: Feature
    # What `mpkc inspect --json` says of the artifact.
    module: Mapping[str, Any]
    is_modelled: bool

    @property
    def samples(self) -> int:
        return 1 if self.is_modelled else SAMPLES

    @property
    def timed_steps(self) -> int:
        return 2 if self.is_modelled else 32

    def pages_for(self, positions: int) -> int:
        return math.ceil(positions / int(self.module["page_size"]))

    def tokens(self, count: int) -> list[int]:
        vocabulary = self.module["outputs"][0]["shape"][-1]
        return [(index + 1) % vocabulary for index in range(count)]


def step_of(work: Work, rows: int, length: int) -> Json:
    """The lists of a step in which each sequence grows by `rows` to `length`."""
    batch, pages = work.feature.batch, work.pages_for(work.feature.context)
    return {
        "token_ids": work.tokens(batch * rows),
        "query_starts": [rows * index for index in range(batch + 1)],
        "sequence_lengths": [length] * batch,
        "block_table": list(range(batch * pages)),
    }


def launches_of(work: Work, expected_us: float) -> Json:
    """Each sample is `lead` launches, and then `passes` over `steps` between two events."""
    feature = work.feature
    if work.module["form"] == "network":
        steps: list[Json] = [{}]
    elif feature.is_prompt:
        chunk = work.module["prefill_chunk"]
        steps = [
            step_of(work, min(chunk, feature.context - done), min(done + chunk, feature.context))
            for done in range(0, feature.context, chunk)
        ]
    else:
        steps = [step_of(work, 1, feature.context)]
    job = {
        "steps": steps,
        "is_prompt": feature.is_prompt,
        "pages": len(steps[0].get("block_table", ())),
    }
    if work.is_modelled:
        return job | {"lead": 1, "passes": 1, "captured": CAPTURED}
    passes = max(1, min(math.ceil(WARM_UP_US / expected_us), MOST_QUEUED // len(steps)))
    return job | {"lead": passes * len(steps), "passes": passes, "captured": 0}


def engine_of(work: Work) -> Json:
    """Each sample is a warm-up and one or two timed runs, of `batch` requests each."""
    feature = work.feature
    # Prompts that fit one chunk end in the same step, so every later step has the whole batch.
    chunk = work.module["prefill_chunk"]
    if feature.is_prompt:
        runs = [(feature.context, 1)]
    else:
        # The steps that the second run adds lie around the context.
        length = max(1, feature.context - work.timed_steps // 2)
        runs = [(length, 1), (length, 1 + work.timed_steps)]
    runs.insert(0, (min(chunk, max(1, WARM_UP_ROWS // feature.batch), feature.context), 2))
    return {
        "batch": feature.batch,
        "prefill_chunk": chunk,
        "positions": feature.batch
        * work.pages_for(feature.context + 1 + work.timed_steps)
        * work.module["page_size"],
        "runs": [{"prompt": work.tokens(length), "max_tokens": count} for length, count in runs],
        # The virtual GPU needs the core.
        "poll_interval_us": 1000 if work.is_modelled else 0,
    }


def job_of(work: Work, interface: str, expected_us: float) -> Json:
    job = {"samples": work.samples, "sampling": dict(work.feature.sampling)}
    if interface == "engine":
        return job | {"engine": engine_of(work)}
    return job | {"launches": launches_of(work, expected_us)}


def device_time(work: Work, interface: str, answer: Json) -> float:
    def of_sample(times: list[float]) -> float:
        if interface == "engine" and not work.feature.is_prompt:
            return (times[-1] - times[-2]) / work.timed_steps
        return times[-1]

    return statistics.median(map(of_sample, answer["samples"]))


def host_times(answer: Json) -> dict[str, float]:
    return {call: statistics.median(times) for call, times in answer["host_us"].items()}

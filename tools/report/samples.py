"""One sample of each feature: a small model with results to check, and a real shape to time.

As a program, it lists the files of the repository that a bundle must bring for them.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

# Relative to the repository.
LLAMA = "test/data/checkpoints/llama"
EXPERTS = "test/data/checkpoints/qwen3-moe-stacked"
LONG_PROMPT = "test/data/checkpoints/qwen3-long"
NETWORK_TO_CHECK = "test/data/onnx/bert-eager-legacy14/model.onnx"
NETWORK_TO_TIME = "models/mlp.json"

MMA_SYNC = Path(__file__).with_name("mma-sync.json")
SAMPLING = ("--temperature", "0.8", "--top-k", "40", "--top-p", "0.95")
# Eight layers fit a card of 24 GB.
FEW_LAYERS = {"num_hidden_layers": 8}
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 128, "sym": True, "desc_act": False}
AWQ = {"quant_method": "awq", "bits": 4, "group_size": 128, "zero_point": True, "version": "gemm"}
FP8_BLOCKS = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]}
# What is left of a shape in a rehearsal.
SMALL = {
    "num_hidden_layers": 1,
    "hidden_size": 256,
    "intermediate_size": 256,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 256,
}
SMALL_CONTEXT = 80


@dataclass(frozen=True)
class Sample:
    name: str
    # A key of checks.CHECKS, and the checkpoint that it runs.
    check: str
    checkpoint: str
    # A name in share/mpkc/shapes, and the keys of that config which differ.
    model: str
    changes: dict[str, Any] = field(default_factory=dict)
    # For compiling both.
    options: tuple[str, ...] = ()
    context: int = 1024
    batch: int = 1
    bench_options: tuple[str, ...] = ()

    def made_small(self) -> "Sample":
        experts = {"moe_intermediate_size": 64} if self.checkpoint == EXPERTS else {}
        return replace(self, changes=self.changes | SMALL | experts, context=SMALL_CONTEXT)


def rounded(code: str) -> Sample:
    return Sample(code, "virtual", LLAMA, "qwen3-8b", options=("--quantize", code))


def stored(name: str, checkpoint: str, **changes: Any) -> Sample:
    return Sample(name, "reference", f"test/data/{checkpoint}", "llama-3.2-1b", changes)


def prompt(name: str, checkpoint: str, model: str, **more: Any) -> Sample:
    return Sample(
        name, "reference", checkpoint, model, context=2048, bench_options=("--prefill",), **more
    )


DECODERS = [
    Sample("experts", "reference", EXPERTS, "qwen3-30b-a3b", FEW_LAYERS),
    rounded("int4"),
    rounded("int8"),
    rounded("fp8"),
    Sample("batch", "batch", LLAMA, "qwen3-8b", batch=32),
    prompt("prompt", LONG_PROMPT, "llama-3.2-1b"),
    prompt("prompt-mma-sync", LONG_PROMPT, "llama-3.2-1b", options=("--tuning", str(MMA_SYNC))),
    prompt("prompt-experts", EXPERTS, "qwen3-30b-a3b", changes=FEW_LAYERS),
    Sample("long-context", "long", LLAMA, "qwen3-0.6b", context=32768),
    Sample("sampling", "sampling", LLAMA, "qwen3-0.6b", bench_options=SAMPLING),
    Sample("experts-batch", "batch", EXPERTS, "qwen3-30b-a3b", FEW_LAYERS, batch=8),
    stored("gptq", "quantized/gptq-int4-llama", quantization_config=GPTQ),
    stored("awq", "quantized/awq-phi3", quantization_config=AWQ),
    stored("fp8-blocks", "quantized/fp8-block-qwen3", quantization_config=FP8_BLOCKS),
    stored("f16", "checkpoints/llama-biases-f16", dtype="float16"),
    stored("f32", "checkpoints/llama-linear-f32", dtype="float32"),
]
NETWORK = "network"
TWO_GPUS = Sample("two-gpus", "reference", LLAMA, "qwen3-8b", options=("--tensor-parallel", "2"))
NAMES = [*(sample.name for sample in DECODERS), NETWORK, TWO_GPUS.name]


def locate(file: str) -> Path:
    here = Path(__file__).resolve().parent
    return (here / "data" if (here / "data").is_dir() else here.parents[1]) / file


if __name__ == "__main__":
    checkpoints = {sample.checkpoint for sample in [*DECODERS, TWO_GPUS]}
    print(*sorted(checkpoints), NETWORK_TO_CHECK, NETWORK_TO_TIME, sep="\n")

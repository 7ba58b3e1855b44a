"""Writes ONNX test models, each as OUTPUT/NAME/model.onnx.

With no names, it writes those that are committed in test/data/onnx. `tiny` names every model of
onnx_cases.py. The others are:
  minilm      Xenova/all-MiniLM-L6-v2, as published
  distilgpt2  an export of distilbert/distilgpt2
  resnet18    an export of timm/resnet18.a1_in1k
  llama-wide  two float16 layers of Llama-3.2-1B's widths, with their checkpoint in checkpoint/

--expected adds what onnxruntime computes:
  inputs/, expected/  one run as a graph; for a decoder, a cached step
  expected.json       a decoder's `prompt` and greedy `tokens`
  logits.npy          row i chose token i
"""

import argparse
import logging
import re
import shutil
import warnings
import zlib
from pathlib import Path

import common
import numpy as np
import onnx_cases
import onnx_export
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnx_export import Exporter
from onnx_oracle import Oracle
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModel, AutoModelForImageClassification
from wide_cut import SHAPES


def randomize(model, rng):
    """As common.randomize, for models that are not like Llama."""
    for module in model.modules():
        for name, tensor in (*module.named_parameters(recurse=False), *statistics(module)):
            shape = tuple(tensor.shape)
            if name == "running_var" or name == "weight" and len(shape) == 1:
                values = 1 + common.normal(rng, shape, 0.2)
            elif name != "weight" or isinstance(module, torch.nn.Embedding):
                values = common.normal(rng, shape, 0.3)
            else:
                transposed = isinstance(module, transformers.Conv1D)
                values = common.normal(
                    rng, shape, 1.4 * (shape[transposed] / tensor.numel()) ** 0.5
                )
            tensor.copy_(values)


def statistics(module):
    return [pair for pair in module.named_buffers(recurse=False) if pair[0].startswith("running")]


def write_tiny(name, path):
    case, rng = onnx_cases.TINY[name], np.random.default_rng(zlib.crc32(name.encode()))
    if name in onnx_cases.GENAI:
        return case(path, rng)
    kind, opset = re.search(r"(legacy|dynamo)(\d+)$", name).groups()
    exporter, family = Exporter(kind, int(opset), case.external_data), case.config["model_type"]
    if name in onnx_cases.DECODERS:
        model = common.build(case.config, getattr(torch, case.dtype))
        (randomize if family == "gpt2" else common.randomize)(model, rng)
        if model.config.tie_word_embeddings:
            # With positive gains, a tied head mostly predicts the token that it was given.
            norm = model.transformer.ln_f if family == "gpt2" else model.model.norm
            norm.weight[::2] *= -1
        model.set_attn_implementation(case.attention)
        exporter.decoder(model, path, case.positions, case.mask)
    else:
        auto = AutoModel if family == "bert" else AutoModelForImageClassification
        config = AutoConfig.for_model(**case.config)
        model = auto.from_config(config, attn_implementation=case.attention)
        randomize(model, rng)
        if family == "bert":
            exporter.encoder(model, path)
        else:
            exporter.classifier(model, path, config.image_size)
    if case.anonymous:
        onnx_export.edit(path, onnx_export.anonymize)


def write_minilm(path):
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)


def write_distilgpt2(path):
    Exporter("dynamo", 18).decoder(common.load("distilbert/distilgpt2", torch.float32), path)


# From timm's names to transformers', in order.
RESNET_NAMES = [
    (r"^conv1", "resnet.embedder.embedder.convolution"),
    (r"^bn1", "resnet.embedder.embedder.normalization"),
    (r"^layer(\d)", lambda match: f"resnet.encoder.stages.{int(match[1]) - 1}.layers"),
    (r"conv(\d)", lambda match: f"layer.{int(match[1]) - 1}.convolution"),
    (r"bn(\d)", lambda match: f"layer.{int(match[1]) - 1}.normalization"),
    (r"downsample\.0", "shortcut.convolution"),
    (r"downsample\.1", "shortcut.normalization"),
    (r"^fc", "classifier.1"),
]


def write_resnet18(path):
    config = transformers.ResNetConfig(
        hidden_sizes=[64, 128, 256, 512], depths=[2] * 4, layer_type="basic", num_labels=1000
    )
    published = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    weights = {}
    for name, tensor in published.items():
        for pattern, replacement in RESNET_NAMES:
            name = re.sub(pattern, replacement, name)
        weights[name] = tensor
    model = transformers.ResNetForImageClassification(config)
    model.load_state_dict(weights)
    Exporter("legacy", 17).classifier(model, path, 224)


def write_llama_wide(path):
    sizes = {"num_hidden_layers": 2, "vocab_size": 8192, "tie_word_embeddings": False}
    model = common.build(SHAPES["llama-3.2-1b"] | sizes, torch.float16)
    common.randomize(model, np.random.default_rng(0))
    model.save_pretrained(path.with_name("checkpoint"))
    Exporter("dynamo", 18, external_data=True).decoder(model, path)


LARGE = {
    "minilm": write_minilm,
    "distilgpt2": write_distilgpt2,
    "resnet18": write_resnet18,
    "llama-wide": write_llama_wide,
}


def write_expected(folder):
    oracle = Oracle(folder / "model.onnx")
    inputs = oracle.sample(length=128, padding=9) if folder.name == "minilm" else oracle.sample()
    for kind, arrays in (("inputs", inputs), ("expected", oracle.run(inputs))):
        (folder / kind).mkdir(exist_ok=True)
        for name, array in arrays.items():
            np.save(folder / kind / f"{name}.npy", array)
    if oracle.pasts:
        generation = oracle.clear_generation()
        np.save(folder / "logits.npy", generation.logits)
        expected = {"prompt": generation.prompt, "tokens": generation.tokens}
        common.write_json(folder / "expected.json", expected | {"min_margin": generation.margin})


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("output", type=Path)
    parser.add_argument("names", nargs="*", metavar="name", default=onnx_cases.COMMITTED)
    parser.add_argument("--expected", action="store_true")
    arguments = parser.parse_intermixed_args()
    names = list(onnx_cases.TINY) if arguments.names == ["tiny"] else arguments.names
    if unknown := [name for name in names if name not in onnx_cases.TINY | LARGE]:
        parser.error(f"no model is called {', '.join(unknown)}")
    common.set_up()
    # The exporters warn of every branch that they trace.
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)

    for name in names:
        path = arguments.output / name / "model.onnx"
        path.parent.mkdir(parents=True, exist_ok=True)
        if name in LARGE:
            LARGE[name](path)
        else:
            write_tiny(name, path)
        if arguments.expected and name != "llama-wide":
            write_expected(path.parent)
        print(f"{name}: {path.stat().st_size:,} bytes", flush=True)


if __name__ == "__main__":
    main()

"""Exports transformers models to ONNX, with the inputs and outputs that optimum gives them."""

import itertools
import json
import random
from dataclasses import dataclass

import onnx
import torch
import transformers
from onnx_oracle import USUAL_NAMES

BATCH = "batch_size"
LENGTH = "sequence_length"
PAST = "past_sequence_length"
TOTAL = "total_sequence_length"


class Positional(torch.nn.Module):
    """Takes and returns flat tuples, as both exporters want."""

    def __init__(self, model, inputs, outputs):
        super().__init__()
        self.model, self.inputs, self.outputs = model, inputs, outputs

    def forward(self, *tensors):
        result = self.model(**dict(zip(self.inputs, tensors, strict=True)))
        return tuple(result[name] for name in self.outputs)


class Cached(Positional):
    def forward(self, *tensors):
        count = sum(not name.startswith("past") for name in self.inputs)
        # Without a config the cache keeps every position, and a window is only in the mask.
        cache = transformers.DynamicCache()
        for layer in range((len(tensors) - count) // 2):
            cache.layers.append(transformers.cache_utils.DynamicLayer())
            keys, values = tensors[count + 2 * layer : count + 2 * layer + 2]
            cache.layers[layer].lazy_initialization(keys, values)
            cache.layers[layer].keys, cache.layers[layer].values = keys, values
        arguments = dict(zip(self.inputs[:count], tensors[:count], strict=True))
        logits = self.model(**arguments, cache=cache, use_cache=True).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


@dataclass
class Exporter:
    kind: str
    opset: int
    external_data: bool = False

    def decoder(self, model, path, positions=True, mask=True):
        config = model.config
        heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        # No size is 1 or equal to another, or the exporter would take that for a rule.
        inputs = {"input_ids": (torch.ones(2, 3, dtype=torch.int64), {0: BATCH, 1: LENGTH})}
        if mask:
            inputs["attention_mask"] = torch.ones(2, 8, dtype=torch.int64), {0: BATCH, 1: TOTAL}
        if positions:
            inputs["position_ids"] = torch.arange(5, 8).repeat(2, 1), {0: BATCH, 1: LENGTH}
        outputs = {"logits": {0: BATCH, 1: LENGTH}}
        for layer, kind in itertools.product(range(config.num_hidden_layers), ("key", "value")):
            past = torch.zeros(2, heads, 5, size, dtype=model.dtype)
            inputs[f"past_key_values.{layer}.{kind}"] = past, {0: BATCH, 2: PAST}
            outputs[f"present.{layer}.{kind}"] = {0: BATCH, 2: TOTAL}
        self._export(Cached, model, inputs, outputs, path)

    def encoder(self, model, path):
        inputs = {
            name: (torch.ones(2, 7, dtype=torch.int64), {0: BATCH, 1: LENGTH})
            for name in ("input_ids", "attention_mask", "token_type_ids")
        }
        outputs = {"last_hidden_state": {0: BATCH, 1: LENGTH}, "pooler_output": {0: BATCH}}
        self._export(Positional, model, inputs, outputs, path)

    def classifier(self, model, path, side):
        inputs = {"pixel_values": (torch.zeros(2, 3, side, side), {0: BATCH})}
        self._export(Positional, model, inputs, {"logits": {0: BATCH}}, path)

    def _export(self, wrapper, model, inputs, outputs, path):
        axes = {name: axes for name, (_, axes) in inputs.items()}
        if self.kind == "dynamo":
            options = {"dynamo": True, "dynamic_shapes": (tuple(axes.values()),), "verbose": False}
        else:
            options = {"dynamo": False, "dynamic_axes": axes | outputs}
        torch.onnx.export(
            wrapper(model, list(inputs), list(outputs)).eval(),
            tuple(example for example, _ in inputs.values()),
            path,
            input_names=list(inputs),
            output_names=list(outputs),
            opset_version=self.opset,
            external_data=self.external_data,
            **options,
        )
        edit(path, drop_provenance)


def edit(path, change):
    model = onnx.load(path, load_external_data=False)
    change(model)
    path.write_bytes(model.SerializeToString())


def values_of(graph):
    return [*graph.input, *graph.output, *graph.value_info]


def drop_provenance(model):
    """Stack traces outweigh a tiny model, and hold the paths of the machine that made it."""
    graph = model.graph
    for part in (graph, *graph.node, *graph.initializer, *values_of(graph)):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")


def anonymize(model):
    """Leaves only structure to go by: no name, and no order of inputs or outputs, says anything."""
    graph, rng = model.graph, random.Random(0)
    numbers = iter(rng.sample(range(100_000), 100_000))
    names = {"": ""}

    def renamed(name):
        if name not in names:
            names[name] = f"t{next(numbers)}"
        return names[name]

    for values in (graph.input, graph.output):
        values.sort(key=lambda _: rng.random())
    usual = {renamed(value.name): value.name for value in (*graph.input, *graph.output)}
    model.metadata_props.add(key=USUAL_NAMES, value=json.dumps(usual))
    graph.ClearField("value_info")
    for part in (*graph.node, *graph.initializer, *values_of(graph)):
        part.name = renamed(part.name)
    for node in graph.node:
        node.input[:] = map(renamed, list(node.input))
        node.output[:] = map(renamed, list(node.output))
    for value in values_of(graph):
        for dimension in value.type.tensor_type.shape.dim:
            if dimension.dim_param:
                dimension.dim_param = renamed(dimension.dim_param)

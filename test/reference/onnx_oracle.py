"""Makes inputs for an ONNX model and computes what it should give, with onnxruntime.

It needs no torch, so tests import it too.
"""

import json
from dataclasses import dataclass

import numpy as np
import onnxruntime

# A model whose names say nothing keeps the usual ones under this key of its metadata.
USUAL_NAMES = "usual_names"
PROMPT_LENGTH = 21
NEW_TOKENS = 16
DTYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(int64)": np.int64}


def session(model):
    """Without rewrites of the graph, each operator means what its specification says."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


@dataclass
class Generation:
    prompt: list[int]
    tokens: list[int]
    logits: np.ndarray

    @property
    def margin(self):
        second, best = np.sort(self.logits, axis=1)[:, -2:].T
        return float((best - second).min())


class Oracle:
    def __init__(self, path):
        self.session = session(str(path))
        metadata = self.session.get_modelmeta().custom_metadata_map
        usual = json.loads(metadata.get(USUAL_NAMES, "{}"))
        self.inputs = {usual.get(i.name, i.name): i for i in self.session.get_inputs()}
        self.outputs = {usual.get(o.name, o.name): o for o in self.session.get_outputs()}
        self.pasts = [name for name in self.inputs if name.startswith("past_key_values.")]

    @property
    def vocabulary(self):
        """An encoder does not show its vocabulary; every one here has at least 64 tokens."""
        return self.outputs["logits"].shape[-1] if self.pasts else 64

    def run(self, inputs):
        names = [output.name for output in self.outputs.values()]
        return dict(zip(names, self.session.run(names, inputs), strict=True))

    def sample(self, batch=1, length=None, past=11, padding=0):
        """Inputs by the file's names. `padding` tokens of the last sequence are masked: the first
        of a decoder's past, which leaves every query a key to attend to, or an encoder's last."""
        rng = np.random.default_rng(0)
        if "pixel_values" in self.inputs:
            shape = batch, *self.inputs["pixel_values"].shape[1:]
            return self._named({"pixel_values": rng.standard_normal(shape)})
        ids = rng.integers(self.vocabulary, size=(batch, length or (1 if self.pasts else 19)))
        if self.pasts:
            mask = np.ones((batch, past + ids.shape[1]))
            mask[-1, :padding] = 0
            return self._step(ids, mask, self._cache(batch, past, rng))
        mask = np.ones_like(ids)
        mask[-1, ids.shape[1] - padding :] = 0
        types = rng.integers(2, size=ids.shape)
        return self._named({"input_ids": ids, "attention_mask": mask, "token_type_ids": types})

    def generate(self, prompt, count=NEW_TOKENS):
        cache = self._cache(1, 0, np.random.default_rng(0))
        ids, tokens, rows = prompt, [], []
        for step in range(count):
            mask = np.ones((1, len(prompt) + step))
            outputs = self.run(self._step(np.array([ids]), mask, cache))
            rows.append(outputs[self.outputs["logits"].name][0, -1].astype(np.float32))
            ids = [int(rows[-1].argmax())]
            tokens += ids
            cache = {
                name: outputs[self.outputs[name.replace("past_key_values", "present")].name]
                for name in self.pasts
            }
        return Generation(prompt, tokens, np.stack(rows))

    def clear_generation(self, margin=0.05):
        """From a seeded prompt whose tokens vary, and on which rounding cannot change one."""
        for seed in range(1000):
            prompt = np.random.default_rng(seed).integers(self.vocabulary, size=PROMPT_LENGTH)
            generation = self.generate(prompt.tolist())
            if generation.margin >= margin and len(set(generation.tokens)) >= 6:
                return generation
        raise ValueError(f"no prompt gives varied tokens with a margin of {margin}")

    def _cache(self, batch, length, rng):
        shapes = {name: self.inputs[name].shape for name in self.pasts}
        return {
            name: rng.standard_normal((batch, heads, length, size))
            for name, (_, heads, _, size) in shapes.items()
        }

    def _step(self, ids, mask, cache):
        positions = (mask.cumsum(axis=1) - 1)[:, -ids.shape[1] :]
        values = {"input_ids": ids, "attention_mask": mask, "position_ids": positions}
        return self._named(values | cache)

    def _named(self, values):
        return {
            value.name: np.ascontiguousarray(values[name], DTYPES[value.type])
            for name, value in self.inputs.items()
        }

"""What the small decoders of test/data/stored mean, in NumPy. Each gives the logits of every id."""

import math

import ml_dtypes
import numpy as np
from safetensors import deserialize

REALS = {
    "F32": np.float32,
    "F16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
}
TABLE = "model.embed_tokens.weight"
MLP = "model.layers.0.mlp."


def load(folder):
    tensors = {}
    for name, tensor in deserialize((folder / "model.safetensors").read_bytes()):
        if tensor["dtype"] in REALS:
            values = np.frombuffer(tensor["data"], REALS[tensor["dtype"]]).astype(np.float64)
            tensors[name] = values.reshape(tensor["shape"])
        elif tensor["dtype"] == "I32":
            tensors[name] = np.frombuffer(tensor["data"], np.int32).reshape(tensor["shape"])
    return tensors


def softmax(scores):
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def nibbles(words, order=range(8)):
    return (words[..., None] >> 4 * np.array(order) & 15).reshape(len(words), -1)


def layers(weights, ids):
    """Each row is that of a sequence which ends there, since its length decides the rotary."""
    return np.stack([layers_at_once(weights, ids[: end + 1])[-1] for end in range(len(ids))])


def layers_at_once(weights, ids):
    radians = [1, 0.5, 0.25] if len(ids) <= 8 else [0.75, 0.25, 0.125]
    at = np.arange(len(ids))

    def normed(rows):
        return rows / np.sqrt((rows**2).mean(axis=1, keepdims=True) + 1e-5)

    def heads(rows):
        return rows.reshape(-1, 3, 18).swapaxes(0, 1)

    def turned(rows):
        first, second, rest = np.split(heads(rows), [3, 6], axis=2)
        pairs = 1.25 * (first + 1j * second) * np.exp(1j * np.outer(at, radians))
        return np.concatenate([pairs.real, pairs.imag, rest], axis=2)

    x = 1.5 * weights["wte.weight"][ids] + weights["wpe.weight"][at]
    a = normed(x - x.mean(axis=1, keepdims=True)) * weights["ln_f.weight"] + weights["ln_f.bias"]
    b = normed(x) * (1 + weights["ln_f.weight"])
    scores = 2 * np.tanh(0.125 * turned(a) @ turned(b).swapaxes(1, 2) / 2)
    age = at[:, None] - at
    odds = softmax(np.where((age >= 0) & (age < 4), scores, -np.inf))
    mixed = (odds @ heads(b)).swapaxes(0, 1).reshape(-1, 54)
    bent = mixed * (1 + np.vectorize(math.erf)(mixed / math.sqrt(2))) / 2
    return 3 * np.tanh(bent @ weights["wte.weight"].T / 3)


def experts(weights, ids):
    def transposed_matrix(name):
        prefix, order = f"{MLP}experts.{name}_proj.", [0, 4, 1, 5, 2, 6, 3, 7]
        codes, zeros = (nibbles(weights[prefix + key], order) for key in ("qweight", "qzeros"))
        group = np.arange(len(codes)) // 64
        return (codes - zeros[group]) * weights[prefix + "scales"][group]

    a, b, c, d = map(transposed_matrix, ["0.gate", "0.up", "0.down", "1.down"])
    x = weights[TABLE][ids]
    choice = x @ weights[MLP + "gate.weight"].T
    shares = softmax(np.where(choice >= np.sort(choice)[:, -2:-1], choice, -np.inf))
    results = [
        (x @ gate / (1 + np.exp(-x @ gate)) * (x @ up)) @ down
        for gate, up, down in [(a, b, c), (b, a, d), (a, a, d), (b, b, c)]
    ]
    return np.einsum("re,erw->rw", shares, results) @ weights[TABLE].T


def reordered(weights, ids):
    codes, scales, zeros, group = (
        weights[f"{MLP}up_proj.{key}"] for key in ("qweight", "scales", "qzeros", "g_idx")
    )
    # GPTQ stores zero points less one, subtracted from whole words.
    matrix = (nibbles(codes.T).T - nibbles(zeros + 0x11111111)[group]) * scales[group]
    row = np.arange(96)
    return weights[TABLE][ids] @ matrix[:, 8 + row // 16 * 24 + row % 16]


def fp8(weights, ids):
    scales = np.kron(weights[MLP + "up_proj.weight_scale_inv"], np.ones((128, 128)))
    matrix = weights[MLP + "up_proj.weight"] * scales[:132, :136]
    return weights[TABLE][ids] @ matrix[36:].T

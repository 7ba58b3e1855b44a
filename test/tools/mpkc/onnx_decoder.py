"""A small ONNX decoder, of which a test changes one part."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx_graphs import make_model

SIZE, VOCABULARY = 16, 40
END = 2**62
SPEEDS = (1e4 ** -np.arange(0, 1, 2 / SIZE)).astype(np.float32)


class Decoder:
    """Layers of one head, then an activation. `past`, `rows` and `total` are its lengths."""

    layers = 1
    # The names of further inputs, with one integer for each token.
    lists = ()
    tokens = "input_ids"

    def __init__(self):
        self.nodes, self.weights, self.rng = [], [], np.random.default_rng(0)
        self.count = 0

    def op(self, operator, *operands, output=None, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in operands]
        self.count += 1
        output = output or f"n{self.count}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def constant(self, value):
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def branch(self, condition, then, otherwise):
        """An If between the results of two functions."""
        outer, graphs = self.nodes, {}
        for name, make in (("then_branch", then), ("else_branch", otherwise)):
            self.nodes = []
            result = helper.make_empty_tensor_value_info(self.op("Identity", make()))
            graphs[name] = helper.make_graph(self.nodes, name, [], [result])
        self.nodes = outer
        return self.op("If", condition, **graphs)

    def real(self, x):
        return self.op("Cast", x, to=TensorProto.FLOAT)

    def cut(self, x, start, end, axis):
        bounds = (self.op("Unsqueeze", bound, [0]) for bound in (start, end))
        return self.op("Slice", x, *bounds, [axis])

    def linear(self, x, width=SIZE):
        return self.op("MatMul", x, self.rng.normal(0, 0.25, (SIZE, width)))

    def lookup(self, indices, rows):
        return self.op("Gather", self.rng.normal(0, 1, (rows, SIZE)), indices)

    def positions(self):
        return self.op("Range", self.past, self.total, 1)

    def embed(self):
        return self.lookup(self.tokens, VOCABULARY)

    def angles(self):
        positions = self.op("Unsqueeze", self.real(self.positions()), [-1])
        return self.op("Mul", positions, np.tile(SPEEDS, 2))

    def waves(self):
        angles = self.angles()
        return self.op("Cos", angles), self.op("Sin", angles)

    def rotate(self, x):
        op, (cosines, sines) = self.op, self.turn
        low, high = self.cut(x, 0, SIZE // 2, -1), self.cut(x, SIZE // 2, SIZE, -1)
        partners = op("Concat", op("Neg", high), low, axis=-1)
        return op("Add", op("Mul", x, cosines), op("Mul", partners, sines))

    def append(self, past, new):
        return self.op("Concat", past, new, axis=2)

    def keep(self, cache):
        return cache

    def present_of(self, layer, kind):
        return f"present.{layer}.{kind}"

    def adjust(self, scores):
        return self.op("Mul", scores, 0.25)

    def hides(self, distance, key):
        return self.op("Less", distance, 0)

    def mask(self, scores):
        op = self.op
        keys = op("Gather", op("Shape", scores), 3)
        key = op("Range", 0, keys, 1)
        query = op("Range", op("Sub", keys, self.rows), keys, 1)
        distance = op("Sub", op("Unsqueeze", query, [1]), key)
        hidden = op("Or", op("Less", distance, 0), self.hides(distance, key))
        return op("Where", hidden, -1e30, scores)

    def activate(self, x):
        return self.op("Relu", x)

    def results(self, x):
        return {"logits": self.linear(x, VOCABULARY)}

    def attend(self, x, layer):
        op = self.op
        q, k, v = (op("Unsqueeze", self.linear(x), [1]) for _ in "qkv")
        q, new = self.rotate(q), {"key": self.rotate(k), "value": v}
        k, v = (self.append(f"past_key_values.{layer}.{kind}", new[kind]) for kind in new)
        for cache, kind in zip((k, v), new, strict=True):
            self.outputs[self.present_of(layer, kind)] = self.keep(cache)
        scores = self.adjust(op("MatMul", q, op("Transpose", k, perm=[0, 1, 3, 2])))
        return op("Squeeze", op("MatMul", op("Softmax", self.mask(scores)), v), [1])

    def save(self, path):
        op, self.outputs = self.op, {}
        pasts = [f"past_key_values.{n}.{k}" for n in range(self.layers) for k in ("key", "value")]
        self.past = op("Gather", op("Shape", pasts[0]), 2)
        self.rows = op("Gather", op("Shape", self.tokens), 1)
        self.total = op("Add", self.past, self.rows)
        self.turn = self.waves()
        x = self.embed()
        for layer in range(self.layers):
            self.layer = layer
            x = op("Add", x, self.attend(x, layer))
        self.outputs |= self.results(self.activate(self.linear(x)))
        for name, value in self.outputs.items():
            op("Identity", value, output=name)

        declare, real = helper.make_tensor_value_info, TensorProto.FLOAT
        lists = self.tokens, *self.lists
        inputs = [declare(name, TensorProto.INT64, ["batch", "new"]) for name in lists]
        inputs += [declare(name, real, ["batch", 1, "past", SIZE]) for name in pasts]
        outputs = [declare(name, real, None) for name in self.outputs]
        onnx.save(make_model(self.nodes, inputs, outputs, self.weights, opset=20), path)
        return path

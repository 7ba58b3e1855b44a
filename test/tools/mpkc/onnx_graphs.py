"""Builds small ONNX graphs, computing each node's expected outputs as it is added."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx_support import mismatch, oracle, outputs_of
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

MICROSOFT = "com.microsoft"
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
HALVES = (np.dtype(np.float16), BFLOAT16)
# Relative, both to an element and to its tensor's typical one.
TOLERANCES = {"float64": 1e-11, "float32": 3e-5, "float16": 2e-3, "bfloat16": 1.6e-2}


@dataclass
class Value:
    name: str
    array: np.ndarray


def type_code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def declare(name, array):
    return helper.make_tensor_value_info(name, type_code(array.dtype), array.shape)


def for_npy(array):
    return array.astype(np.float32) if array.dtype == BFLOAT16 else array


def make_model(nodes, inputs, outputs, initializers=(), opset=23, domains=(), functions=()):
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers)
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(d, 1) for d in domains)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10, functions=functions)


class Graph:
    """Every node's results are outputs, named after the node, so a failure says which it was."""

    def __init__(self, opset=23):
        self.opset = opset
        self.rng = np.random.default_rng(0)
        self.nodes, self.initializers = [], []
        self.inputs, self.expected = {}, {}

    def input(self, array, dtype=None):
        value = Value(f"x{len(self.inputs)}", np.asarray(array, dtype))
        self.inputs[value.name] = value.array
        return value

    def constant(self, array, dtype=None):
        value = Value(f"w{len(self.initializers)}", np.asarray(array, dtype))
        self.initializers.append(numpy_helper.from_array(value.array, value.name))
        return value

    def normal(self, *shape, dtype=np.float32):
        return self.input(self.rng.standard_normal(shape), dtype)

    def weight(self, *shape, dtype=np.float32):
        return self.constant(self.rng.standard_normal(shape), dtype)

    def integers(self, start, end, *shape, dtype=np.int64):
        return self.input(self.rng.integers(start, end, shape, dtype=dtype))

    def flags(self, *shape):
        return self.input(self.rng.random(shape) < 0.5)

    def add(self, operator, *operands, results=(0,), expect=None, by_spec=False, **attributes):
        """An operand is a Value, None if absent, or a list or number for an int64 constant.
        `results` are the positions of the wanted outputs. Their values are `expect` if that is
        given, else onnxruntime's, else, or with `by_spec`, those of ONNX's own evaluator."""
        operands = [
            x if x is None or isinstance(x, Value) else self.constant(x, np.int64) for x in operands
        ]
        name = f"{operator}_{len(self.nodes)}"
        outputs = [f"{name}.{i}" if i in results else "" for i in range(max(results) + 1)]
        inputs = [x.name if x else "" for x in operands]
        self.nodes.append(helper.make_node(operator, inputs, outputs, name, **attributes))
        if expect is None:
            arrays = self._evaluate({x.name: x.array for x in operands if x}, by_spec)
        else:
            arrays = [expect]
        pairs = zip(filter(None, outputs), arrays, strict=True)
        values = [Value(output, np.asarray(array)) for output, array in pairs]
        self.expected |= {value.name: value.array for value in values}
        return values[0] if len(values) == 1 else values

    def microsoft(self, operator, *operands, **options):
        return self.add(operator, *operands, domain=MICROSOFT, **options)

    def _evaluate(self, arrays, by_spec):
        """Computes 16-bit floats in float32, as evaluators differ in where they round."""
        node = self.nodes[-1]
        half = next((array.dtype for array in arrays.values() if array.dtype in HALVES), None)
        arrays = {n: a.astype(np.float32) if a.dtype in HALVES else a for n, a in arrays.items()}
        inputs = [declare(*pair) for pair in arrays.items()]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        model = make_model([node], inputs, outputs, opset=self.opset, domains=[MICROSOFT])
        try:
            evaluator = None if by_spec else oracle.session(model.SerializeToString())
        except NoKernel:
            evaluator = None
        results = (evaluator or ReferenceEvaluator(model)).run(None, arrays)
        return [
            r.astype(half) if half is not None and r.dtype == np.float32 else r for r in results
        ]

    def save(self, path):
        inputs, outputs = ([declare(*p) for p in d.items()] for d in (self.inputs, self.expected))
        domains = sorted({node.domain for node in self.nodes} - {""})
        model = make_model(self.nodes, inputs, outputs, self.initializers, self.opset, domains)
        onnx.save(model, path)
        return path

    def check(self, mpkc, folder, *options):
        inputs = {name: for_npy(array) for name, array in self.inputs.items()}
        found = outputs_of(mpkc, self.save(folder / "model.onnx"), inputs, folder, *options)
        attributes = {
            node.name: ", ".join(map(helper.printable_attribute, node.attribute))
            for node in self.nodes
        }
        lines = [
            f"{name}({attributes[name.split('.')[0]]}): {problem}"
            for name, problem in problems(found, self.expected).items()
        ]
        assert not lines, "\n".join(lines)


def problems(found, expected):
    assert sorted(found) == sorted(expected)
    wrong = {}
    for name, array in expected.items():
        tolerance = TOLERANCES.get(array.dtype.name, 0)
        sizes = np.abs(array.astype(np.float64)).ravel()
        sizes = sizes[np.isfinite(sizes) & (sizes > 0) & (sizes < 1e30)]
        typical = np.median(sizes) if sizes.size else 0
        if problem := mismatch(found[name], for_npy(array), tolerance, tolerance * typical):
            wrong[name] = problem
    return wrong

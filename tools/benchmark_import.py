"""Measures how the cost of importing and compiling an ONNX file grows with its graph."""

import argparse
import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
from benchmark import ROOT, measure
from onnx import TensorProto, helper

WIDTH, HEADS = 1024, 16
HEAD_SIZE = WIDTH // HEADS


class Graph:
    """Its weights are a file of holes, so they cost nothing unless mpkc reads them."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.weight_bytes = 0

    def input(self, dtype: int, *shape: int | str) -> str:
        self.inputs.append(helper.make_tensor_value_info(f"x{len(self.inputs)}", dtype, shape))
        return self.inputs[-1].name

    def weight(self, *shape: int) -> str:
        size = 4 * math.prod(shape)
        tensor = TensorProto(name=f"w{len(self.weights)}", data_type=TensorProto.FLOAT, dims=shape)
        tensor.data_location = TensorProto.EXTERNAL
        place = {"location": "weights", "offset": self.weight_bytes, "length": size}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self.weights.append(tensor)
        self.weight_bytes += size
        return tensor.name

    def node(self, op: str, *inputs: str) -> str:
        self.nodes.append(helper.make_node(op, inputs, [f"y{len(self.nodes)}"]))
        return str(self.nodes[-1].output[0])

    def linear(self, x: str) -> str:
        return self.node("MatMul", x, self.weight(WIDTH, WIDTH))

    def save(self, output: str, path: Path) -> None:
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self.nodes, "benchmark", self.inputs, outputs, self.weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)])
        path.write_bytes(model.SerializeToString())
        with path.with_name("weights").open("wb") as file:
            file.truncate(self.weight_bytes)


def feed_forward(graph: Graph, x: str) -> str:
    normed = graph.node("RMSNormalization", x, graph.weight(WIDTH))
    return graph.node("Add", x, graph.linear(graph.node("Relu", graph.linear(normed))))


def network(graph: Graph, layers: int) -> str:
    x = graph.input(TensorProto.FLOAT, 128, WIDTH)
    for _ in range(layers):
        x = feed_forward(graph, x)
    return x


def decoder(graph: Graph, layers: int) -> str:
    x = graph.node("Gather", graph.weight(WIDTH, WIDTH), graph.input(TensorProto.INT64, 1, "new"))
    for layer in range(layers):
        normed = graph.node("RMSNormalization", x, graph.weight(WIDTH))
        projections = [graph.linear(normed) for _ in "qkv"]
        pasts = [graph.input(TensorProto.FLOAT, 1, HEADS, "past", HEAD_SIZE) for _ in "kv"]
        results = [f"{name}{layer}" for name in ("attended", "keys", "values")]
        heads: dict[str, Any] = {"q_num_heads": HEADS, "kv_num_heads": HEADS, "is_causal": 1}
        graph.nodes.append(
            helper.make_node("Attention", [*projections, "", *pasts], results, **heads)
        )
        x = feed_forward(graph, graph.node("Add", x, graph.linear(results[0])))
    return graph.linear(x)


def report(mpkc: Path, build: Callable[[Graph, int], str], layers: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        graph, path = Graph(), Path(folder) / "model.onnx"
        graph.save(build(graph, layers), path)
        command = [mpkc, "compile", path, "--target", "h100", "-o", Path(folder) / "out", "--emit"]
        imported, scheduled = measure(*command, "graph-json"), measure(*command, "cuda")
    print(
        f"{build.__name__}, {len(graph.nodes)} nodes, {graph.weight_bytes >> 20} MiB of weights: "
        f"imported in {imported.seconds:.2f} s and {imported.mebibytes:.0f} MiB, "
        f"verified in {scheduled.seconds:.2f} s and {scheduled.mebibytes:.0f} MiB (measured)",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mpkc", type=Path, default=ROOT / "build/bin/mpkc")
    mpkc = parser.parse_args().mpkc
    for build, depths in ((network, (32, 128, 512)), (decoder, (8, 32, 128))):
        for layers in depths:
            report(mpkc, build, layers)


if __name__ == "__main__":
    main()

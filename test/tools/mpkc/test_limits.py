"""A file beyond a limit of docs/limits.md is refused with status 2, in bounded memory."""

import json
import os
import resource
import struct
import subprocess
from itertools import pairwise

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node
from onnx_graphs import declare, make_model
from onnx_support import ROOT

ADDRESS_SPACE = 2 << 30
X = np.ones(2, np.float32)


@pytest.fixture
def refusal(mpkc):
    def run(*arguments):
        result = subprocess.run(
            [mpkc.program, *map(str, arguments)],
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=mpkc.environment,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE,) * 2),
            check=False,
        )
        assert result.returncode == 2, result.stderr[:1000]
        return result.stderr

    return run


@pytest.fixture
def refused_model(refusal, tmp_path):
    """Zeros, which take no room, follow the contents up to `size`."""

    def run(contents, name="model.json", size=None):
        path = tmp_path / name
        path.write_bytes(contents if isinstance(contents, bytes) else json.dumps(contents).encode())
        if size:
            os.truncate(path, size)
        message = refusal("compile", path, "--emit", "graph-ir", "-o", "-")
        assert name in message
        return message

    return run


def test_json(refused_model):
    assert "limit for JSON is 536870912" in refused_model(b"{", size=2**29 + 1)
    assert "more than 16777216 values" in refused_model(b"[" + b"0," * 2**24 + b"0]")
    assert "more than 64 levels" in refused_model(b"[" * 65 + b"]" * 65)
    assert "save it as UTF-8" in refused_model("{}".encode("utf-16"))
    assert "git lfs pull" in refused_model(b"version https://git-lfs.github.com/spec/v1\n")


def test_a_file_of_many_gigabytes_is_not_read(mpkc, tmp_path):
    (tmp_path / "model.json").write_text("{")
    os.truncate(tmp_path / "model.json", 2**36)
    assert "limit for JSON" in mpkc.refusal("compile", tmp_path / "model.json", "-o", "-")
    assert "limit for JSON" in mpkc("verify", tmp_path / "model.json", status=2).stdout


def test_npy(refusal, tmp_path):
    def refused(header):
        (tmp_path / "x.npy").write_bytes(b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header)
        given = ["--input", f"image={tmp_path}/x.npy", "--output-dir", tmp_path]
        return refusal("run", ROOT / "models/edge-detector.json", *given)

    assert "the limit is 65536" in refused(b" " * (2**16 + 1))
    assert "'shape'" in refused(b"{'descr': '<f4', 'shape': (%b)}" % (b"0," * 65))
    assert "'fortran_order'" in refused(b"{'descr': '<f4', 'shape': (0,), 'fortran_order': 0}")


def test_safetensors(refusal, checkpoint):
    def refused(name, contents):
        (checkpoint / name).write_bytes(contents)
        return refusal("compile", checkpoint, "--emit", "graph-ir", "-o", "-")

    def with_header(text):
        return refused("model.safetensors", struct.pack("<Q", len(text)) + text)

    def with_index(shards):
        return refused("model.safetensors.index.json", json.dumps({"weight_map": shards}).encode())

    assert "16777216 bytes" in with_header(b"{" + b" " * 2**24 + b"}")
    assert "1048576 JSON values" in with_header(b"[" + b"0," * 2**20 + b"0]")
    tensor = {"dtype": "U8", "shape": [0] * 65, "data_offsets": [0, 0]}
    assert "at most 64 numbers" in with_header(json.dumps({"a": tensor}).encode())
    (checkpoint / "model.safetensors").unlink()
    assert "at most 1048576 tensors" in with_index(dict.fromkeys(range(2**20 + 1), "a"))
    assert "at most 255 bytes" in with_index({"a": "a/" * 128})


def dynamic(pattern):
    return {"quantization_config": {"quant_method": "gptq", "bits": 4, "dynamic": {pattern: {}}}}


CONFIGS = {
    "from 1 to 1024": {"num_hidden_layers": 1025},
    "from 1 to 16777216": {"vocab_size": 2**24 + 1},
    "at most 1024 key": {"num_attention_heads": 1025, "num_key_value_heads": 1025, "head_dim": 2},
    "at most 512": {"num_experts": 513},
    "at most 65536 experts": {"num_experts": 512, "num_hidden_layers": 129},
    "at most 65536 values": {"quantization_config": {"quant_method": "awq", "a": [0] * 2**16}},
    "at most 2000 characters": dynamic("a" * 2001),
    "more than 100000 steps": dynamic(r"(.*.*)*\d\d\d"),
}


@pytest.mark.parametrize("message", CONFIGS)
def test_config(refused_model, message):
    assert message in refused_model({"model_type": "qwen3_moe", **CONFIGS[message]})


@pytest.mark.parametrize(
    ("key", "most"), [("nodes", 2**15), ("functions", 2**15), ("weights", 2**20)]
)
def test_decoder_graph(refused_model, key, most):
    graph = json.loads((ROOT / "models/tiny-decoder.json").read_text())
    assert f"{key}: expected at most {most}" in refused_model(graph | {key: [0] * (most + 1)})


def test_decoder_graph_heads(refused_model):
    graph = json.loads((ROOT / "models/tiny-decoder.json").read_text())
    for weight in graph["weights"]:
        if ".k_proj." in weight["name"]:
            weight["shape"][0] = 2**24
    for node in graph["nodes"]:
        node |= {"head_size": 2} if "head_size" in node else {}
    assert "at most 1048576 key heads" in refused_model(graph)


def onnx_file(nodes, initializers=(), functions=(), inputs=None):
    outputs = [helper.make_empty_tensor_value_info("y")]
    inputs = inputs or [declare("x", X)]
    model = make_model(nodes, inputs, outputs, initializers, domains=["l"], functions=functions)
    return model.SerializeToString()


def field(number, contents=b"", size=None):
    size, head = size or len(contents), bytes([number << 3 | 2])
    while size >= 0x80:
        head, size = head + bytes([size & 0x7F | 0x80]), size >> 7
    return head + bytes([size]) + contents


def function(name, nodes, **options):
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("l", 1)]
    return helper.make_function("l", name, ["x"], ["y"], nodes, opsets, **options)


def calls(levels, each, leaf=None):
    """Every function calls the one below it `each` times in a row."""

    def row(level):
        names = ["x", *(f"t{n}" for n in range(each - 1)), "y"]
        return [make_node(f"F{level}", [a], [b], domain="l") for a, b in pairwise(names)]

    functions = [function("F0", leaf or [make_node("Neg", ["x"], ["y"])])]
    functions += [function(f"F{level + 1}", row(level)) for level in range(levels)]
    return onnx_file(row(levels), functions=functions)


def nested_graphs(levels):
    graph = b""
    for _ in range(levels):
        graph = field(1, field(5, field(6, graph)))
    return field(7, graph)


def graph_as_argument():
    branch = helper.make_graph([make_node("Unknown", [], ["z"])], "g", [], [declare("z", X)])
    default = helper.make_attribute("body", branch)
    functions = [function("F", [make_node("Neg", ["x"], ["y"])], attribute_protos=[default])]
    return onnx_file([make_node("F", ["x"], ["y"], domain="l")], functions=functions)


def constants(**values):
    return [numpy_helper.from_array(np.array(value), name) for name, value in values.items()]


def slow_shapes(terms, count):
    """Each of `count` nodes takes its shape from a sum of `terms` numbers."""
    nodes = []
    for n in range(count):
        nodes += [
            make_node("Range", ["zero", "terms", "one"], [f"range{n}"]),
            make_node("ReduceMin", [f"range{n}"], [f"least{n}"]),
            make_node("ConstantOfShape", [f"least{n}"], [f"y{n or ''}"]),
        ]
    return onnx_file(nodes, constants(zero=0, one=1, terms=terms))


def chained_shape(length):
    nodes = [make_node("Neg", [f"t{n}"], [f"t{n + 1}"]) for n in range(length)]
    nodes += [make_node("Abs", [f"t{length}"], ["s"]), make_node("Expand", ["x", "s"], ["y"])]
    return onnx_file(nodes, constants(t0=[1] * 9))


def shaped_by(operator, values):
    return onnx_file([make_node(operator, ["x", "list"], ["y"])], constants(list=values))


ONNX_FILES = {
    "more than 4194304 nodes, tensors": lambda: field(7, field(1, field(1) * 2**22)),
    "a name has 4097 bytes": lambda: field(7, field(1, field(3, b"a" * 4097))),
    "nested more than 32": lambda: nested_graphs(32),
    "rank 65; the limit is 64": lambda: onnx_file([], [TensorProto(dims=[1] * 65)]),
    "rank 17; the limit is 16": lambda: onnx_file([], inputs=[declare("x", np.ones([1] * 17))]),
    "nest more than 32": lambda: calls(32, 1),
    "more than 2097152 nodes": lambda: calls(30, 2),
    "more than 536870912 bytes": lambda: calls(
        10, 2, [make_node("Neg", ["x"], ["y"], a="a" * 2**20)]
    ),
    "is a graph": graph_as_argument,
    "it has 4097 inputs": lambda: onnx_file([], inputs=[declare("x", X)] * 4097),
    "'y' has 4097 inputs": lambda: onnx_file([make_node("Sum", ["x"] * 4097, ["y"])]),
    "more than 2048 operators": lambda: onnx_file(
        [make_node("Einsum", ["x"] * 4096, ["y"], equation=",".join("i" * 4096) + "->i")]
    ),
    "at most 16 axes": lambda: shaped_by("Unsqueeze", list(range(2**16))),
    "expected a short list": lambda: shaped_by("Reshape", [1] * (2**16 + 1)),
    "at most 2147418111 elements": lambda: shaped_by("Tile", [2**30]),
    "a shape takes too many steps": lambda: chained_shape(501),
    "shape takes too many steps": lambda: slow_shapes(2**30, 1),
    "shapes take too many steps": lambda: slow_shapes(2**20, 100),
}


@pytest.mark.parametrize("message", ONNX_FILES)
def test_onnx(refused_model, message):
    assert message in refused_model(ONNX_FILES[message](), "model.onnx")


def test_onnx_numbers_outside_raw_data(refused_model):
    count = 2**27 + 1
    heads = b""
    for number in (7, 5, 7):
        heads = field(number, size=len(heads) + count) + heads
    assert "more than 134217728 numbers" in refused_model(heads, "model.onnx", len(heads) + count)


def test_onnx_constants_that_share_their_bytes(refused_model, tmp_path):
    with (tmp_path / "data").open("wb") as file:
        file.truncate(2**26)
    tensor = TensorProto(dims=[2**26], data_type=TensorProto.UINT8)
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="data")
    model = calls(5, 2, [make_node("Constant", [], ["y"], value=tensor)])
    assert "more than 268435456 bytes" in refused_model(model, "model.onnx")


def test_whole_reals_are_integers_and_a_byte_order_mark_is_nothing(mpkc, llama, tmp_path):
    def emitted(text, *options):
        (tmp_path / "given.json").write_text(text, encoding="utf-8")
        given = [tmp_path / "given.json" if word is None else word for word in options]
        return mpkc("compile", *given, "--emit", "task-ir", "-o", "-").stdout

    stored, gptq = ROOT / "test/data/stored", ROOT / "test/data/quantized/gptq-int4-llama"
    schedule = mpkc("compile", llama, "--workers", 2, "--emit", "schedule-json", "-o", "-").stdout
    network = json.loads((ROOT / "models/k-means.json").read_text())
    network["constants"].append({"name": "c", "dtype": "u64", "shape": [], "values": [10**19]})
    for text, *options in [
        ((gptq / "config.json").read_text(), None),
        ((stored / "graph-2-experts.json").read_text(), None),
        (json.dumps(network), None, "--shape", "n=5", "--shape", "d=3", "--shape", "k=2"),
        (schedule, llama, "--schedule", None),
    ]:
        reals = json.dumps(json.loads(text, parse_int=float), indent=1).replace("\n", "\r\n")
        assert emitted("\ufeff" + reals, *options) == emitted(text, *options)


@pytest.mark.parametrize("command", ["inspect", "verify"])
def test_ir_that_is_too_deep_or_too_large(mpkc, tmp_path, command):
    def refusal():
        result = mpkc(command, path, status=2)
        return result.stdout + result.stderr

    path = tmp_path / "model.mlir"
    path.write_text("module attributes {a.b = " + "[" * 100000 + "]" * 100000 + "} {}")
    assert "nests more than 128 levels" in refusal()
    with path.open("r+b") as file:
        file.truncate(3 << 30)
    assert "the limit for IR" in refusal()

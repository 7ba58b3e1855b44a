"""Writes the fuzzers' seeds: test/data and models/, cut down, and a few that are made here."""

import argparse
import io
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
from onnx import TensorProto, helper, numpy_helper

ROOT = Path(__file__).parents[2]
DATA = ROOT / "test/data"
NODE_TESTS = Path("/usr/share/libonnx-testdata/data/node")
SMALL = ["--workers", "2", "--max-context", "64"]


def contents(*patterns):
    return [path.read_bytes() for pattern in patterns for path in sorted(ROOT.glob(pattern))]


def one_layer(folder):
    config = json.loads((folder / "config.json").read_text())
    return config | {"n_layer" if "n_layer" in config else "num_hidden_layers": 1}


def fixed_network(path):
    graph = json.loads(path.read_text())
    for port in graph.get("inputs", []):
        port["shape"] = [4 if isinstance(extent, str) else extent for extent in port["shape"]]
    return graph


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


def compiled(model, *options):
    path = arguments.folder / "model.json"
    path.write_text(json.dumps(model))
    return output_of(arguments.mpkc, "compile", path, *options, "-o", "-")


def programs():
    """Between them they have most kinds of task and of buffer."""
    return [
        (one_layer(DATA / "checkpoints/gpt2-bare-v4"), [*SMALL, "--tensor-parallel", "2"]),
        (one_layer(DATA / "quantized/awq-qwen3-moe"), SMALL),
        (fixed_network(ROOT / "models/k-means.json"), SMALL[:2]),
    ]


def artifact():
    path = arguments.folder / "model.mpk"
    for model, options in programs():
        path.write_bytes(compiled(model, *options))
        yield output_of(arguments.artifact_seed, path)
    yield from contents("test/data/stored/other-abi.mpk")


def config():
    for folder in sorted([*DATA.glob("checkpoints/*/"), *DATA.glob("quantized/*/")]):
        yield one_layer(folder)


def graph():
    yield from contents("models/tiny-decoder.json", "models/custom/graph.json")
    networks = [ROOT / "models/k-means.json", ROOT / "models/edge-detector.json"]
    yield from map(fixed_network, [*networks, *sorted(DATA.glob("stored/graph-*.json"))])
    yield compiled(fixed_network(networks[0]), "--emit", "graph-json")


def npy():
    for dtype, order in [("<f4", "C"), (">i8", "F"), ("|b1", "C"), ("<f2", "F"), ("<u2", "C")]:
        for shape, version in [((), (1, 0)), ((0, 3), (2, 0)), ((2, 1, 3), (3, 0))]:
            file = io.BytesIO()
            np.lib.format.write_array(file, np.ones(shape, dtype, order), version)
            yield file.getvalue()


def node_test(folder):
    """With constants for its short lists, which may decide shapes."""
    model = onnx.load(folder / "model.onnx")
    for index, port in enumerate(model.graph.input):
        if port.type.HasField("tensor_type"):
            tensor = onnx.load_tensor(folder / f"test_data_set_0/input_{index}.pb")
            tensor.name = port.name
            if len(tensor.dims) < 2 and np.prod(tensor.dims) <= 8:
                model.graph.initializer.append(tensor)
    return model


def function_with_attention():
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("local", 1)]
    attend = helper.make_node("Attention", ["b", "b", "b"], ["c"], is_causal=1)
    attend.attribute.add(name="scale", ref_attr_name="factor", type=onnx.AttributeProto.FLOAT)
    body = [helper.make_node("RotaryEmbedding", ["a", "t", "t"], ["b"]), attend]
    function = helper.make_function("local", "F", ["a", "t"], ["c"], body, opsets, ["factor"])
    ports = [helper.make_tensor_value_info(n, TensorProto.FLOAT, [1, 2, 3, 4]) for n in "xy"]
    table = numpy_helper.from_array(np.ones((1, 3, 2), np.float32), "table")
    call = helper.make_node("F", ["x", "table"], ["y"], domain="local", factor=0.5)
    whole = helper.make_graph([call], "seed", ports[:1], ports[1:], [table])
    return helper.make_model(whole, opset_imports=opsets, functions=[function])


def onnx_models():
    by_kind = {}
    for folder in sorted(NODE_TESTS.glob("test_*")):
        model = node_test(folder)
        node = model.graph.node[-1]
        if len(model.graph.node) == 1 and model.ByteSize() < 2000:
            by_kind[node.op_type, len(node.input), len(node.attribute)] = model
    assert by_kind, f"{NODE_TESTS} is missing; install libonnx-testdata"
    for model in [*by_kind.values(), function_with_attention()]:
        yield model.SerializeToString()
    yield from contents("test/data/onnx/genai-int4-zero-points/model.onnx")


PTX_FRAME = """.version 9.0
.target sm_90a
.address_size 64
{}
.visible .entry k( .param .align 8 .b8 given[16] ) .maxntid 64, 1, 1 {{
.reg .pred %p<8>;
.reg .b16 %rs<8>;
.reg .b32 %r<8>, %f<8>;
.reg .b64 %rd<8>, %fd<8>;
{}
ret;
}}
"""
PTX_VARIABLES = """.file 1 "a.cu"
.global .align 4 .u32 table[2] = { 1, 0x2 };
.global .u64 pointer = generic(table)+4;
.extern .shared .align 16 .b8 dynamic[];
.section .debug_str { $name: .b8 0 }"""
PTX_CONTROL = """.local .align 4 .b8 frame[8];
.loc 1 2 3, function_name $name, inlined_at 1 5 6
ld.param.u64 %rd1, [given+8];
$top: mov.u32 %r1, dynamic;
{ .reg .pred done;
setp.eq.u32 done, %r1, %r2;
@!done bra $top;
}
$list: .branchtargets $top, $end;
brx.idx %r1, $list;
$end: ld.global.u32 %r1, [table];"""


def ptx():
    """One statement for each opcode of real kernels, a few to a seed."""
    yield PTX_FRAME.format(PTX_VARIABLES, PTX_CONTROL).encode()
    statements = {}
    for model, options in programs():
        for line in compiled(model, *options, "--emit", "ptx").decode().splitlines():
            found = re.fullmatch(r"\s*([a-z][\w.:]+)\s+((?:%[a-z]+\d+|\d\w*|[][{}+,|\s-])*);", line)
            if found:
                statements[found[1]] = re.sub(r"(%[a-z]+)(\d+)", shorten_register, found[2])
    lines = [f"{opcode} {operands};" for opcode, operands in sorted(statements.items())]
    for first in range(0, len(lines), 6):
        yield PTX_FRAME.format("", "\n".join(lines[first : first + 6])).encode()


def shorten_register(found):
    return f"{found[1]}{int(found[2]) % 8}"


def safetensors_files():
    tensors = {"a": np.ones((2, 3), "f2"), "b": np.ones((), "i8"), "c": np.ones((0, 4), "u1")}
    yield safetensors.numpy.save(tensors, {"format": "pt"})
    yield {"metadata": {"total_size": 8}, "weight_map": {"a": "1.safetensors", "b": "x/./2"}}


def schedule():
    manual = (ROOT / "docs/schedule-format.md").read_text()
    example = json.loads(re.search(r"```json(.*?)```", manual, re.DOTALL)[1])
    yield example
    example["buffers"][1]["inbox"] = True
    yield example | {"gpus": 2, "system_events": example["events"]}
    model, options = programs()[-1]
    yield compiled(model, *options, "--emit", "schedule-json")


def step(kind, **keys):
    return {"type": kind, **keys}


def tokenizer():
    tokens = ["<unk>", "a", "b", "ab", "aa", "Ġ", "▁", "▁a", "<0x0A>", "<0xC3>", "<0x89>", "Ã"]
    model = step("BPE", vocab={token: id for id, token in enumerate(tokens)})
    model["merges"] = ["a b", ["a", "a"], "▁ a"]
    flags = {"single_word": False, "lstrip": True, "rstrip": False}
    added = [{"content": text, "normalized": text == "<pad>", **flags} for text in ("<s>", "<pad>")]
    pieces = [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]
    template = step("TemplateProcessing", single=pieces, special_tokens={"<s>": {"ids": [12]}})
    shared = {"added_tokens": added, "post_processor": template}
    words = {"Regex": r"(?i:'s|'t)|[^\r\n\p{L}]?\p{L}+|\p{N}{1,3}|\s+(?!\S)"}
    by_bytes = step("ByteLevel", add_prefix_space=True, use_regex=True)
    splits = [step("Split", pattern=words, behavior="Isolated", invert=False), step("Digits")]
    yield shared | {
        "model": model | {"ignore_merges": True},
        "normalizer": step("Sequence", normalizers=[step("NFKC"), step("Lowercase")]),
        "pre_tokenizer": step("Sequence", pretokenizers=[*splits, by_bytes]),
        "decoder": by_bytes,
    }
    marks = step("Metaspace", replacement="▁", prepend_scheme="first", split=True)
    replace = step("Replace", pattern={"String": " "}, content="▁")
    trim = step("Strip", strip_left=True, strip_right=True, content=" ", start=1, stop=1)
    decoders = [replace, marks, step("ByteFallback"), step("Fuse"), trim]
    yield shared | {
        "model": model | {"unk_token": "<unk>", "byte_fallback": True, "fuse_unk": True},
        "normalizer": step("Sequence", normalizers=[trim, step("Prepend", prepend="▁"), replace]),
        "pre_tokenizer": marks,
        "decoder": step("Sequence", decoders=decoders),
    }


MAKERS = {
    "artifact": artifact,
    "config": config,
    "graph": graph,
    "npy": npy,
    "onnx": onnx_models,
    "ptx": ptx,
    "safetensors": safetensors_files,
    "schedule": schedule,
    "tokenizer": tokenizer,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("mpkc", type=Path)
parser.add_argument("artifact_seed", type=Path)
parser.add_argument("folder", type=Path, help="gets a folder for each target")
parser.add_argument("targets", nargs="+", choices=MAKERS)
arguments = parser.parse_args()
for target in arguments.targets:
    shutil.rmtree(arguments.folder / target, ignore_errors=True)
    (arguments.folder / target).mkdir(parents=True)
    for number, seed in enumerate(MAKERS[target]()):
        data = seed if isinstance(seed, bytes) else json.dumps(seed).encode()
        (arguments.folder / target / f"{number:03}").write_bytes(data)

import json
import re
from pathlib import Path

import numpy as np
import pytest
from jsonschema import Draft202012Validator
from safetensors.numpy import save_file

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "models/custom/graph.json"
SCHEMA = Draft202012Validator(json.loads((ROOT / "models/graph.schema.json").read_text()))
# Three tasks share these columns unevenly.
WIDTH = 1100

NVVM_MODULE = """target datalayout = "e-i64:64-i128:128-v16:16-v32:32-n16:32:64"
target triple = "nvptx64-nvidia-cuda"
%mpk_task = type { float*, [4 x float*], i8*, i32, [4 x i32], i32, i32, i32, i32 }
TEXT
!nvvmir.version = !{!0}
!0 = !{i32 2, i32 0}"""

# Each row, reversed and times a weight, for rows that one task and one pass cover.
NVVM_FLIP = """
declare float @mpk_weight(%mpk_task*, i32, i32, i32)
declare void @mpk_sync()
define float* @at(float* %base, i32 %index) {
  %element = getelementptr float, float* %base, i32 %index
  ret float* %element
}
define void @flip(%mpk_task* %task) {
  %fields = load %mpk_task, %mpk_task* %task
  %output = extractvalue %mpk_task %fields, 0
  %input = extractvalue %mpk_task %fields, 1, 0
  %bytes = extractvalue %mpk_task %fields, 2
  %width = extractvalue %mpk_task %fields, 3
  %input_width = extractvalue %mpk_task %fields, 4, 0
  %i = extractvalue %mpk_task %fields, 7
  %shared = bitcast i8* %bytes to float*
  %works = icmp ult i32 %i, %width
  br i1 %works, label %put, label %meet
put:
  %from = call float* @at(float* %input, i32 %i)
  %x = load float, float* %from
  %mine = call float* @at(float* %shared, i32 %i)
  store float %x, float* %mine
  br label %meet
meet:
  call void @mpk_sync()
  br i1 %works, label %take, label %done
take:
  %last = sub i32 %input_width, 1
  %j = sub i32 %last, %i
  %other = call float* @at(float* %shared, i32 %j)
  %y = load float, float* %other
  %gain = call float @mpk_weight(%mpk_task* %task, i32 0, i32 0, i32 %i)
  %z = fmul float %y, %gain
  %to = call float* @at(float* %output, i32 %i)
  store float %z, float* %to
  br label %done
done:
  ret void
}"""


@pytest.fixture(scope="module")
def mpkc(assembling_mpkc):
    return assembling_mpkc


def cuda(name, body, inputs=("tile",), before="", **keys):
    """A function that runs `body`, on line 4, for each column `i` of its task."""
    source = [
        before,
        f"__device__ void {name}(const mpk_task *t) {{",
        "  for (unsigned i = t->begin + t->thread; i < t->end; i += t->threads) {",
        body,
        "}}",
    ]
    return {"name": name, "language": "cuda", "inputs": inputs, "source": source} | keys


def nvvm(name, text, inputs=("tile",), **keys):
    """`text` starts on line 4."""
    source = NVVM_MODULE.replace("TEXT", text)
    return {"name": name, "language": "nvvm", "inputs": inputs, "source": source} | keys


def node(name, function, *inputs, **keys):
    return {"name": name, "op": "custom", "function": function, "inputs": inputs} | keys


def declare(name, array):
    return {"name": name, "dtype": f"f{8 * array.itemsize}", "shape": array.shape}


def random(seed, *shape, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def is_close(found, expected):
    return np.linalg.norm(found - expected) < 1e-5 * np.linalg.norm(expected)


TABLE = random(0, WIDTH, WIDTH)


@pytest.fixture
def save(tmp_path):
    """Writes a graph that goes on from the embedding `x`, and gives the arguments that pass it."""

    def save(functions, nodes=None, **weights):
        nodes = nodes or [node("mine", functions[0]["name"], "x")]
        weights = {"table": TABLE} | weights
        graph = {
            "format": "mpk.graph",
            "version": 1,
            "context_length": 64,
            "weights": [declare(name, array) for name, array in weights.items()],
            "functions": functions,
            "nodes": [
                {"name": "ids", "op": "tokens"},
                {"name": "x", "op": "embedding", "tokens": "ids", "table": "table"},
                *nodes,
            ],
            "outputs": {"logits": nodes[-1]["name"]},
        }
        path = tmp_path / "graph.json"
        path.write_text(json.dumps(graph))
        save_file(weights, tmp_path / "weights.safetensors")
        return path, "--weights", tmp_path / "weights.safetensors", "--workers", 3

    return save


@pytest.fixture
def generate(mpkc, tmp_path):
    """The token that each row of logits came from, and the logits."""

    def generate(*model, prompt=(3, 1, 4), **variables):
        path = tmp_path / "logits.npy"
        request = ["--ids", ",".join(map(str, prompt)), "-n", 2, "--ignore-eos", "--logits", path]
        line = mpkc.json("run", *model, *request, **variables)
        return [prompt[-1], line["tokens"][0]], np.load(path)

    return generate


def read_bf16(checkpoint, name):
    data = (checkpoint / "model.safetensors").read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    entry = json.loads(data[8:start])[name]
    begin, end = entry["data_offsets"]
    bits = np.frombuffer(data[start + begin : start + end], np.uint16).astype(np.uint32) << 16
    return bits.view(np.float32).reshape(entry["shape"]).astype(np.float64)


@pytest.fixture(scope="module")
def example(mpkc, tmp_path_factory):
    path = tmp_path_factory.mktemp("custom") / "example.mpk"
    statistics = mpkc.json("compile", EXAMPLE, "--workers", 3, "--precise", "-o", path)
    assert (statistics["spill_bytes"], statistics["stack_bytes"]) == (0, 0)
    return path


def test_the_example_matches_numpy_and_runs_without_compilers(generate, example, llama):
    absent = dict.fromkeys(["MPKC_NVRTC", "MPKC_NVVM", "MPKC_NVJITLINK"], "/nowhere")
    tokens, logits = generate(example, "--weights", llama, "--sanitize", **absent)
    x = read_bf16(llama, "model.embed_tokens.weight")[tokens]
    x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    scores = x * read_bf16(llama, "model.norm.weight") @ read_bf16(llama, "lm_head.weight").T
    assert is_close(logits, 2 * np.tanh(scores / 2))


def test_every_form_gives_the_same_artifact(mpkc, example, tmp_path):
    def emit(model, form, name):
        mpkc("compile", model, "--workers", 3, "--precise", "--emit", form, "-o", tmp_path / name)
        return tmp_path / name

    written = emit(example, "graph-json", "graph.json")
    for path in (EXAMPLE, written):
        SCHEMA.validate(json.loads(path.read_text()))
    graph_ir = emit(written, "graph-ir", "graph.mlir")
    task_ir = emit(graph_ir, "task-ir", "tasks.mlir")
    assert emit(task_ir, "artifact", "again.mpk").read_bytes() == example.read_bytes()


def test_the_verifier_judges_a_custom_task(mpkc, example, tmp_path):
    schedule = json.loads(mpkc("compile", example, "--emit", "schedule-json", "-o", "-").stdout)
    for task in schedule["tasks"]:
        if task["operator"] == "layer_norm":
            task["waits"] = []
    path = tmp_path / "schedule.json"
    path.write_text(json.dumps(schedule))
    refusal = mpkc("compile", example, "--schedule", path, "-o", tmp_path / "x.mpk", status=1)
    assert re.search("layer_norm.*embedding|embedding.*layer_norm", refusal.stderr, re.DOTALL)


def test_each_kind_of_region_and_operand_matches_numpy(save, generate):
    functions = [
        cuda(
            "pairs",
            "t->output[i] = t->inputs[0][2 * i] * PART(t->inputs[0][2 * i + 1]);",
            [{"group": 2, "per": 1}],
            before="#define PART(x) fmaxf(x, 0.25f)",
        ),
        # It is right only if tasks start at multiples of 7.
        cuda(
            "firsts",
            "t->output[i] = t->inputs[0][i - (i - t->begin) % 7] + PART;",
            [{"group": 7}],
            before="constexpr float PART = 0.5f;",
            granule=7,
        ),
        cuda(
            "project",
            "float sum = mpk_weight(t, 1, 0, i);"
            "for (unsigned k = 0; k < t->input_widths[0]; ++k)"
            "  sum += t->inputs[0][k] * mpk_weight(t, 0, i, k);"
            "t->output[i] = sum;",
            ["all"],
            weights=["tile", "tile"],
        ),
        cuda(
            "mix",
            "t->output[i] = t->inputs[0][i] * mpk_weight(t, 0, 0, i)"
            " + t->inputs[1][i / 2] * mpk_weight(t, 1, 0, i / 2)"
            " + t->inputs[2][i % t->input_widths[2]] * mpk_weight(t, 2, 3, i % 5)"
            " + t->inputs[3][t->input_widths[3] - 1 - i] * mpk_weight(t, 3, 0, i % 9);",
            ["tile", {"group": 1, "per": 2}, "all", "all"],
            weights=["tile", {"group": 1, "per": 2}, "all", "all"],
        ),
    ]
    weights = {
        "matrix": random(1, 9, 550, dtype=np.float16),
        "bias": random(2, 9),
        "gain": random(3, WIDTH, dtype=np.float16),
        "half": random(4, 550),
        "small": random(5, 4, 5),
    }
    nodes = [
        node("a", "pairs", "x", width=550),
        node("b", "firsts", "a"),
        node("c", "project", "b", weights=["matrix", "bias"], width=9),
        node("d", "mix", "x", "b", "c", "x", weights=["gain", "half", "small", "bias"]),
    ]
    tokens, logits = generate(*save(functions, nodes, **weights), "--sanitize")

    i = np.arange(WIDTH)
    x = TABLE[tokens].astype(np.float64)
    a = x[:, ::2] * np.maximum(x[:, 1::2], 0.25)
    b = a[:, i[:550] // 7 * 7] + 0.5
    c = b @ weights["matrix"].T + weights["bias"]
    d = x * weights["gain"] + (b * weights["half"])[:, i // 2]
    d += c[:, i % 9] * weights["small"][3, i % 5] + x[:, ::-1] * weights["bias"][i % 9]
    assert is_close(logits, d)


def test_nvvm_ir_has_the_whole_interface_at_two_widths(save, generate):
    flip = nvvm("flip", NVVM_FLIP, ["all"], weights=["tile"], shared_bytes=400)
    table, wide, narrow = random(1, 100, 100), random(2, 100), random(3, 100, dtype=np.float16)
    head = cuda("head", "t->output[i] = t->inputs[0][i];", ["all"])
    nodes = [
        node("a", "flip", "x", weights=["wide"]),
        node("b", "head", "a", width=70),
        node("c", "flip", "b", weights=["narrow"]),
    ]
    model = save([flip, head], nodes, table=table, wide=wide, narrow=narrow[:70])
    tokens, logits = generate(*model, "--sanitize", prompt=range(30))
    assert is_close(logits, (table[tokens][:, ::-1] * wide)[:, :70][:, ::-1] * narrow[:70])


def test_a_decoder_matches_its_built_in_ops_with_the_same_bits_at_any_row_count(
    mpkc, generate, llama, tmp_path
):
    built_in = ROOT / "models/tiny-decoder.json"
    graph = json.loads(built_in.read_text())
    graph["functions"] = [
        cuda(
            "rms_norm",
            "float sum = 0;"
            "for (unsigned k = 0; k < t->width; ++k) sum += t->inputs[0][k] * t->inputs[0][k];"
            "float scale = rsqrtf(sum / t->width + 1e-6f);"
            "t->output[i] = t->inputs[0][i] * scale * mpk_weight(t, 0, 0, i);",
            ["all"],
            weights=["tile"],
        ),
        cuda("add", "t->output[i] = t->inputs[0][i] + t->inputs[1][i];", ["tile", "tile"]),
    ]
    for index, old in enumerate(graph["nodes"]):
        if old["op"] == "rms_norm":
            new = node(old["name"], "rms_norm", old["input"], weights=[old["weight"]])
            graph["nodes"][index] = new
        elif old["op"] == "add":
            graph["nodes"][index] = node(old["name"], "add", *old["inputs"])
    (tmp_path / "graph.json").write_text(json.dumps(graph))
    options = ["--workers", 5, "--precise", "--max-context", 128]
    mpkc("compile", tmp_path / "graph.json", *options, "-o", tmp_path / "custom.mpk")

    def logits(*model):
        return generate(*model, "--weights", llama, prompt=range(100, 170))[1]

    found = logits(tmp_path / "custom.mpk")
    assert is_close(found, logits(built_in, *options))
    for rows in (1, 3, 17):
        assert logits(tmp_path / "custom.mpk", "--prefill-chunk", rows).tobytes() == found.tobytes()


@pytest.mark.parametrize(
    ("function", "finding"),
    [
        (
            cuda("f", "t->output[i] = t->inputs[0][i == t->begin ? 0 : i];"),
            "embedding.output', row 0, column 0",
        ),
        (cuda("f", "t->output[i == t->begin ? 0 : i] = 1;"), "f.output', row 0, column 0"),
        (
            cuda("f", "t->output[i] = const_cast<float *>(t->inputs[0])[i] = 1;"),
            "embedding.output', row 0",
        ),
        (
            cuda("f", "t->output[i] = mpk_weight(t, 0, 0, i);", weights=["tile"]),
            "'table', row 0",
        ),
        (cuda("f", "t->output[i] = state = 1;", before="__device__ float state;"), "a write"),
    ],
    ids=["read", "write", "write-of-an-input", "weight", "variable"],
)
def test_the_sanitizer_finds_an_undeclared_access(mpkc, save, function, finding):
    weights = ["table"] * len(function.get("weights", []))
    model = save([function], [node("mine", "f", "x", weights=weights)])
    report = mpkc("run", *model, "--ids", "1,2", "-n", 1, "--sanitize", status=1).stderr
    assert "undeclared" in report.lower()
    assert finding in report
    assert "custom/f.cu:4" in report


def test_the_sanitizer_finds_a_read_of_another_row_of_the_same_task(mpkc, save):
    # Rows of this width have no padding, so one past the end is the next row's first.
    function = cuda("f", "t->output[i] = t->inputs[0][i + 1];", ["all"])
    model = save([function], table=random(1, 64, 64))
    report = mpkc("run", *model, "--ids", "1,2", "-n", 1, "--sanitize", status=1).stderr
    assert "embedding.output', row 1, column 0" in report
    assert "on row 0" in report


def test_the_sanitizer_finds_a_cached_read_of_an_input(mpkc, save):
    model = save([cuda("f", "t->output[i] = __ldg(t->inputs[0] + i);")])
    assert "ld.global.nc" in mpkc("run", *model, "--ids", 1, "-n", 1, "--sanitize", status=1).stderr


def test_more_shared_memory_than_declared_faults_beside_a_task_that_has_more(mpkc, save):
    body = "t->output[i] = static_cast<volatile float *>(t->shared)[t->thread] = 1;"
    functions = [cuda("fits", body, shared_bytes=2048), cuda("spills", body, shared_bytes=1024)]
    model = save(functions, [node("a", "fits", "x"), node("b", "spills", "a")])
    report = mpkc("run", *model, "--ids", 1, "-n", 1, "--sanitize", status=1).stderr
    assert "ILLEGAL_ADDRESS" in report
    assert "custom/spills.cu:4" in report


def nvvm_f(body, before=""):
    return nvvm("f", f"define void @f(%mpk_task* %task) {{\n{body}\nret void\n}}\n{before}")


UNFIT = {
    "cuda-error": (cuda("f", "t->output[i] = missing;"), 'f.cu(4): error: identifier "missing"'),
    "cuda-other-name": (cuda("g", "") | {"name": "f"}, 'has no member "f"'),
    "include": (cuda("f", "", before="#include <cuda_fp16.h>"), "#include"),
    "noinline": (
        cuda(
            "f",
            "t->output[i] = helper(t->inputs[0][i]);",
            before="__device__ __noinline__ float helper(float x) { return x * x; }",
        ),
        "helperEf was not inlined",
    ),
    "printf": (cuda("f", 'printf("%u", i);'), "vprintf was not inlined"),
    "syncthreads": (cuda("f", "__syncthreads();"), "call mpk_sync()"),
    "static-shared": (
        cuda("f", "__shared__ volatile float s[512]; t->output[i] = s[t->thread];"),
        'declare "shared_bytes"',
    ),
    "exit": (cuda("f", 'asm volatile("exit;");'), "exit instruction"),
    "kernel": (cuda("f", "", before="__global__ void other() {}"), "defines a kernel"),
    "too-much-shared": (cuda("f", "", shared_bytes=1 << 20), "1048576 bytes of shared memory"),
    "nvvm-error": (nvvm_f("%x = nonsense"), "f (5, 5)"),
    "nvvm-invalid": (nvvm_f("%x = add i32 %y, 1\n%y = add i32 %x, 1"), "does not dominate"),
    "nvvm-signature": (nvvm("f", "define void @f(i32 %x) {\nret void\n}"), "found define void"),
    "nvvm-other-name": (nvvm_f("") | {"name": "g"}, "found none"),
    "nvvm-layout": (
        nvvm_f("") | {"source": nvvm_f("")["source"].replace('"e-', '"?-')},
        'found target datalayout = "?-',
    ),
    "nvvm-debug": (
        nvvm_f(
            "%x = add i32 %x, 1",
            '!llvm.module.flags = !{!1}\n!1 = !{i32 2, !"Debug Info Version", i32 3}',
        ),
        "without debug information",
    ),
    "nvvm-undefined": (nvvm_f("call void @absent()", "declare void @absent()"), "absent"),
    "nvvm-barrier": (
        nvvm_f("call void @llvm.nvvm.barrier0()", "declare void @llvm.nvvm.barrier0()"),
        "call mpk_sync()",
    ),
}


@pytest.mark.parametrize(("function", "reason"), UNFIT.values(), ids=UNFIT)
def test_an_unfit_function_is_refused_at_its_node(mpkc, save, tmp_path, function, reason):
    model = save([function])
    refusal = mpkc.refusal("compile", *model, "-o", tmp_path / "model.mpk")
    assert f"{model[0]}: mine: " in refusal.splitlines()[0]
    assert reason in refusal
    assert "runtime/device" not in refusal
    assert not (tmp_path / "model.mpk").exists()


def test_a_warning_that_quotes_source_is_not_taken_for_the_report(mpkc, save, tmp_path):
    model = save([cuda("f", "t->output[i] = 1 / 0; // 999 registers")])
    assert mpkc.json("compile", *model, "-o", tmp_path / "model.mpk")["registers"] <= 128


@pytest.mark.parametrize(
    ("function", "use", "error", "schema_refuses"),
    [
        ({"name": "f(); //"}, {}, "functions[0]: expected a name that is a C identifier", True),
        ({"language": "ptx"}, {}, "functions[0]: expected the language cuda or nvvm", True),
        ({"source": ["", 1]}, {}, "functions[0].source[1]: expected a string", True),
        ({"source": "\0"}, {}, "functions[0]: expected a source of UTF-8 text", False),
        ({"file": "f.cu"}, {}, "functions[0].file: unknown key", True),
        ({"inputs": ["row"]}, {}, 'functions[0].inputs[0]: expected "tile", "all" or', True),
        ({"inputs": [{"group": 0}]}, {}, "functions[0].inputs[0].group: expected", True),
        ({"inputs": ["all"] * 5}, {}, "functions[0]: expected 1 to 4 inputs", True),
        ({"granule": 0}, {}, "functions[0].granule: expected", True),
        ({}, {"function": "g"}, 'nodes[2].function: unknown function "g"', False),
        ({}, {"inputs": []}, "nodes[2].inputs: expected at least one name", True),
        ({}, {"inputs": ["ids"]}, "nodes[2].inputs[0]: expected a node with rows", False),
        ({}, {"weights": ["table"]}, "nodes[2]: expected as many weights", False),
        ({}, {"width": 7}, "nodes[2]: expected input 0 to make 7 groups of 1", False),
    ],
)
def test_a_wrong_declaration_is_refused(mpkc, save, function, use, error, schema_refuses):
    model = save([cuda("f", "") | function], [node("mine", "f", "x") | use])
    assert error in mpkc.refusal("compile", *model, "--emit", "graph-json", "-o", "-")
    assert SCHEMA.is_valid(json.loads(model[0].read_text())) != schema_refuses


def test_no_name_of_a_node_or_weight_reaches_the_source(mpkc, save):
    function = cuda("f", "", weights=["all"])
    model = save([function], [node('"odd node', "f", "x", weights=['"odd'])], **{'"odd': TABLE[0]})
    source = mpkc("compile", *model, "--emit", "cuda", "-o", "-").stdout
    assert function["source"][2] in source
    assert "odd" not in source


@pytest.mark.parametrize(
    ("variable", "package"), [("MPKC_NVVM", "nvidia-nvvm"), ("MPKC_NVJITLINK", "nvidia-nvjitlink")]
)
def test_only_nvvm_ir_needs_the_further_libraries(mpkc, save, tmp_path, variable, package):
    def compile_with(function, status):
        arguments = ["compile", *save([function]), "-o", tmp_path / "model.mpk"]
        return mpkc(*arguments, status=status, **{variable: "/nowhere"}).stderr

    assert f"pip install {package}" in compile_with(nvvm_f(""), 1)
    assert compile_with(cuda("f", ""), 0) == ""

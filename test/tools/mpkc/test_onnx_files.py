"""What an ONNX file can hold besides operators, and how a bad one is refused."""

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from onnx.helper import make_node
from onnx_graphs import BFLOAT16, Graph, declare, make_model, problems, type_code
from onnx_support import attempt, mentions, oracle, outputs_of, refusal_of

X = np.linspace(-2, 3, 6, dtype=np.float32).reshape(2, 3)
W = np.array([10, 20, 30], np.float32)


@pytest.fixture
def write(tmp_path):
    """Writes a model from x to y, unless other inputs or outputs are given."""

    def write(nodes, initializers=(), inputs=None, outputs=None, path=None, **options):
        inputs = [declare("x", X)] if inputs is None else inputs
        outputs = outputs or [unshaped("y")]
        path = path or tmp_path / "model.onnx"
        path.parent.mkdir(parents=True, exist_ok=True)
        model = make_model(nodes, inputs, outputs, initializers, **options)
        path.write_bytes(model.SerializeToString())
        return path

    return write


@pytest.fixture
def run(mpkc, tmp_path):
    return lambda model, **inputs: outputs_of(mpkc, model, inputs, tmp_path, "--precise")


@pytest.fixture
def refused(mpkc, tmp_path):
    def refused(model, *words, inputs=None):
        message = refusal_of(mpkc, model, {"x": X} if inputs is None else inputs, tmp_path)
        assert [word for word in words if not mentions(message, word)] == [], message
        return message

    return refused


def unshaped(name, dtype=np.float32):
    return helper.make_tensor_value_info(name, type_code(dtype), None)


def referring(node, **references):
    for name, outer in references.items():
        node.attribute.add(name=name, ref_attr_name=outer, type=AttributeProto.FLOAT)
    return node


def function(name, inputs, outputs, nodes, **options):
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs, outputs, nodes, opsets, **options)


def test_local_functions_nest_and_take_attributes(write, run):
    # Every scope has a `t` of its own.
    leak = [
        referring(make_node("LeakyRelu", ["a"], ["t"]), alpha="slope"),
        make_node("Add", ["t", "a"], ["b"]),
    ]
    twice = [
        referring(make_node("Leak", ["a"], ["t"], domain="local"), slope="first"),
        make_node("Leak", ["t"], ["b"], domain="local"),
        referring(make_node("Constant", [], ["bound"]), value_float="first"),
        make_node("Clip", ["t", "", "bound"], ["c"]),
    ]
    functions = [
        function("Twice", ["a"], ["b", "c"], twice, attributes=["first"]),
        function(
            "Leak", ["a"], ["b"], leak, attribute_protos=[helper.make_attribute("slope", 0.5)]
        ),
    ]
    nodes = [
        make_node("Twice", ["x"], ["t", "clipped"], domain="local", first=0.25),
        make_node("Twice", ["t"], ["y", "unused"], domain="local", first=3.0),
    ]
    outputs = [unshaped("y"), unshaped("clipped")]
    model = write(nodes, outputs=outputs, domains=["local"], functions=functions)

    def leaked(x, *slopes):
        return x * np.where(x < 0, np.prod(np.add(slopes, 1)), 2 ** len(slopes)).astype(np.float32)

    expected = {"y": leaked(X, 0.25, 0.5, 3, 0.5), "clipped": np.minimum(leaked(X, 0.25), 0.25)}
    assert problems(run(model, x=X), expected) == {}


def test_a_recursive_function_is_refused(write, refused):
    call = make_node("Forever", ["x"], ["y"], domain="local")
    functions = [function("Forever", ["x"], ["y"], [call])]
    refused(write([call], domains=["local"], functions=functions), "Forever")


def external(location, name="w", shape=W.shape, **fields):
    tensor = TensorProto(name=name, dims=shape, data_type=TensorProto.FLOAT)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **fields}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


ADD_W = [make_node("Add", ["x", "w"], ["y"], "add")]


def test_external_data_at_any_offset(write, run, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/whole").write_bytes(W.tobytes())
    # Sparse, so it takes no room.
    with (tmp_path / "parts").open("wb") as file:
        for offset, factor in [(3, 2), (2**32 + 64, 4)]:
            file.seek(offset)
            file.write((W * factor).tobytes())
    weights = [
        external("data/whole", "a"),
        external("parts", "b", offset=3, length=W.nbytes),
        external("parts", "c", offset=2**32 + 64),
    ]
    model = write([make_node("Sum", ["x", "a", "b", "c"], ["y"])], weights)
    assert problems(run(model, x=X), {"y": X + 7 * W}) == {}


@pytest.mark.full
def test_a_tensor_of_over_two_gigabytes(write, run, tmp_path):
    rows, row = 2**19 + 2, np.arange(1024, dtype=np.float32)
    with (tmp_path / "table").open("wb") as file:
        file.seek((rows - 1) * row.nbytes)
        file.write(row.tobytes())
    ids, table = np.array([rows - 1, 0]), external("table", shape=(rows, row.size))
    model = write([make_node("Gather", ["w", "ids"], ["y"])], [table], [declare("ids", ids)])
    assert problems(run(model, ids=ids), {"y": np.stack([row, 0 * row])}) == {}


def test_external_data_behind_the_hub_caches_links(write, run, tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/main"
    write(ADD_W, [external("model.onnx_data")], path=blobs / "1f")
    (blobs / "2e").write_bytes(W.tobytes())
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../blobs/1f")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/2e")
    assert problems(run(snapshot / "model.onnx", x=X), {"y": X + W}) == {}


@pytest.mark.parametrize("location", ["../outside", "inner/../../outside", "{folder}/outside"])
def test_external_data_outside_the_folder_is_refused(write, refused, location, tmp_path):
    (tmp_path / "outside").write_bytes(W.tobytes())
    (tmp_path / "model/inner").mkdir(parents=True)
    weight = external(location.format(folder=tmp_path))
    refused(write(ADD_W, [weight], path=tmp_path / "model/model.onnx"), "outside")


@pytest.mark.parametrize(
    ("location", "fields"),
    [("absent", {}), ("data", {"offset": 4}), ("data", {"length": 8}), ("data", {"offset": -4})],
)
def test_external_data_that_is_not_there_is_refused(write, refused, location, fields, tmp_path):
    (tmp_path / "data").write_bytes(W.tobytes())
    message = refused(write(ADD_W, [external(location, **fields)]))
    assert mentions(message, "w") or mentions(message, location)


def test_initializers_in_typed_fields(mpkc, tmp_path):
    g = Graph()
    for dtype in ["bool", "int8", "uint16", "int64", "uint64", "float16", "bfloat16", "float64"]:
        w = g.constant(np.array([-3, 0, 100]).astype(dtype))
        g.initializers[-1] = helper.make_tensor(w.name, type_code(dtype), [3], w.array)
        x = g.input([1], dtype)
        g.add("Concat", w, x, axis=0, expect=np.concatenate([w.array, x.array]))
    g.check(mpkc, tmp_path, "--precise")


def test_an_initializer_that_is_also_an_input_need_not_be_given(write, run):
    model = write(ADD_W, [numpy_helper.from_array(W, "w")], [declare("x", X), declare("w", W)])
    assert problems(run(model, x=X), {"y": X + W}) == {}


def test_an_output_may_be_an_input_and_have_any_name(write, run, tmp_path):
    name = "../é 100%/y:0"
    model = write([make_node("Neg", ["x"], [name])], outputs=[unshaped(name), unshaped("x")])
    assert problems(run(model, x=X), {name: -X, "x": X}) == {}
    assert (tmp_path / "outputs/%2E.%2F%C3%A9%20100%25%2Fy%3A0.npy").exists()


def test_bfloat16_is_given_as_float32_or_as_bits(write, run):
    x = X.astype(BFLOAT16)
    model = write([make_node("Neg", ["x"], ["y"])], [], [declare("x", x)], [declare("y", x)])
    for given in (x.astype(np.float32), x.view(np.uint16)):
        assert problems(run(model, x=given), {"y": -x}) == {}


def test_symbolic_dimensions_come_from_the_inputs(write, run, refused):
    nodes = [
        make_node("Shape", ["x"], ["rows"], end=1),
        make_node("Concat", ["rest", "rows"], ["shape"], axis=0),
        make_node("Add", ["x", "other"], ["sum"]),
        make_node("Reshape", ["sum", "shape"], ["y"]),
    ]
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", None])
        for name in ("x", "other")
    ]
    model = write(nodes, [numpy_helper.from_array(np.array([-1]), "rest")], inputs)
    refused(model, "rows", inputs={"x": X, "other": X[:1]})
    for x in (X, X.T):
        (expected,) = oracle.session(model).run(None, {"x": x, "other": x})
        assert problems(run(model, x=x, other=x), {"y": expected}) == {}


def test_an_input_that_decides_a_shape_is_asked_for_as_a_constant(mpkc, write, tmp_path):
    inputs = {"x": X, "shape": np.array([3, 2])}
    declared = [declare(*pair) for pair in inputs.items()]
    model = write([make_node("Reshape", ["x", "shape"], ["y"])], inputs=declared)
    run = attempt(mpkc, model, inputs, tmp_path, "--precise")
    assert (run.status, run.constants) == (0, ["shape"]), run.message
    assert problems(run.outputs, {"y": X.reshape(3, 2)}) == {}


def test_data_is_never_folded(mpkc, write, tmp_path):
    x = np.array([3, 2])
    model = write([make_node("Neg", ["x"], ["y"])], [], [declare("x", x)], [declare("y", x)])
    # The second run finds the first one's kernel in the cache.
    for given in (x, x + 5):
        assert problems(outputs_of(mpkc, model, {"x": given}, tmp_path), {"y": -given}) == {}


@pytest.mark.parametrize(
    ("inputs", "name"),
    [
        ({}, "x"),
        ({"x": X, "extra": X}, "extra"),
        ({"x": X.astype(np.float64)}, "x"),
        ({"x": X.T}, "x"),
        ({"x": X.ravel()}, "x"),
    ],
    ids=["missing", "unknown", "dtype", "shape", "rank"],
)
def test_wrong_inputs_are_refused(write, refused, inputs, name):
    refused(write([make_node("Neg", ["x"], ["y"])]), name, inputs=inputs)


def test_all_unsupported_operators_are_listed_at_once(write, refused):
    nodes = [
        make_node("Frobnicate", ["x"], ["a"], "first", domain="example"),
        make_node("Relu", ["a"], ["b"], "fine"),
        make_node("NonZero", ["b"], ["c"], "second"),
        make_node("Relu", ["b"], ["y"], "third", domain="example"),
    ]
    model = write(nodes, outputs=[unshaped("y"), unshaped("c", np.int64)], domains=["example"])
    assert not mentions(refused(model, "Frobnicate", "first", "NonZero", "second", "third"), "fine")


FLOATS = helper.make_tensor_type_proto(TensorProto.FLOAT, [2])


@pytest.mark.parametrize(
    "kind",
    [
        helper.make_tensor_type_proto(TensorProto.STRING, [2]),
        helper.make_sequence_type_proto(FLOATS),
        helper.make_optional_type_proto(FLOATS),
    ],
    ids=["string", "sequence", "optional"],
)
def test_unsupported_types_are_refused(write, refused, kind):
    inputs, outputs = ([helper.make_value_info(name, kind)] for name in ("given", "y"))
    message = refused(
        write([make_node("Identity", ["given"], ["y"])], [], inputs, outputs), inputs={}
    )
    assert mentions(message, "given") or mentions(message, "Identity")


def after_relu(operator, *inputs, **attributes):
    return [
        make_node("Relu", ["x"], ["r"], "fine"),
        make_node(operator, inputs, ["y"], "culprit", **attributes),
    ]


BAD_NODES = {
    "unknown name": after_relu("Add", "r", "nowhere"),
    "own output": after_relu("Add", "r", "y"),
    "missing operand": after_relu("Add", "r"),
    "broadcast": after_relu("Add", "r", "five"),
    "mixed types": after_relu("Add", "r", "seven"),
    "inner sizes": after_relu("MatMul", "r", "five"),
    "element count": after_relu("Reshape", "r", "seven"),
    "axis": after_relu("Softmax", "r", axis=2),
    "permutation": after_relu("Transpose", "r", perm=[1, 1]),
    "attribute value": after_relu("Gelu", "r", approximate="cubic"),
    "attribute type": after_relu("Softmax", "r", axis="last"),
    "cast to string": after_relu("Cast", "r", to=TensorProto.STRING),
}


@pytest.mark.parametrize("fault", BAD_NODES)
def test_a_bad_node_is_refused_with_its_place(write, refused, fault):
    nodes = BAD_NODES[fault]
    constants = {"five": np.ones(5, np.float32), "seven": np.array([7])}
    model = write(nodes, [numpy_helper.from_array(a, name) for name, a in constants.items()])
    message = refused(model, "node[1]", "culprit", nodes[1].op_type)
    assert fault != "unknown name" or "nowhere" in message


def test_a_cycle_is_refused_with_its_place(write, refused):
    nodes = [make_node("Add", ["x", "y"], ["a"], "first"), make_node("Neg", ["a"], ["y"], "second")]
    message = refused(write(nodes))
    places = [("node[0]", "first", "Add"), ("node[1]", "second", "Neg")]
    assert any(all(word in message for word in place) for place in places), message


def test_an_output_that_nothing_makes_is_refused(write, refused):
    refused(write([make_node("Neg", ["x"], ["y"])], outputs=[unshaped("nowhere")]), "nowhere")


@pytest.mark.parametrize(
    ("operator", "indices"),
    [("Gather", [0, 2]), ("Gather", [-3]), ("GatherElements", [[2**32]]), ("GatherND", [[1, 3]])],
)
def test_an_index_out_of_range_fails_the_run(write, refused, operator, indices):
    inputs = {"x": X, "indices": np.array(indices)}
    declared = [declare(*pair) for pair in inputs.items()]
    refused(write([make_node(operator, list(inputs), ["y"])], inputs=declared), inputs=inputs)


def test_a_damaged_file_is_refused(write, refused):
    model = write(ADD_W, [numpy_helper.from_array(W, "w")])
    whole = model.read_bytes()
    for content in (b"", b"version https://git-lfs.github.com/spec/v1\n", whole[: len(whole) // 2]):
        model.write_bytes(content)
        refused(model, "model.onnx")
    short = onnx.load_from_string(whole)
    short.graph.initializer[0].raw_data = W[:2].tobytes()
    onnx.save(short, model)
    refused(model, "w")

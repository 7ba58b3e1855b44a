import json
import re
import shutil

import mpkc
import pytest
import torch
from mock_hub import COMMIT
from tiny import CHECKPOINTS, LLAMA, PROMPT, SMALL, TOKENS

CONFIG = json.loads((LLAMA / "config.json").read_text())


def test_a_module_describes_what_it_binds(module, reference):
    assert (module.workers, module.max_rows, module.page_size) == (2, 8, 16)
    assert (module.vocabulary, module.max_context) == (256, 1024)
    assert set(module.weights) == {
        (name, "bfloat16", tuple(weight.shape)) for name, weight in reference.named_parameters()
    }
    assert module.weight_bytes >= 2 * reference.num_parameters()
    assert [spec[1:] for spec in module.caches] == [("float32", (-1, 16, 2, 32))] * 4
    assert module.cache_bytes_per_position == 4 * 2 * 32 * 4


def test_options_reach_the_compiler(tmp_path):
    options = {"max_context": 96, "page_size": 4, "weight_dtype": torch.float16, "target": "l4"}
    module = mpkc.compile(CONFIG, max_rows=1, cache_dir=tmp_path, **options)
    assert (module.max_context, module.page_size, module.workers) == (96, 4, 58)
    assert {spec.dtype for spec in module.weights} == {"float16"}
    assert any(tmp_path.iterdir())


def test_each_row_of_the_option_table_is_a_keyword():
    table = (CHECKPOINTS.parents[2] / "runtime/program/CompileOptions.def").read_text()
    counts = re.findall(r'MPK_OPTION\(int64_t.*?\.name = "(\w+)"', table, re.DOTALL)
    assert "max_rows" in counts
    for name in counts:
        with pytest.raises(mpkc.BadInput, match=f"{name} is 1000000000000"):
            mpkc.check(CONFIG, **{name: 10**12})
    mpkc.check(CONFIG, **dict.fromkeys(re.findall(r'\.name = "(\w+)"', table)))


def test_a_saved_module_runs(module, tmp_path):
    path = tmp_path / "not UTF-8 \udcff.mpk"
    module.save(path)
    with mpkc.Engine(mpkc.Model(mpkc.compile(path), LLAMA, device="virtual")) as engine:
        assert list(engine.submit(PROMPT, 2)) == TOKENS[:2]


def test_check_says_why_not():
    mpkc.check(CONFIG)
    with pytest.raises(mpkc.BadInput, match="hidden_act"):
        mpkc.check(CONFIG | {"hidden_act": "mish"})


def test_a_missing_compiler_is_a_failure(python):
    code = f"import mpkc; mpkc.compile({str(LLAMA)!r}, cache_bytes=0)"
    assert "mpkc.Failure: " in python("-c", code, status=1, MPKC_NVRTC="/nowhere").stderr


@pytest.mark.parametrize(
    ("model", "options", "error", "message"),
    [
        (LLAMA, {"worker": 2}, TypeError, "'worker'; expected .* workers"),
        (LLAMA, {"workers": 0}, mpkc.BadInput, "workers is 0"),
        (LLAMA, {"workers": 1 << 63}, mpkc.BadInput, "workers is 9223"),
        (LLAMA, {"max_rows": 8.0}, TypeError, "max_rows has type float"),
        (LLAMA, {"max_rows": 65}, mpkc.BadInput, "65"),
        (LLAMA, {"target": "h1000"}, mpkc.BadInput, "h1000"),
        (LLAMA, {"revision": "main"}, mpkc.BadInput, "revision is for hub ids"),
        (LLAMA, {"device": "cpu"}, mpkc.BadInput, "expected auto, cuda, cuda:N or virtual"),
        (CONFIG, {"weight_dtype": torch.float64}, mpkc.BadInput, "'float64' is not supported"),
        (LLAMA, {"quantize": "int3"}, mpkc.BadInput, "int3"),
        ("absent.mpk", {}, mpkc.BadInput, "absent.mpk: no such file"),
        (f"{LLAMA}\0more", {}, mpkc.BadInput, "names nothing"),
        (None, {}, TypeError, "model has type NoneType"),
    ],
)
def test_refusals(model, options, error, message):
    with pytest.raises(error, match=message):
        mpkc.compile(model, **options)


def test_a_hub_id_gives_shapes_first_and_weights_when_bound(hub):
    hub.repositories["tests/plain"] = LLAMA
    module = mpkc.compile("tests/plain", device="virtual", **SMALL)
    assert hub.downloads("tests/plain") == {"config.json"}
    with mpkc.Engine(mpkc.Model(module, "tests/plain", device="virtual")) as engine:
        assert list(engine.submit(PROMPT, 2)) == TOKENS[:2]

    hub.requests.clear()
    mpkc.Model(module, "tests/plain", revision=COMMIT, device="virtual")
    mpkc.check("tests/plain")
    assert not hub.requests


def test_shards_are_downloaded(hub, module, reference, tmp_path):
    copy = type(reference).from_pretrained(LLAMA)
    copy.save_pretrained(tmp_path, max_shard_size="100KB")
    hub.repositories["tests/sharded"] = tmp_path
    with mpkc.Engine(mpkc.Model(module, "tests/sharded", device="virtual")) as engine:
        assert list(engine.submit(PROMPT, 2)) == TOKENS[:2]
    assert "model.safetensors.index.json" in hub.downloads("tests/sharded")


def test_what_the_hub_lacks_is_named(hub, module, tmp_path):
    with pytest.raises(mpkc.BadInput, match="tests/absent: no such file .* HF_TOKEN"):
        mpkc.check("tests/absent")
    shutil.copy(CHECKPOINTS / "llama/config.json", tmp_path)
    hub.repositories["tests/bare"] = tmp_path
    with pytest.raises(mpkc.BadInput, match="at revision v2"):
        mpkc.check("tests/bare", revision="v2")
    with pytest.raises(mpkc.BadInput, match="only safetensors weights are read"):
        mpkc.Model(module, "tests/bare", device="virtual")

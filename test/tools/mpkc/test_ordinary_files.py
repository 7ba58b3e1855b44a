"""Files and arguments as people have them give the clean form's result, or a message that helps."""

import json
import os
import shutil
import zipfile

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 269060552\n"
PROMPT = " naïve  café, 東京 "


@pytest.fixture
def model(checkpoint):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(checkpoint / "tokenizer.json"))
    (checkpoint / "generation_config.json").write_text('{"eos_token_id": 9999}')
    return checkpoint


@pytest.fixture
def run(mpkc):
    def run(model, *request):
        options = ["--workers", 2, "--max-rows", 8, "--precise", "--device", "virtual"]
        lines = mpkc.lines("run", model, *(request or ["--prompt", PROMPT, "-n", 4]), *options)
        return [(line["tokens"], line["text"]) for line in lines]

    return run


def as_windows_saves(text):
    return b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()


def test_byte_order_marks_crlf_and_real_numbers(run, model):
    clean = run(model)
    for path in model.glob("*.json"):
        document = json.loads(path.read_text(), parse_int=float)
        path.write_bytes(as_windows_saves(json.dumps(document, indent=1) + "\n\n"))
    assert run(model) == clean


def test_spaces_accents_and_a_trailing_slash(run, model, tmp_path):
    clean = run(model)
    assert run(f"{model.rename(tmp_path / 'mes modèles (1) [a]')}//") == clean


def test_the_links_of_the_hub_cache(run, model, tmp_path):
    snapshot = tmp_path / "snapshots/0123"
    snapshot.mkdir(parents=True)
    blobs = shutil.copytree(model, tmp_path / "blobs")
    for number, path in enumerate(sorted(blobs.iterdir())):
        path.rename(blobs / str(number))
        (snapshot / path.name).symlink_to(f"../../blobs/{number}")
    assert run(snapshot) == run(model)


def test_a_request_file_with_blank_lines(run, model, tmp_path):
    line = json.dumps({"prompt": PROMPT, "max_tokens": 4.0}, ensure_ascii=False)
    (tmp_path / "a b.jsonl").write_bytes(as_windows_saves(f"\n{line}\n \n\n{line}"))
    assert run(model, "--requests", tmp_path / "a b.jsonl") == 2 * run(model)


@pytest.mark.parametrize("form", [", ", " ", " ,\t", "\n"])
@pytest.mark.parametrize("around", ["{}", " {} ", "[{}]", "{},"])
def test_ids_as_people_type_them(run, model, expected, form, around):
    ids = around.format(form.join(map(str, expected["prompt"])))
    assert run(model, "--ids", ids, "-n", 2)[0][0] == expected["tokens"][:2]


def test_whole_numbers_in_other_spellings(run, model):
    def sampled(count, top_k, seed):
        options = ["-n", count, "--top-k", top_k, "--seed", seed, "--temperature", 2]
        return run(model, "--ids", 1, *options)

    assert sampled("4.0", "1e2", "1e6") == sampled(4, 100, 1000000)


@pytest.mark.parametrize("text", ["2.5", "-1", "-0.0", "1e30", "nan", "0x10", "", "1e-1"])
def test_what_is_no_whole_number_is_refused(mpkc, llama, text):
    assert "expected a whole number" in mpkc.refusal("run", llama, "--ids", 1, "--seed", text)


def test_requests_without_line_ends_are_refused(mpkc, llama):
    assert "longer than 64 MiB" in mpkc.refusal("run", llama, "--requests", "/dev/zero")


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "config.json"])
def test_a_git_lfs_pointer(mpkc, model, name):
    (model / name).write_text(LFS_POINTER)
    message = mpkc.refusal("run", model, "--prompt", "a")
    assert f"{name}: this is a Git LFS pointer" in message
    assert "git lfs pull" in message


@pytest.mark.parametrize("name", ["model.onnx", "model.mpk"])
def test_a_git_lfs_pointer_as_the_model(mpkc, tmp_path, name):
    (tmp_path / name).write_text(LFS_POINTER)
    assert "git lfs pull" in mpkc.refusal("inspect", tmp_path / name)


@pytest.mark.parametrize(
    ("name", "cause", "remedy"),
    [
        ("pytorch_model.bin", "PyTorch pickle", "save_pretrained"),
        ("model-Q4_K_M.gguf", "GGUF", "safetensors release"),
    ],
)
def test_weights_in_another_format(mpkc, checkpoint, artifact, name, cause, remedy):
    def expect_refusal(*model):
        message = mpkc.refusal("run", *model, "--ids", 1)
        assert cause in message
        assert remedy in message

    other = checkpoint / name
    other.write_bytes(b"GGUF\3\0\0\0" + bytes(64))
    if other.suffix == ".bin":
        with zipfile.ZipFile(other, "w") as archive:
            archive.writestr("archive/data.pkl", b"\x80\x02}.")
    shutil.copy(other, checkpoint / "model.safetensors")
    expect_refusal(checkpoint)
    (checkpoint / "model.safetensors").unlink()
    expect_refusal(checkpoint)
    expect_refusal(other)
    expect_refusal(artifact, "--weights", other)
    (checkpoint / "config.json").unlink()
    expect_refusal(checkpoint)


@pytest.mark.parametrize("inner", ["", "adapter_model.safetensors", "adapter_config.json"])
def test_a_lora_adapter(mpkc, checkpoint, inner):
    (checkpoint / "config.json").rename(checkpoint / "adapter_config.json")
    (checkpoint / "model.safetensors").rename(checkpoint / "adapter_model.safetensors")
    message = mpkc.refusal("run", checkpoint / inner, "--ids", 1)
    assert "adapter (LoRA)" in message
    assert "merge_and_unload" in message


def test_a_missing_shard(mpkc, checkpoint):
    shards = [f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
    os.rename(checkpoint / "model.safetensors", checkpoint / shards[0])
    index = {"weight_map": {"model.norm.weight": shards[0], "z.weight": shards[1]}}
    (checkpoint / "model.safetensors.index.json").write_text(json.dumps(index))
    message = mpkc.refusal("run", checkpoint, "--ids", 1)
    assert f'the shard "{shards[1]}" is missing' in message
    assert "fetch it again" in message


def test_an_adapter_beside_the_weights_is_not_passed_over(mpkc, checkpoint):
    (checkpoint / "adapter_config.json").write_text("{}")
    assert "would not apply" in mpkc.refusal("run", checkpoint, "--ids", 1)


@pytest.mark.parametrize(
    "name", ["config.json", "generation_config.json", "tokenizer.json", "model.safetensors"]
)
def test_a_broken_link_is_not_passed_over(mpkc, model, name):
    (model / name).unlink()
    (model / name).symlink_to("../../blobs/gone")
    message = mpkc.refusal("run", model, "--prompt", "a")
    assert f"{name}: a link to ../../blobs/gone, which does not exist" in message


def test_other_ways_to_name_a_hub_model(mpkc, llama, tmp_path):
    repository, commit = tmp_path / "models--me--tiny", 40 * "a"
    shutil.copytree(llama, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    hub = {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    emit = ["--emit", "graph-json", "-o", "-"]
    clean = mpkc("compile", "me/tiny", *emit, **hub).stdout
    assert mpkc("compile", "me/tiny/", *emit, **hub).stdout == clean
    assert "by its hub id" in mpkc.refusal("inspect", "https://huggingface.co/me/tiny", **hub)
    assert "a folder in snapshots/" in mpkc.refusal("inspect", repository, **hub)


@pytest.mark.parametrize(
    ("contents", "remedy"),
    [
        (b'{\n "ids": [1]\n}', "each line is one request"),
        (b'[{"ids": [1]}]', "each line is one request"),
        ('{"prompt": "café au lait"}'.encode("cp1252"), "save it as UTF-8"),
        (b'{"ids": [1], "max_token": 1}', "did you mean 'max_tokens'?"),
    ],
)
def test_a_request_file_of_another_shape(mpkc, llama, tmp_path, contents, remedy):
    (tmp_path / "r.jsonl").write_bytes(contents)
    assert remedy in mpkc.refusal("run", llama, "--requests", tmp_path / "r.jsonl")

"""The command's tokenizer reads the files beside tokenizer.json as AutoTokenizer does."""

import json
import subprocess

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers
from tokenizers.processors import TemplateProcessing
from tokenizers.trainers import BpeTrainer
from transformers import AutoTokenizer
from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX

NEW = ["<tool>", "<pad>", "<img>", "<x>", "<y>", "<mask>", "<|padding|>", "<|endoftext|>", "<bos>"]
NEW += ["<PAD>", "<MASK_TOKEN>", "▁<PRE>", "▁<EOT>"]
WORDS = "call the tool now, then call it again"
TEXTS = [
    WORDS,
    f" {WORDS}",
    f"  {WORDS}\n 12",
    *(
        f"{token}call {token} now{token}"
        for token in [*NEW, "<s>", "</s>", "<own>", "<TOOL>", "<NaN>"]
    ),
]


def trained(tokenizer, **options):
    trainer = BpeTrainer(vocab_size=330, show_progress=False, **options)
    tokenizer.train_from_iterator([WORDS, f" {WORDS}  "], trainer)
    tokenizer.add_special_tokens(["<s>", "</s>", "<unk>", "<own>"])
    start = ("<s>", tokenizer.token_to_id("<s>"))
    tokenizer.post_processor = TemplateProcessing(single="<s> $A", special_tokens=[start])
    return tokenizer


def byte_level(steps=None):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = steps or pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return trained(tokenizer, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())


def spaced():
    return byte_level(pre_tokenizers.ByteLevel(add_prefix_space=True))


def qwen():
    words = pre_tokenizers.Split(Regex(PRETOKENIZE_REGEX), "isolated")
    spelling = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return byte_level(pre_tokenizers.Sequence([words, spelling]))


def with_digits():
    digits = pre_tokenizers.Digits(individual_digits=True)
    spelling = pre_tokenizers.ByteLevel(add_prefix_space=False)
    return byte_level(pre_tokenizers.Sequence([digits, spelling]))


def with_both_ends():
    tokenizer = byte_level()
    ends = [(end, tokenizer.token_to_id(end)) for end in ["</s>", "<s>"]]
    tokenizer.post_processor = TemplateProcessing(single="<s> $A </s>", special_tokens=ends)
    return tokenizer


def lower_case():
    tokenizer = byte_level()
    tokenizer.normalizer = normalizers.Lowercase()
    return tokenizer


def without_template():
    tokenizer = byte_level()
    tokenizer.post_processor = None
    return tokenizer


def pieces(prefix=True):
    tokenizer = Tokenizer(models.BPE(byte_fallback=True))
    marks = [normalizers.Prepend("▁")] * prefix + [normalizers.Replace(" ", "▁")]
    tokenizer.normalizer = normalizers.Sequence(marks)
    to_text = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(to_text + [decoders.Strip(" ", 1)] * prefix)
    return trained(tokenizer, initial_alphabet=sorted(set("".join(TEXTS))))


def token(content, **flags):
    return AddedToken(content, **flags).__getstate__()


def case(name, make=byte_level, named="PreTrainedTokenizerFast", files=None, **config):
    config |= {"tokenizer_class": named} if named else {}
    return pytest.param(make, {"tokenizer_config": config} | (files or {}), id=name)


def model(model_type, **keys):
    return {"config": {"model_type": model_type, **keys}}


TOOL = token("<tool>", special=True)
CASES = [
    case("added", added_tokens_decoder={"900": TOOL}),
    case("added in order", added_tokens_decoder={"1000": TOOL, "999": token("<x>", lstrip=True)}),
    case("added again", added_tokens_decoder={"900": token("<own>", rstrip=True)}),
    case("added from the vocabulary", added_tokens_decoder={"900": token("al")}),
    case("added normalized", lower_case, added_tokens_decoder={"900": {"content": "<tool>"}}),
    case("roles", pad_token="<pad>", eos_token="<tool>", bos_token=None, unk_token="<own>"),
    case("role with flags", pad_token={"__type": "AddedToken", **token("<pad>", lstrip=True)}),
    case("no limit", model_max_length=float("inf"), sep_token='"', pad_token="<NaN>"),
    case("no token", start_token={"id": 1}, cls_token=None, additional_special_tokens=None),
    case("own role", image_token="<img>", mask_token="<mask>", additional_special_tokens=["<x>"]),
    case("further", extra_special_tokens=["<y>", "<x>"], additional_special_tokens=["<tool>"]),
    case("further by name", extra_special_tokens={"image_token": "<img>"}),
    case("the model's own", model_specific_special_tokens={"image_token": "<img>"}),
    case("further, older", extra_special_tokens={}, additional_special_tokens=["<y>", "<x>"]),
    case("split", split_special_tokens=True, added_tokens_decoder={"9": TOOL, "8": token("<x>")}),
    case("map", files={"special_tokens_map": {"pad_token": token("<pad>", rstrip=True)}}),
    case("map wins", pad_token="<x>", files={"special_tokens_map": {"pad_token": "<pad>"}}),
    case("map's list", files={"special_tokens_map": {"additional_special_tokens": ["<x>"]}}),
    case(
        "older list",
        lower_case,
        eos_token="<y>",
        files={"added_tokens": {"<tool>": 901, "<y>": 900}},
    ),
    case(
        "older files are superseded",
        added_tokens_decoder={},
        files={"added_tokens": {"<x>": 900}, "special_tokens_map": {"pad_token": "<pad>"}},
    ),
    case("start not asked for", bos_token="<s>", add_bos_token=False),
    case("start asked for", without_template, bos_token="<s>", add_bos_token=True),
    case("end asked for", pieces, "LlamaTokenizer", add_eos_token=True),
    case("plain class with a space", add_prefix_space=True),
    case("gpt2 with a space", named="GPT2TokenizerFast", add_prefix_space=True),
    case("gpt2 without", spaced, "GPT2Tokenizer"),
    case("codegen with a space", named="CodeGenTokenizer", add_prefix_space=True),
    case("cohere", with_digits, "CohereTokenizer"),
    case("roberta", with_both_ends, "RobertaTokenizer", add_prefix_space=True),
    case("qwen 3.5", qwen, "Qwen3_5Tokenizer", add_prefix_space=True),
    case("gpt2 by type", named=None, add_prefix_space=True, files=model("gpt2")),
    case(
        "gpt2 by the model's config",
        named=None,
        add_prefix_space=True,
        files=model("llama", tokenizer_class="GPT2Tokenizer"),
    ),
    case("neox", named="GPTNeoXTokenizer", add_prefix_space=True, files=model("gpt_neox")),
    case("qwen", qwen, "Qwen2Tokenizer", add_prefix_space=True, files=model("qwen3")),
    case("qwen insists", qwen, "LlamaTokenizerFast", files=model("qwen2")),
    case("gemma", lambda: pieces(prefix=False), "GemmaTokenizer", files=model("gemma2")),
    case("llama", pieces, "LlamaTokenizer", files=model("llama")),
    case("llama legacy", pieces, "LlamaTokenizer", legacy=True, add_prefix_space=None),
    case("llama without a space", pieces, "LlamaTokenizer", add_prefix_space=False),
    case("llama with a space", lambda: pieces(prefix=False), "LlamaTokenizerFast"),
    case("llama in name only", named="LlamaTokenizerFast", add_prefix_space=True),
    case("code llama", pieces, "CodeLlamaTokenizer", legacy=None),
    case("llama with no class", pieces, None, add_prefix_space=False, files=model("llama")),
    *(
        case(name, pieces, "LlamaTokenizer", add_prefix_space=False, files=model(name))
        for name in ["mistral", "mixtral", "phi3"]
    ),
]


def save(folder, tokenizer, files):
    tokenizer.save(str(folder / "tokenizer.json"))
    for name, contents in files.items():
        (folder / f"{name}.json").write_text(json.dumps(contents))


def ask(build_dir, path, requests):
    lines = "".join(json.dumps(request) + "\n" for request in requests)
    program = build_dir / "test/bin/tokenize-lines"
    output = subprocess.check_output([program, path], input=lines, text=True)
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.parametrize(("make", "files"), CASES)
def test_ids_and_text_are_those_of_transformers(build_dir, tmp_path, make, files):
    save(tmp_path, make(), files)
    reference = AutoTokenizer.from_pretrained(tmp_path)
    expected = [reference.encode(text) for text in TEXTS]
    assert ask(build_dir, tmp_path / "tokenizer.json", TEXTS) == expected
    rests = [ids[1:] for ids in expected]
    texts = ask(build_dir, tmp_path / "tokenizer.json", [{"prompt": [], "ids": r} for r in rests])
    assert [bytes(text).decode() for text in texts] == [reference.decode(ids) for ids in rests]


def test_a_class_drops_no_step_and_no_token_of_the_file(build_dir, tmp_path):
    tokenizer = with_digits()
    config = {"tokenizer_class": "GPT2Tokenizer", "added_tokens_decoder": {}}
    save(tmp_path, tokenizer, {"tokenizer_config": config})
    text = "call  12<own>"
    assert ask(build_dir, tmp_path / "tokenizer.json", [text]) == [tokenizer.encode(text).ids]


def test_a_file_of_another_name_stands_alone(build_dir, tmp_path):
    tokenizer = byte_level()
    save(tmp_path, tokenizer, {"tokenizer_config": {"pad_token": "<pad>"}})
    other = (tmp_path / "tokenizer.json").rename(tmp_path / "other.json")
    assert ask(build_dir, other, ["<pad>"]) == [tokenizer.encode("<pad>").ids]

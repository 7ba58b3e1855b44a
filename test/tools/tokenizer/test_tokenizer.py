"""Byte-level tokenizers, compared with the tokenizers package."""

import json

import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from tokenizer_comparison import compare, every_character, make_texts
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors
from tokenizers.pre_tokenizers import ByteLevel, Digits, Sequence, Split
from tokenizers.trainers import BpeTrainer

LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN_WORDS = LLAMA3_WORDS.replace("{1,3}", "")
O200K_WORDS = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def train(steps, normalizer=None, alphabet=None, special=(), **options):
    tokenizer = Tokenizer(models.BPE(**options))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = Sequence(steps)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = BpeTrainer(
        vocab_size=2000,
        initial_alphabet=ByteLevel.alphabet() if alphabet is None else [],
        limit_alphabet=alphabet or 256,
        special_tokens=list(special),
        show_progress=False,
    )
    tokenizer.train_from_iterator(make_texts(0, 1000), trainer)
    return tokenizer


def words(pattern, behavior="isolated", invert=False):
    return [Split(pattern, behavior, invert), ByteLevel(add_prefix_space=False, use_regex=False)]


def llama3():
    tokenizer = train(words(Regex(LLAMA3_WORDS)), ignore_merges=True)
    # Without some of its merges, whole words are reached only through ignore_merges.
    description = json.loads(tokenizer.to_str())
    del description["model"]["merges"][::7]
    tokenizer = Tokenizer.from_str(json.dumps(description))
    tokenizer.add_special_tokens(["<|begin_of_text|>", "<|eot_id|>"])
    begin = ("<|begin_of_text|>", tokenizer.token_to_id("<|begin_of_text|>"))
    template = processors.TemplateProcessing(single=f"{begin[0]} $A", special_tokens=[begin])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


def qwen():
    tokenizer = train(words(Regex(QWEN_WORDS)), normalizers.NFC())
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
    tokenizer.post_processor = processors.ByteLevel()
    return tokenizer


def phi4_mini():
    tokenizer = train(words(Regex(O200K_WORDS), "removed", invert=True))
    tokenizer.add_special_tokens(["<|endoftext|>", "<|endofprompt|>"])
    roles = ["<|assistant|>", "<|end|>", "<|user|>", "<|system|>"]
    tokenizer.add_special_tokens(
        [AddedToken(role, rstrip=True, normalized=False) for role in roles]
    )
    tokenizer.post_processor = processors.ByteLevel()
    return tokenizer


def gpt_neox():
    tokenizer = train(
        [ByteLevel(add_prefix_space=False)],
        normalizers.NFC(),
        special=["<|endoftext|>", "<|padding|>"],
    )
    tokenizer.add_tokens([AddedToken(" " * n, normalized=True) for n in range(24, 1, -1)])
    tokenizer.post_processor = processors.ByteLevel()
    return tokenizer


def added_token_flags():
    tokenizer = train([ByteLevel(add_prefix_space=True)], normalizers.NFKC())
    for bits in range(16):
        names = ["single_word", "lstrip", "rstrip", "normalized"]
        flags = {name: bool(bits >> bit & 1) for bit, name in enumerate(names)}
        tokenizer.add_tokens([AddedToken(f"ﬁ{bits}", **flags)])
    tokenizer.add_tokens(["  ", "\n\n", "capital", "Ġé", "世界 é"])
    return tokenizer


def digit_runs():
    normalizer = normalizers.Sequence([normalizers.NFKD(), normalizers.NFC()])
    return train([Digits(individual_digits=False), ByteLevel()], normalizer)


PIPELINES = {
    "llama3": llama3,
    "qwen": qwen,
    "phi4-mini": phi4_mini,
    "gpt-neox": gpt_neox,
    "cut-after-spelling": lambda: train([ByteLevel(), Digits(), Split("Ġ", "merged_with_next")]),
    "added-token-flags": added_token_flags,
    "digit-runs": digit_runs,
    "nfd": lambda: train([ByteLevel()], normalizers.NFD()),
    "nfkd": lambda: train([ByteLevel()], normalizers.NFKD()),
    "literal-removed": lambda: train(words(".", "removed")),
    "inverted-removed": lambda: train(words(Regex(r"\p{L}+|\d"), "removed", invert=True)),
    "empty-matches": lambda: train(words(Regex(r"\d*|(?<=a)"))),
    "bytes-dropped": lambda: train([ByteLevel()], alphabet=100),
    "bytes-unknown": lambda: train([ByteLevel()], alphabet=100, special=["<u>"], unk_token="<u>"),
    "bytes-fused": lambda: train(
        [ByteLevel()], alphabet=100, special=["<u>"], unk_token="<u>", fuse_unk=True
    ),
}


@pytest.mark.parametrize(
    "model",
    [
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        pytest.param("openai-community/gpt2", marks=pytest.mark.full),
    ],
)
def test_published_tokenizer(build_dir, model):
    try:
        path = hf_hub_download(model, "tokenizer.json")
    except LocalEntryNotFoundError:
        pytest.skip("the file is not cached, and the hub cannot be reached")
    compare(build_dir, path)


@pytest.mark.parametrize("name", PIPELINES)
def test_trained_tokenizer(build_dir, tmp_path, name):
    path = tmp_path / "tokenizer.json"
    PIPELINES[name]().save(str(path))
    compare(build_dir, path, every_character() if name in ("qwen", "phi4-mini") else ())

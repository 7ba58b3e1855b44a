"""Byte-level tokenizers, compared with the tokenizers package."""

import json
import random
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from tokenizer_comparison import CHARACTERS, ask, compare, every_character, make_texts
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors
from tokenizers.pre_tokenizers import (
    ByteLevel,
    CharDelimiterSplit,
    Digits,
    Metaspace,
    Punctuation,
    Sequence,
    Split,
    Whitespace,
    WhitespaceSplit,
)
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
# DeepSeek's first tokenizers cut in several steps, by lists of letters that are shortened here.
DEEPSEEK_CUTS = [
    "[\r\n]",
    r"\s?[A-Za-zµÀ-ÖØ-öø-ƺΆΈ-Ίа-яﬀ-ﬆ𐐀-𐑏]+",
    r"\s?[!-/:-~！-／：-～‘-‟　-。]+",
    r"\s+$",
    "[一-龥ࠀ-一가-퟿]+",
]
DEEPSEEK3_CUTS = [
    r"\p{N}{1,3}",
    "[一-龥぀-ゟ゠-ヿ]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
    r"| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
]
BYTES = ByteLevel(add_prefix_space=False, use_regex=False)
CASES = Path(__file__).parents[3].parent / "shared/cases/ordinary"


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
    return [Split(pattern, behavior, invert), BYTES]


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


def cuts(patterns):
    return [Split(Regex(pattern), "isolated") for pattern in patterns]


def falcon():
    steps = [Punctuation("contiguous"), ByteLevel(add_prefix_space=False), Digits()]
    return train([*steps, *cuts(["[0-9][0-9][0-9]"])])


PIPELINES = {
    "deepseek": lambda: train([*cuts(DEEPSEEK_CUTS), Digits(individual_digits=True), BYTES]),
    "deepseek3": lambda: train([*cuts(DEEPSEEK3_CUTS), BYTES], normalizers.Sequence([])),
    "falcon": falcon,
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


def compare_cuts(build_dir, tmp_path, step, texts):
    """The start of each word is marked, so that no wrong cut hides behind the merges."""
    alphabet = {letter: id for id, letter in enumerate(sorted(ByteLevel.alphabet()))}
    tokenizer = Tokenizer(models.BPE(alphabet, []))
    mark = Metaspace("\x01", split=False)
    tokenizer.pre_tokenizer = Sequence([step, mark, BYTES])
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    answers = ask(build_dir, tmp_path / "tokenizer.json", texts)
    for text, expected, found in zip(
        texts, tokenizer.encode_batch_fast(texts), answers, strict=True
    ):
        assert found == expected.ids, (step, ascii(text))


@pytest.mark.parametrize(
    "step",
    [
        *map(Punctuation, ["contiguous", "merged_with_next", "merged_with_previous", "removed"]),
        CharDelimiterSplit("é"),
        Whitespace(),
        WhitespaceSplit(),
    ],
    ids=repr,
)
def test_steps_that_cut(build_dir, tmp_path, step):
    compare_cuts(build_dir, tmp_path, step, make_texts(3, 300))


def test_punctuation_is_that_of_the_package_in_every_version_of_unicode(build_dir, tmp_path):
    characters = [chr(code) for code in range(0x20000) if not 0xD800 <= code < 0xE000]
    texts = ["".join(characters[at : at + 64]) for at in range(0, len(characters), 64)]
    compare_cuts(build_dir, tmp_path, Punctuation(), texts)


def test_words_have_the_characters_that_the_package_gives_them(build_dir, tmp_path):
    texts = ["a".join(CHARACTERS[at : at + 64]) for at in range(0, len(CHARACTERS), 64)]
    compare_cuts(build_dir, tmp_path, Whitespace(), texts)


def test_random_patterns(build_dir, tmp_path):
    """Their parts are those that other dialects of regular expressions read differently."""
    atoms = r"""
        a e . \w \W \h \d \s \S \N \O \p{Han} \p{Cyrillic} \p{^L} [[:upper:]] \p{Punct}
        [a-z&&[^aeiou]] [^(\s|[.,!?…。，])] \x{e9} \u4f60 (?i:ss) (?i:ſ) (?i:\p{Lu}) (?m:.) (?W:\w)
    """.split()  # noqa: SIM905
    repeats = ["", "", "", "?", "+", "*", "+?", "++", "{,2}", "{2}?", "{1,2}+"]
    anchors = ["", "", "", "", "^", "$", r"\b", r"\B", r"\A", r"\Z", r"\z", r"\G", r"(?<=\d+)"]
    rng = random.Random(4)
    texts = make_texts(5, 40)
    for _ in range(60):
        terms = [rng.choice(anchors) + rng.choice(atoms) + rng.choice(repeats) for _ in range(4)]
        pattern = "{}{}|{}|{}".format(*terms) + rng.choice(anchors)
        compare_cuts(build_dir, tmp_path, Split(Regex(pattern), "isolated"), texts)


@pytest.mark.parametrize("name", ["added-token-in-config", "end-anchor", "punctuation-step"])
def test_ordinary_files(build_dir, name):
    folder = CASES / f"tokenizer-{name}"
    if not folder.exists():
        pytest.skip("the cases from outside the repository are absent")
    expected = json.loads((folder / "expected.json").read_text())
    assert ask(build_dir, folder / "tokenizer.json", [expected["text"]]) == [expected["ids"]]

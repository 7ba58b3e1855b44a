"""Compares ids and text with those of the tokenizers package."""

import json
import random
import subprocess
import unicodedata

import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors
from tokenizers.pre_tokenizers import ByteLevel, Digits, Sequence, Split
from tokenizers.trainers import BpeTrainer

LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN_WORDS = LLAMA3_WORDS.replace("{1,3}", "")

PROSE = """
The capital of France is Paris. I'm sure they'll say it's 1,234,567.89 km; DON'T, WE'VE, she'ſ
def f(x_1): return x**2  # <b>naïve</b> https://example.org/a?b=c&d=%20 Straße İstanbul ǅ ﬁn
Привет, мир! Γειά σου مرحبا ١٢٣ שָׁלוֹם नमस्ते क़ि ४५ สวัสดี 你好，世界。 こんにちは ｶﾞ 한국어 Việt
½ ² Ⅻ ㈱ Ⓐ Å Ω 𝒜𝟗 😀 👩‍👩‍👧 👍🏽 🇫🇷 ❤️ 🫠 Ġ Ċ é <| |> ﷺ
""".split()  # noqa: SIM905
SPACES = [*" \t\n\r\v\f\0\x1c\x7f\x85\xa0\u180e\u2003\u200b\u2028\u3000\ufeff", "\r\n", "   "]
MARKS = "\u0301\u0308\u0323\u0327\u0344\u0345\u05b4\u093c\u0f73\u3099"
JAMO = "\u1100\u1112\u1161\u1175\u11a7\u11a8\u11c2\uac00\uac01"
# The two sides know different versions of Unicode, so these come from one that all of them know.
CHARACTERS = [
    character
    for character in map(chr, range(0x20000))
    if unicodedata.ucd_3_2_0.category(character) not in ("Cn", "Cs", "Co")
]


def make_texts(seed, count, added=()):
    rng = random.Random(seed)
    makers = [
        lambda: " " + rng.choice(PROSE),
        lambda: " " + rng.choice(PROSE),
        lambda: rng.choice(PROSE),
        lambda: rng.choice(SPACES) * rng.randint(1, 3),
        lambda: str(rng.randrange(10 ** rng.randint(1, 9))),
        lambda: rng.choice("aeoA=") + "".join(rng.choices(MARKS, k=rng.randint(1, 4))),
        lambda: "".join(rng.choices(JAMO, k=3)),
        lambda: "".join(rng.choices(CHARACTERS, k=rng.randint(1, 3))),
        lambda: chr(rng.randrange(0x250)) * rng.randint(1, 9),
        lambda: rng.choice(added or PROSE),
        lambda: rng.choice(added or PROSE)[:-1],
    ]
    return ["".join(rng.choice(makers)() for _ in range(rng.randrange(25))) for _ in range(count)]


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


def compare(build_dir, path, extra_texts=()):
    reference = Tokenizer.from_file(str(path))
    added = [token.content for _, token in sorted(reference.get_added_tokens_decoder().items())]
    texts = [*make_texts(1, 2000, added), *extra_texts]
    expected_ids = [encoding.ids for encoding in reference.encode_batch(texts)]

    # Shuffled ids cut characters apart, and the last few have no token.
    rng = random.Random(2)
    size = reference.get_vocab_size()
    id_lists = expected_ids + [rng.sample(ids, len(ids)) for ids in expected_ids[:1000]]
    id_lists.append(list(range(size + 3)))

    output = subprocess.check_output(
        [build_dir / "test/bin/tokenize-lines", path],
        input="".join(json.dumps(request) + "\n" for request in texts + id_lists),
        text=True,
    )
    answers = [json.loads(line) for line in output.splitlines()]
    for text, expected, found in zip(texts, expected_ids, answers[: len(texts)], strict=True):
        assert found == expected, ascii(text)
    for ids, found in zip(id_lists, answers[len(texts) :], strict=True):
        assert bytes(found).decode() == reference.decode(ids, skip_special_tokens=False), ids


def every_character():
    """Each character beside a letter, a digit, a mark of punctuation and a space."""
    for start in range(0, len(CHARACTERS), 50):
        yield "".join(f"a{c}1{c}. {c}'s" for c in CHARACTERS[start : start + 50])


@pytest.mark.parametrize("model", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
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
    compare(build_dir, path, every_character() if name == "qwen" else ())

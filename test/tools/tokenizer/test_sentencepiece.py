"""Tokenizers in the style of SentencePiece, compared with the tokenizers package."""

import functools
import itertools
import json
import random
import string

import pytest
from tokenizer_comparison import ask, compare, every_character, make_texts
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers
from tokenizers.processors import TemplateProcessing
from tokenizers.trainers import BpeTrainer

MARK = "▁"
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
SCHEMES = ["always", "first", "never"]
BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
TO_MARKS = normalizers.Replace(" ", MARK)
TO_TEXT = [decoders.Replace(MARK, " "), decoders.ByteFallback(), decoders.Fuse()]


@functools.cache
def trained_pieces():
    """Trained on uncut texts, so that a wrong cut changes the ids."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend(MARK), TO_MARKS])
    trainer = BpeTrainer(vocab_size=1500, limit_alphabet=150, show_progress=False)
    tokenizer.train_from_iterator(make_texts(0, 1000), trainer)
    return sorted(tokenizer.get_vocab(), key=tokenizer.token_to_id)


def make(pieces=None, byte_tokens=BYTES, **options):
    """As in a converted SentencePiece model, every way to join two pieces into one is a merge."""
    pieces = pieces or trained_pieces()
    tokens = dict.fromkeys(["<unk>", "<s>", "</s>", *byte_tokens, *pieces])
    vocabulary = {token: index for index, token in enumerate(tokens)}
    merges = [
        (piece[:cut], piece[cut:])
        for piece in pieces
        for cut in range(1, len(piece))
        if piece[:cut] in vocabulary and piece[cut:] in vocabulary
    ]
    options = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True, **options}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, **options))
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    tokenizer.post_processor = TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    tokenizer.decoder = decoders.Sequence([*TO_TEXT, decoders.Strip(" ", 1)])
    return tokenizer


def llama2():
    """Also TinyLlama, and the first files of Mistral v0.1 and Mixtral."""
    tokenizer = make()
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend(MARK), TO_MARKS])
    return tokenizer


def llama2_with_normalized_specials():
    tokenizer = llama2()
    tokenizer.add_special_tokens([AddedToken(s, normalized=True) for s in ["<s>", "</s>", "<pad>"]])
    return tokenizer


def mistral(**options):
    """Mistral v0.3, and the later files of v0.1 and Mixtral."""
    tokenizer = make(**options)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.add_special_tokens(["[INST]", "[/INST]", *(f"[control_{n}]" for n in range(8, 20))])
    return tokenizer


def phi3():
    tokenizer = llama2()
    roles = ["</s>", "<|assistant|>", "<|system|>", "<|end|>", "<|user|>"]
    tokenizer.add_special_tokens(["<|endoftext|>"])
    tokenizer.add_special_tokens(
        [AddedToken(role, rstrip=True, normalized=False) for role in roles]
    )
    tokenizer.post_processor = TemplateProcessing(single="$A")
    return tokenizer


def gemma2(pieces=None, unused=10):
    tokenizer = make(pieces, ["\t" if token == "<0x09>" else token for token in BYTES])
    tokenizer.normalizer = TO_MARKS
    tokenizer.decoder = decoders.Sequence(TO_TEXT)
    runs = [character * length for character in "\n\t" + MARK for length in range(2, 6)]
    plain = [*runs, "\n", "<b>", "</b>", *(f"<unused{n}>" for n in range(unused))]
    tokenizer.add_tokens([AddedToken(content, normalized=False) for content in plain])
    tokenizer.add_special_tokens(["<start_of_turn>", "<end_of_turn>"])
    return tokenizer


def gemma3(**options):
    tokenizer = gemma2(**options)
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    return tokenizer


FAMILIES = {
    "llama2": llama2,
    "llama2-normalized-specials": llama2_with_normalized_specials,
    "mistral": mistral,
    "phi3": phi3,
    "gemma2": gemma2,
    "gemma3": gemma3,
    "some-bytes": lambda: mistral(byte_tokens=BYTES[:0xE3]),
    "some-bytes-unfused": lambda: mistral(byte_tokens=BYTES[:0xE3], fuse_unk=False),
    "no-fallback": lambda: mistral(byte_fallback=False),
    "no-unknown": lambda: mistral(byte_fallback=False, unk_token=None),
}

NORMALIZERS = [
    normalizers.NFC(),
    normalizers.NFD(),
    normalizers.NFKC(),
    normalizers.NFKD(),
    normalizers.Lowercase(),
    normalizers.Strip(left=True, right=False),
    normalizers.Strip(left=False, right=True),
    normalizers.Strip(),
    normalizers.Prepend(MARK),
    normalizers.Prepend("a 1"),
    TO_MARKS,
    normalizers.Replace("a", ""),
    normalizers.Replace("Th", "1 $0"),
    normalizers.Replace(Regex(" {2,}"), " "),
    normalizers.Replace(Regex(r"[\t\n\d]+"), "e."),
]

DECODERS = {
    "empty-matches": [decoders.Replace(Regex(r"\d*"), "-")],
    "empty-string": [decoders.Replace("", "-")],
    "strip-each": [decoders.Strip(MARK, 2)],
    "strip-all": [decoders.Fuse(), decoders.Strip(MARK, 3)],
    "bytes-then-metaspace": [decoders.ByteFallback(), decoders.Metaspace()],
    "bytes-then-replace": [decoders.ByteFallback(), decoders.Replace(Regex(r"\P{L}+"), "?")],
}


@pytest.fixture
def check(build_dir, tmp_path):
    def run(tokenizer, extra_texts=(), count=200):
        path = tmp_path / "tokenizer.json"
        tokenizer.save(str(path))
        compare(build_dir, path, extra_texts, count)

    return run


@pytest.mark.parametrize("name", FAMILIES)
def test_family(check, name):
    check(FAMILIES[name](), count=600)


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_metaspace(check, scheme, split):
    tokenizer = make()
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=split)
    tokenizer.decoder = decoders.Metaspace(prepend_scheme=scheme, split=split)
    tokenizer.post_processor = TemplateProcessing(single="$A")
    check(tokenizer)


def test_old_spellings(build_dir, tmp_path):
    description = json.loads(make().to_str())
    metaspace = {"type": "Metaspace", "replacement": MARK, "add_prefix_space": True}
    description.update(pre_tokenizer=metaspace, decoder=metaspace, post_processor=None)
    description["model"]["merges"] = [" ".join(pair) for pair in description["model"]["merges"]]
    path = tmp_path / "tokenizer.json"
    path.write_text(json.dumps(description))
    compare(build_dir, path, count=200)


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize("behavior", BEHAVIORS)
def test_split(check, behavior, invert):
    for pattern in [" ", Regex(r"[\sa-e]|\d*")]:
        tokenizer = make()
        # The marker in front of each part shows every cut.
        steps = [pre_tokenizers.Split(pattern, behavior, invert), pre_tokenizers.Metaspace("a")]
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
        check(tokenizer, count=60)


@pytest.mark.parametrize("name", DECODERS)
def test_decoder(check, name):
    tokenizer = llama2()
    tokenizer.post_processor = TemplateProcessing(single="$A")
    tokenizer.decoder = decoders.Sequence(DECODERS[name])
    check(tokenizer)


def test_lowercase(check):
    tokenizer = make()
    tokenizer.normalizer = normalizers.Lowercase()
    check(tokenizer, every_character())


def test_replace_with_empty_matches(check):
    tokenizer = make()
    tokenizer.normalizer = normalizers.Replace(Regex(r"(?<=\S)\d*"), "a")
    check(tokenizer)


@pytest.mark.parametrize(
    "seed", [*range(16), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(16, 200))]
)
def test_random_pipeline(check, seed):
    rng = random.Random(seed)
    tokenizer = make()
    steps = [NORMALIZERS[seed % len(NORMALIZERS)], *rng.sample(NORMALIZERS, rng.randrange(3))]
    tokenizer.normalizer = normalizers.Sequence(rng.sample(steps, len(steps)))
    cut = pre_tokenizers.Split(Regex(r"\s|[fe.]"), rng.choice(BEHAVIORS))
    metaspace = pre_tokenizers.Metaspace(
        prepend_scheme=rng.choice([*SCHEMES, "first"]), split=rng.random() < 0.5
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([cut, metaspace][rng.randrange(2) :])
    names = ["single_word", "lstrip", "rstrip", "normalized"]
    for letter, flags in zip(
        "BCDGHJKLMNPQRSVW", itertools.product([False, True], repeat=4), strict=True
    ):
        tokenizer.add_tokens([AddedToken(f"ﬁ {letter}", **dict(zip(names, flags, strict=True)))])
    check(tokenizer, count=150)


def test_long_text_in_one_word(build_dir, tmp_path):
    path = tmp_path / "tokenizer.json"
    tokenizer = llama2()
    tokenizer.save(str(path))
    text = "".join(make_texts(3, 5000)) + " " * 200_000 + "😀" * 50_000
    ids = tokenizer.encode(text).ids
    # Quadratic work would take minutes.
    found_ids, found_text = ask(build_dir, path, [text, {"prompt": [], "ids": ids}], timeout=30)
    assert found_ids == ids
    assert bytes(found_text).decode() == tokenizer.decode(ids, skip_special_tokens=False)


@pytest.mark.full
def test_file_of_gemmas_size(build_dir, tmp_path):
    letters = MARK + string.ascii_lowercase
    words = (map("".join, itertools.product(letters, repeat=length)) for length in range(1, 5))
    pieces = list(itertools.islice(itertools.chain.from_iterable(words), 256_000))
    path = tmp_path / "tokenizer.json"
    tokenizer = gemma3(pieces=pieces, unused=6000)
    tokenizer.save(str(path))
    assert ask(build_dir, path, ["a b"], timeout=20) == [tokenizer.encode("a b").ids]
    compare(build_dir, path)

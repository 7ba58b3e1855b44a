"""Seeded random texts, and the comparison of ids and text with those of the tokenizers package."""

import json
import random
import subprocess
import unicodedata

from tokenizers import Tokenizer

PROSE = """
The capital of France is Paris. I'm sure they'll say it's 1,234,567.89 km; DON'T, WE'VE, she'ſ
def f(x_1): return x**2  # <b>naïve</b> https://example.org/a?b=c&d=%20 Straße İstanbul ǅ ﬁn
Привет, мир! Γειά σου مرحبا ١٢٣ שָׁלוֹם नमस्ते क़ि ४५ สวัสดี 你好，世界。 こんにちは ｶﾞ 한국어 Việt
½ ² Ⅻ ㈱ Ⓐ Å Ω 𝒜𝟗 😀 👩‍👩‍👧 👍🏽 🇫🇷 ❤️ 🫠 Ġ Ċ é <| |> ﷺ ▁ ▁▁a ΟΔΟΣ <0x41> HTMLParser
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


def every_character():
    """Each character beside a letter, a digit, a mark of punctuation and a space."""
    for start in range(0, len(CHARACTERS), 50):
        yield "".join(f"a{c}1{c}. {c}'s" for c in CHARACTERS[start : start + 50])


def ask(build_dir, path, requests, timeout=None):
    output = subprocess.check_output(
        [build_dir / "test/bin/tokenize-lines", path],
        input="".join(json.dumps(request) + "\n" for request in requests),
        text=True,
        timeout=timeout,
    )
    return [json.loads(line) for line in output.splitlines()]


def compare(build_dir, path, extra_texts=(), count=1000):
    reference = Tokenizer.from_file(str(path))
    added = [token.content for _, token in sorted(reference.get_added_tokens_decoder().items())]
    texts = [*make_texts(1, count, added), *extra_texts]
    expected_ids = [encoding.ids for encoding in reference.encode_batch_fast(texts)]

    def decode(ids):
        return reference.decode(ids, skip_special_tokens=False)

    # Shuffled ids cut characters apart, and the last few have no token.
    rng = random.Random(2)
    id_lists = expected_ids + [rng.sample(ids, len(ids)) for ids in expected_ids[: count // 2]]
    id_lists.append(list(range(reference.get_vocab_size() + 3)))
    decodings = [({"prompt": [], "ids": ids}, decode(ids)) for ids in id_lists]

    # One text's tokens, less the template's, continue another's.
    for prompt, text in zip(expected_ids[: count // 4], texts[1:], strict=False):
        ids = reference.encode(text, add_special_tokens=False).ids
        whole, start = decode(prompt + ids), decode(prompt)
        # A vocabulary that drops bytes can leave a character of the prompt unfinished.
        if not start.endswith("\ufffd"):
            decodings.append(({"prompt": prompt, "ids": ids}, whole.removeprefix(start)))

    answers = ask(build_dir, path, texts + [request for request, _ in decodings])
    for text, expected, found in zip(texts, expected_ids, answers[: len(texts)], strict=True):
        assert found == expected, ascii(text)
    for (request, expected), found in zip(decodings, answers[len(texts) :], strict=True):
        assert bytes(found).decode() == expected, request

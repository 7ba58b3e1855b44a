import io
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import mpkc
import pytest
from mpkc.__main__ import main
from mpkc._chat import _decode_in_pieces
from tiny import LLAMA, SMALL, SMALL_FLAGS, greedy
from tokenizers import Tokenizer, decoders, models
from transformers import PreTrainedTokenizerFast

OPTIONS = {"device": "virtual", **SMALL}


@pytest.fixture(scope="module")
def chat(chat_folder):
    return mpkc.Chat(chat_folder, **OPTIONS)


@pytest.fixture(scope="module")
def reply(reference, tokenizer):
    return lambda text, count: tokenizer.decode(greedy(reference, tokenizer.encode(text), count))


def test_from_a_hub_id_to_text(hub, chat_folder, reply):
    hub.repositories["tests/chat"] = chat_folder
    pieces = list(mpkc.Chat("tests/chat", **OPTIONS).stream("Hi", max_tokens=8))
    assert len(pieces) > 1
    assert "".join(pieces) == reply("uHi>", 8)


def test_messages_and_options_go_through_the_template(chat, reply):
    messages = [{"role": "system", "content": "A"}, {"role": "user", "content": "é"}]
    pieces = chat.stream(messages, max_tokens=4, template_options={"cue": "?"})
    assert "".join(pieces) == reply("sAué?", 4)


def test_a_reply_ends_before_a_stop_token_or_with_the_context(
    chat_folder, reference, tokenizer, reply, tmp_path
):
    folder = shutil.copytree(chat_folder, tmp_path / "copy")
    stop = greedy(reference, tokenizer.encode("uHi>"), 3)[-1]
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [-1, stop]}))
    chat = mpkc.Chat(folder, max_context=16, **OPTIONS)
    assert "".join(chat.stream("Hi")) == reply("uHi>", 2)
    assert "".join(chat.stream("Hello, world")) == reply("uHello, world>", 2)
    with pytest.raises(mpkc.BadInput, match="16 tokens, which leaves no room"):
        chat.stream("Hello, world!!")


def test_threads_that_share_a_chat_get_their_replies_side_by_side(chat, reply):
    all_have_begun = threading.Barrier(3)

    def begin(text):
        # Without max_tokens, each reply may fill the whole cache.
        pieces = chat.stream(text)
        first = next(pieces)
        all_have_begun.wait(60)
        return first, pieces

    with ThreadPoolExecutor(3) as pool:
        begun = list(pool.map(begin, "ABC"))
    info = chat._engine.info()
    assert info.open_requests == 3
    assert info.free_pages > 0
    for text, (first, pieces) in zip("ABC", begun, strict=True):
        pieces.close()
        assert reply(f"u{text}>", 8).startswith(first)


def test_only_a_seed_repeats_a_sample(chat):
    def sample(**seed):
        sampling = mpkc.Sampling(temperature=50, **seed)
        return "".join(chat.stream("Hi", max_tokens=24, sampling=sampling))

    assert sample() != sample()
    assert sample(seed=0) == sample(seed=0)


def test_pieces_are_whole_characters(tokenizer):
    assert list(_decode_in_pieces(tokenizer, tokenizer.encode("a€😀 b"))) == list("a€😀 b")
    assert list(_decode_in_pieces(tokenizer, tokenizer.encode("a€")[:-1])) == ["a", "\ufffd"]


def test_pieces_keep_the_spaces_that_a_first_token_loses():
    core = Tokenizer(models.BPE({"▁one": 0, "▁two": 1, "<s>": 2}, []))
    core.decoder = decoders.Metaspace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>")
    assert list(_decode_in_pieces(tokenizer, [0, 1, 2, 0])) == ["one", " two", " one"]


@pytest.mark.parametrize(
    ("messages", "error", "message"),
    [
        ([], mpkc.BadInput, "expected messages such as"),
        (["Hi"], mpkc.BadInput, "expected messages such as"),
        ({"role": "user", "content": "Hi"}, TypeError, "messages has type dict"),
        ([{"role": "tool", "content": ""}], mpkc.BadInput, "no tools here"),
        ("\udcff", mpkc.BadInput, "not valid Unicode"),
    ],
)
def test_refusals_come_before_iteration(chat, messages, error, message):
    with pytest.raises(error, match=message):
        chat.stream(messages)


def test_a_model_without_a_template_is_refused_before_its_weights_are_fetched(
    hub, chat_folder, tmp_path
):
    ignore = shutil.ignore_patterns("*.jinja")
    hub.repositories["tests/base"] = shutil.copytree(chat_folder, tmp_path / "base", ignore=ignore)
    with pytest.raises(mpkc.BadInput, match="no chat template"):
        mpkc.Chat("tests/base", **OPTIONS)
    assert "model.safetensors" not in hub.downloads("tests/base")


def test_the_command_keeps_a_conversation(python, chat_folder, reply):
    command = ["-m", "mpkc", "chat", chat_folder, "--system", "A", "-n", 3, *SMALL_FLAGS]
    result = python(*command, input="Hi\n\nOh\n")
    first = reply("sAuHi>", 3)
    assert result.stdout == first + "\n" + reply(f"sAuHia{first}uOh>", 3) + "\n"
    assert "mpkc: no GPU" in result.stderr


def test_the_command_does_not_miss_pytorch(python, chat_folder, reply, monkeypatch):
    monkeypatch.delenv("TRANSFORMERS_NO_ADVISORY_WARNINGS", raising=False)
    script = """
import runpy, sys
sys.modules["torch"] = None
runpy.run_module("mpkc", run_name="__main__")
"""
    result = python("-c", script, "chat", chat_folder, "--prompt", "Hi", "-n", 3, *SMALL_FLAGS)
    assert result.stdout == reply("uHi>", 3) + "\n"
    assert "PyTorch" not in result.stderr


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*arguments):
        words = ["mpkc", "chat", "--device", "virtual", *SMALL_FLAGS, *map(str, arguments)]
        monkeypatch.setattr("sys.argv", words)
        monkeypatch.setattr("sys.stdin", io.StringIO("not read\n"))
        return main(), *capsys.readouterr()

    return run


def test_the_command_samples_one_reply(command, chat, chat_folder):
    sampling = mpkc.Sampling(temperature=5, top_k=30, top_p=0.8, seed=7)
    wanted = "".join(chat.stream("Hi", max_tokens=6, sampling=sampling))
    assert wanted != "".join(chat.stream("Hi", max_tokens=6))
    flags = ["--temperature", 5, "--top-k", 30, "--top-p", 0.8, "--seed", 7]
    assert command(chat_folder, "--prompt", "Hi", "-n", 6, *flags) == (0, wanted + "\n", "")


def test_the_command_draws_a_seed(command, chat_folder):
    arguments = chat_folder, "--prompt", "Hi", "-n", 24, "--temperature", 50
    assert command(*arguments) != command(*arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tests/absent"], "no such file"),
        ([LLAMA], "tokenizer"),
        ([LLAMA / "config.json"], "expected a checkpoint folder"),
        ([LLAMA, "--top-p", 2], "top_p is 2"),
        ([LLAMA, "--top-k", 2], "without a temperature"),
    ],
)
def test_the_command_refuses_with_status_2(command, arguments, message):
    status, output, errors = command(*arguments)
    assert (status, output) == (2, "")
    assert errors.startswith("mpkc: ") and message in errors


@pytest.mark.full
def test_the_command_quantises_a_hub_model(command, hub, chat_folder, tokenizer, reply):
    hub.repositories["tests/rounded"] = chat_folder
    module = mpkc.compile("tests/rounded", quantize="int4", **OPTIONS)
    with mpkc.Engine(mpkc.Model(module, "tests/rounded", device="virtual")) as engine:
        wanted = tokenizer.decode(list(engine.submit(tokenizer.encode("uHi>"), 12)))
    assert wanted != reply("uHi>", 12)
    found = command("tests/rounded", "--prompt", "Hi", "-n", 12, "--quantize", "int4")
    assert found == (0, wanted + "\n", "")


@pytest.mark.full
def test_a_real_model_answers_as_in_transformers(python):
    name, question = "HuggingFaceTB/SmolLM2-135M-Instruct", "What is the capital of France?"
    script = f"""
import transformers
chat = transformers.pipeline("text-generation", {name!r}, dtype="float32", device="cpu")
turns = chat([dict(role="user", content={question!r})], max_new_tokens=12, do_sample=False)
print(turns[0]["generated_text"][-1]["content"])
"""
    wanted = python("-c", script, with_real_hub=True).stdout
    command = ["-m", "mpkc", "chat", name, "--prompt", question, "-n", 12, "--workers", 8]
    assert "Paris" in wanted
    assert python(*command, with_real_hub=True).stdout == wanted

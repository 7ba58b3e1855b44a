import json

from tiny import ROOT, SMALL_FLAGS, greedy

EXAMPLES = ROOT / "tools/examples"
PROMPTS = ["A prompt over a page", "Hi", "Another one"]


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_the_step_engine(python, chat_folder, reference, tokenizer):
    # With three pages, the last prompt has to wait for used ones.
    options = ["-n", 4, "--pages", 3, *SMALL_FLAGS]
    found = lines(python(EXAMPLES / "step_engine.py", chat_folder, *PROMPTS, *options))
    assert {line["prompt"]: line["tokens"] for line in found} == {
        prompt: greedy(reference, tokenizer.encode(prompt), 4) for prompt in PROMPTS
    }


def test_the_streaming_client(python, chat_folder, reference, tokenizer):
    wanted = [greedy(reference, tokenizer.encode(prompt), 5) for prompt in PROMPTS]
    until = tokenizer.decode(wanted[1][:3])
    options = ["-n", 5, f"--until={until}", *SMALL_FLAGS]
    found = lines(python(EXAMPLES / "streaming_client.py", chat_folder, *PROMPTS, *options))
    for index, (count, reason) in enumerate([(5, "length"), (3, "cancelled"), (5, "length")]):
        *tokens, last = (line for line in found if line["request"] == index)
        assert [line["token"] for line in tokens] == wanted[index][:count]
        assert last["finish_reason"] == reason

"""A streaming client on the engine level. It needs no PyTorch.

Each prompt has a thread, which prints tokens as they come and cancels its request when the text
reaches --until. The kernel batches whatever is open.

    python streaming_client.py HuggingFaceTB/SmolLM2-135M-Instruct "The sky is" "1, 2," --until .
"""

import argparse
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import mpkc
from transformers import AutoTokenizer


def report(**fields: object) -> None:
    # One write, so that the threads' lines do not mix.
    sys.stdout.write(json.dumps(fields) + "\n")
    sys.stdout.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description="Streams the continuations of prompts.")
    parser.add_argument("model", help="a hub id or a checkpoint folder")
    parser.add_argument("prompts", nargs="+")
    parser.add_argument("-n", "--max-tokens", type=int, default=16)
    parser.add_argument("--until", metavar="TEXT", help="cancel a request when it produces this")
    parser.add_argument("--temperature", type=float, default=0.0)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--max-rows", type=int)
    parser.add_argument("--precise", action="store_true")
    arguments = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    stop_tokens = [] if tokenizer.eos_token_id is None else [tokenizer.eos_token_id]
    device = mpkc.Device()
    module = mpkc.compile(
        arguments.model,
        device=device,
        workers=arguments.workers,
        max_rows=arguments.max_rows,
        precise=arguments.precise,
    )
    model = mpkc.Model(module, arguments.model, device=device)

    # The engine closes first, so that Ctrl-C ends the threads' requests.
    with ThreadPoolExecutor(len(arguments.prompts)) as pool, mpkc.Engine(model) as engine:

        def stream(index: int, prompt: list[int]) -> None:
            sampling = mpkc.Sampling(temperature=arguments.temperature, seed=index)
            request = engine.submit(
                prompt, arguments.max_tokens, stop_tokens=stop_tokens, sampling=sampling
            )
            tokens, text = [], ""
            for token in request:
                report(request=index, token=token)
                tokens.append(token)
                text = tokenizer.decode(tokens, skip_special_tokens=True)
                if arguments.until and arguments.until in text:
                    request.cancel()
                    break
            report(request=index, text=text, finish_reason=request.finish_reason or "cancelled")

        prompts = [tokenizer.encode(prompt) for prompt in arguments.prompts]
        list(pool.map(stream, range(len(prompts)), prompts))


if __name__ == "__main__":
    main()

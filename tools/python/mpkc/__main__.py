"""python -m mpkc chat MODEL"""

import argparse
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import closing

import mpkc
from mpkc import _native


def _add_compile_options(parser: argparse.ArgumentParser) -> None:
    for option in _native.all_options():
        flag = "--" + option.name.replace("_", "-")
        if option.kind is _native.OptionKind.FLAG:
            parser.add_argument(flag, action="store_true", help=option.help)
        else:
            parse = int if option.kind is _native.OptionKind.COUNT else str
            parser.add_argument(flag, type=parse, metavar=option.placeholder, help=option.help)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m mpkc")
    chat = parser.add_subparsers(required=True, dest="command").add_parser(
        "chat",
        help="talk to a model",
        description="Replies to each line of standard input, as turns of one conversation.",
    )
    add = chat.add_argument
    add("model", metavar="MODEL", help="a hub id or a checkpoint folder")
    add("--prompt", metavar="TEXT", help="reply to this alone")
    add("--system", metavar="TEXT", help="the system message")
    add("-n", "--max-tokens", type=int, metavar="N", help="for each reply (default: what fits)")
    add("--temperature", type=float, metavar="T", help="default: greedy")
    add("--top-k", type=int, default=0, metavar="K", help="needs --temperature (default: all)")
    add("--top-p", type=float, default=1.0, metavar="P", help="needs --temperature (default: 1)")
    add("--seed", type=int, metavar="N", help="default: a new one for each reply")
    add("--revision", help="the hub's branch, tag or commit")
    add("--device", default="auto", help="auto, cuda, cuda:N or virtual")
    _add_compile_options(chat)
    return parser


def _say(message: object, *_: object, **__: object) -> None:
    print(f"mpkc: {message}", file=sys.stderr)


def _turns() -> Iterator[str]:
    while True:
        if sys.stdin.isatty():
            print("> ", end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        if not line:
            return
        if line.strip():
            yield line.rstrip("\r\n")


def _chat(arguments: argparse.Namespace) -> None:
    sampling = mpkc.Sampling(
        temperature=arguments.temperature,
        top_k=arguments.top_k,
        top_p=arguments.top_p,
        seed=arguments.seed,
    )
    chat = mpkc.Chat(
        arguments.model,
        revision=arguments.revision,
        device=arguments.device,
        **{option.name: getattr(arguments, option.name) for option in _native.all_options()},
    )
    messages = [] if arguments.system is None else [{"role": "system", "content": arguments.system}]
    for turn in _turns() if arguments.prompt is None else [arguments.prompt]:
        messages.append({"role": "user", "content": turn})
        reply = ""
        pieces = chat.stream(messages, max_tokens=arguments.max_tokens, sampling=sampling)
        with closing(pieces):
            for piece in pieces:
                print(piece, end="", flush=True)
                reply += piece
        print(flush=True)
        messages.append({"role": "assistant", "content": reply})


def main() -> int:
    arguments = _parser().parse_args()
    warnings.showwarning = _say
    # Without PyTorch, transformers says that no model will work. Only its tokenizer is used.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    try:
        _chat(arguments)
    except mpkc.Error as error:
        _say(error)
        return 2 if isinstance(error, mpkc.BadInput) else 1
    except KeyboardInterrupt:
        print(file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Python flushes standard output once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    return 0


if __name__ == "__main__":
    sys.exit(main())

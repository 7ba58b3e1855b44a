"""Checks of arguments, so that an error names the one that is wrong."""

import operator
import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, TypeAlias

from mpkc._errors import BadInput

PathLike: TypeAlias = str | os.PathLike[str]


def wrong_type(name: str, value: object, expected: str) -> TypeError:
    return TypeError(f"{name} has type {type(value).__name__}; expected {expected}")


def integer(name: str, value: Any, least: int, bits: int = 63) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise wrong_type(name, value, "an integer") from None
    if not least <= number < 1 << bits:
        raise BadInput(f"{name} is {number}; expected at least {least}, and less than 2**{bits}")
    return number


def count(name: str, value: Any) -> int:
    """None becomes zero, the C API's default, so zero itself is refused."""
    return 0 if value is None else integer(name, value, 1)


def token_ids(name: str, values: Any) -> list[int]:
    if hasattr(values, "tolist"):
        values = values.tolist()
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise wrong_type(name, values, "a list of token ids")
    return [integer(f"{name}[{index}]", value, 0, bits=31) for index, value in enumerate(values)]


def path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise wrong_type(name, value, "a string or a path")
    text = os.fsdecode(value)
    if not text or "\0" in text:
        raise BadInput(f"{name} is {text!r}, which names nothing")
    return Path(text)


def require_known(keywords: Iterable[str], known: Collection[str]) -> None:
    for keyword in keywords:
        if keyword not in known:
            raise TypeError(
                f"unexpected keyword argument '{keyword}'; expected {', '.join(sorted(known))}"
            )

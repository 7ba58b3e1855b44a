from collections.abc import Callable
from pathlib import Path

def looks_like_hub_id(text: str) -> bool: ...
def resolve(
    id: str,
    revision: str,
    with_weights: bool,
    download: Callable[[Path, str, str, list[str]], bool],
) -> Path: ...

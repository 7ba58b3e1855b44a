"""Only models/ knows model families. The runtime and the passes get what they need as data."""

import re
from pathlib import Path

import pytest
from safetensors import safe_open

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def names():
    """A pattern for the families, and for the parts of tensors' names that are no plain words."""
    families = {
        re.findall(r'\.modelType = "([a-z]+)', header.read_text())[0]
        for header in (ROOT / "models/families").glob("*.h")
    }
    parts = set()
    for file in (ROOT / "test/data/checkpoints").glob("*/*.safetensors"):
        with safe_open(file, "numpy") as tensors:
            stored = tensors.keys()
        parts |= {part for name in stored for part in name.split(".") if "_" in part}
    assert {"llama", "gpt"} <= families and {"q_proj", "lm_head", "inv_freq"} <= parts
    whole = [rf"{family}(?![a-z])" for family in families] + [rf"{part}\b" for part in parts]
    return re.compile(rf"(?<![a-z])({'|'.join(whole)}|long_?rope|transformer\.)", re.IGNORECASE)


@pytest.mark.parametrize("folder", ["runtime", "passes"])
def test_no_family_is_named_below_models(names, folder):
    found = [
        f"{file.relative_to(ROOT)}: {match[0]}"
        for file in sorted((ROOT / folder).rglob("*"))
        if file.is_file()
        for match in names.finditer(file.read_text())
    ]
    assert found == []

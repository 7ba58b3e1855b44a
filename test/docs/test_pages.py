"""What the pages of the manual name and link to exists, and what is generated is current."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from walkthrough import blocks, new_files

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
FOLDERS = "compiler|docs|ir|models|passes|runtime|support|test|tools"
PATH = re.compile(rf"(?<![\w/.$-])(?:{FOLDERS})/[\w./*-]*")
# A hub id that is misspelt on purpose, and a file of the build folder.
NOT_IN_THE_TREE = {"models/lama", "test/vgpu/libcuda.so.1"}
# A source file by its name alone, or by the end of its path.
SOURCE = re.compile(r"`([\w/.-]+\.(?:cpp|cuh|h|hpp|td))`")
FENCED = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)


def anchors_of(page):
    """As GitHub makes them."""
    anchors = set()
    for heading in re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE):
        anchor = stem = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        copies = 0
        while anchor in anchors:
            copies += 1
            anchor = f"{stem}-{copies}"
        anchors.add(anchor)
    return anchors


def broken_links(page):
    text = re.sub(r"`[^`\n]*`", "code", FENCED.sub("", page.read_text()))
    for link in re.findall(r"\]\(([^)\s]+)\)", text):
        if re.match(r"\w+:", link):
            continue
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield link


def missing_paths(page, sources):
    text = re.sub(r"\]\([^)\s]+\)", "]", page.read_text())
    text = text.replace("/NAME", "/*")
    excused = NOT_IN_THE_TREE | new_files(text).keys()
    for path in (found.rstrip("./") for found in PATH.findall(text)):
        if path not in excused and not any(ROOT.glob(path)):
            yield path
    for name in SOURCE.findall(text):
        is_ours = "/" in name or name[0].isupper()
        if is_ours and not any(source.endswith(f"/{name}") for source in sources):
            yield name


@pytest.fixture(scope="module")
def sources():
    return [
        os.path.join(folder, name)
        for top in FOLDERS.split("|")
        for folder, _, names in os.walk(ROOT / top)
        for name in names
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths_exist(page, sources):
    assert [*broken_links(page), *missing_paths(page, sources)] == []


def test_wrong_links_and_paths_are_found(tmp_path, sources):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `title`\n[a](#a-title) [b](#other) [c](gone.md) [d](page.md#a-title) [e](https://x.y)\n"
        "`tools/check`, tools/gone. `Passes.td` `Gone.cpp`\n```sh\n# other\nls docs/*.gone\n```\n"
    )
    assert list(broken_links(page)) == ["#other", "gone.md"]
    assert list(missing_paths(page, sources)) == ["tools/gone", "docs/*.gone", "Gone.cpp"]


def test_the_lit_tests_of_the_manual_pass(build_dir, tmp_path):
    cases = blocks((ROOT / "docs/compiler.md").read_text(), "mlir")
    assert len(cases) == 2
    tools = Path(shutil.which("llvm-tblgen-22")).resolve().parent
    environment = os.environ | {"PATH": f"{build_dir / 'bin'}:{tools}:{os.environ['PATH']}"}
    for case in cases:
        (tmp_path / "case.mlir").write_text(case)
        command = re.search(r"RUN: (.*)", case)[1].replace("%s", "case.mlir")
        subprocess.run(
            ["bash", "-o", "pipefail", "-c", command], cwd=tmp_path, env=environment, check=True
        )


def test_the_dialect_reference_is_current(tmp_path):
    fresh = tmp_path / "dialects.md"
    script = ROOT / "tools/dialect_reference.py"
    subprocess.run([sys.executable, script, "--output", fresh], check=True)
    assert (ROOT / "docs/reference/dialects.md").read_text() == fresh.read_text(), (
        "docs/reference/dialects.md is stale; run tools/dialect_reference.py"
    )

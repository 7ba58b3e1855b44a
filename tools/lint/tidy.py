"""Runs clang-tidy on the project's C++ and device headers, skipping what is known to be clean.

A clean run leaves an empty file named after everything that decided its result: the tool's version,
its configuration, the compiler flags and the contents of every included file.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FETCHED = ROOT / ".deps"
TIDY = "clang-tidy-22"
COMPILER = "clang++-22"
COMMON_HEADER = re.compile(r"-Xclang -include(-pch)? -Xclang \S*/MpkCommonHeaders\.dir/\S+")
DEVICE_FLAGS = (
    *("-x", "cuda", "--cuda-device-only", "--cuda-gpu-arch=sm_90", "-nocudainc", "-nocudalib"),
    *("-std=c++20", f"-I{ROOT}"),
)


@dataclass(frozen=True)
class Unit:
    source: Path
    flags: tuple[str, ...]
    folder: Path

    def run(self, *command: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)


def without_common_header(flags: list[str]) -> tuple[str, ...]:
    """clang-tidy loads all of a precompiled header, and most sources include far less."""
    return tuple(shlex.split(COMMON_HEADER.sub("", shlex.join(flags))))


def find_units(build: Path) -> list[Unit]:
    """Every source that the build compiles, generated and fetched ones aside, and every device
    header."""
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if source.is_relative_to(ROOT) and not any(map(source.is_relative_to, (build, FETCHED))):
            # CMake ends each command with the output and the source.
            words = shlex.split(entry["command"])
            flags = without_common_header(words[1 : words.index("-o")])
            units[source] = Unit(source, flags, Path(entry["directory"]))
    for header in sorted((ROOT / "runtime/device").rglob("*.cuh")):
        units[header] = Unit(header, DEVICE_FLAGS, ROOT)
    return list(units.values())


@functools.cache
def digest_of_file(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def fingerprint(unit: Unit, tool_version: str) -> str | None:
    """None if the unit does not preprocess, which clang-tidy will then explain."""
    listing = unit.run(COMPILER, *unit.flags, "-w", "-M", "-MT", "unit", unit.source)
    if listing.returncode != 0:
        return None
    inputs = [unit.folder / name for name in shlex.split(listing.stdout.replace("\\\n", ""))[1:]]
    configurations = [folder / ".clang-tidy" for folder in unit.source.parents]
    digest = hashlib.sha256(repr((tool_version, unit)).encode())
    for path in inputs + [path for path in configurations if path.exists()]:
        digest.update(digest_of_file(path))
    return digest.hexdigest()


def check(unit: Unit, tool_version: str, stamps: Path) -> bool:
    name = fingerprint(unit, tool_version)
    if name and (stamps / name).exists():
        return True
    result = unit.run(TIDY, "--quiet", unit.source, "--", *unit.flags)
    clean = result.returncode == 0
    print(f"{unit.source.relative_to(ROOT)}: {'clean' if clean else 'FAILED'}", flush=True)
    if not clean:
        print(result.stdout + result.stderr, flush=True)
    elif name:
        (stamps / name).touch()
    return clean


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build folder in which everything is built")
    parser.add_argument("paths", type=Path, nargs="*", help="check only these files or folders")
    arguments = parser.parse_args()

    build = arguments.build.resolve()
    wanted = [path.resolve() for path in arguments.paths] or [ROOT]
    units = [unit for unit in find_units(build) if any(map(unit.source.is_relative_to, wanted))]
    if not units:
        parser.error("no source file to check")
    stamps = build / "tidy-clean"
    stamps.mkdir(exist_ok=True)
    version = subprocess.check_output([TIDY, "--version"], text=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda unit: check(unit, version, stamps), units))
    print(f"{sum(results)} of {len(units)} files are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

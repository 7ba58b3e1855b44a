"""Reads the records of a TableGen file, for the scripts that derive files from them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
TABLEGEN = "llvm-tblgen-22"

Record = dict[str, Any]


class Records:
    def __init__(self, path: str) -> None:
        program = shutil.which(TABLEGEN)
        if program is None:
            sys.exit(f"{TABLEGEN} was not found; tools/setup installs it")
        includes = [f"-I{Path(program).resolve().parents[1] / 'include'}", f"-I{ROOT}"]
        dump = subprocess.check_output([program, "--dump-json", *includes, ROOT / path])
        self.path = path
        self.records: dict[str, Any] = json.loads(dump)

    def of_class(self, name: str) -> list[Record]:
        """Those that the file itself names, in the order of its lines."""
        found = [self.records[each] for each in self.records["!instanceof"].get(name, [])]
        own = [each for each in found if each["!locs"][-1].startswith(Path(self.path).name)]
        named = [each for each in own if not each["!anonymous"]]
        return sorted(named, key=lambda each: int(each["!locs"][-1].rpartition(":")[2]))

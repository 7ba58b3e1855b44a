"""Builds mpkc with the changes that a page describes, and leaves the tree as it is.

A `cpp` block that starts with a path in a comment is a new file. In a `diff` block, each `--- PATH`
starts a change, whose old text must be in that file exactly once.
"""

import json
import os
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)


def new_files(page):
    starts = (re.match(r"// (\S+/\S+)\n", block) for block in blocks(page, "cpp"))
    return {start[1]: start.string for start in starts if start}


def changed_files(page):
    """The text of each file, by its path."""
    files = new_files(page)
    assert len(files) == len(blocks(page, "cpp")), "a block of C++ does not name its file"
    for block in blocks(page, "diff"):
        for change in re.split(r"^--- ", block, flags=re.MULTILINE)[1:]:
            path, *lines = change.splitlines()
            old, new = ("\n".join(x[1:] for x in lines if x[0] != other) for other in "+-")
            text = files.get(path) or (ROOT / path).read_text()
            assert text.count(old) == 1, f"{path} has this {text.count(old)} times: {old}"
            files[path] = text.replace(old, new)
    return files


class Variant:
    """Only what the changes reach is compiled. Its objects go before the build's libraries."""

    def __init__(self, files, build, folder):
        self.files, self.build, self.folder = files, build, folder
        self.commands = {
            Path(entry["file"]): shlex.split(entry["command"])
            for entry in json.loads((build / "compile_commands.json").read_text())
        }

    def run(self, *command):
        words = list(map(str, command))
        result = subprocess.run(words, cwd=self.build, capture_output=True, text=True, check=False)
        assert result.returncode == 0, f"{shlex.join(words)}\n{result.stderr}"
        return result.stdout

    def command_for(self, target, program):
        line = self.run("ninja", "-t", "commands", "-s", target)
        return next(shlex.split(part) for part in line.split(" && ") if program in part)

    def generate_ops(self):
        for name in ("GraphOps.h.inc", "GraphOps.cpp.inc"):
            output = Path("generated/ir/graph", name)
            (self.folder / output).parent.mkdir(parents=True, exist_ok=True)
            command = self.command_for(output, "mlir-tblgen")
            start = command[: command.index(str(ROOT / "ir/graph/Graph.td"))]
            self.run(*start, self.folder / "ir/graph/Graph.td", "-o", self.folder / output)

    def embed_device_headers(self):
        for header in ROOT.glob("runtime/device/**/*.*h"):
            copy = self.folder / header.relative_to(ROOT)
            if not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_text(header.read_text())
        headers = ";".join(map(str, self.folder.glob("runtime/device/**/*.*h")))
        output = self.folder / "DeviceHeaders.cpp"
        script = ROOT / "compiler/codegen/EmbedHeaders.cmake"
        variables = [f"-DROOT={self.folder}", f"-DHEADERS={headers}", f"-DOUTPUT={output}"]
        self.run("cmake", *variables, "-P", script)
        return output, self.commands[self.build / "compiler/codegen/DeviceHeaders.cpp"]

    def list_new_files(self):
        """As mpk_add_folder does. A new source anywhere else would need a line of CMake."""
        for path in map(Path, self.files):
            if path.suffix == ".cpp" and not (ROOT / path).exists():
                listed = (self.build / f"listings/{path.parent}.inc").read_text()
                (self.folder / f"{path.parent}.inc").write_text(f"{listed}MPK_FILE({path.stem})\n")

    def command_of(self, path):
        """A new file takes the flags of one beside it."""
        if ROOT / path in self.commands:
            return self.commands[ROOT / path]
        return next(v for k, v in self.commands.items() if k.parent == (ROOT / path).parent)

    def compile(self, source, command):
        output = self.folder / f"{str(source).replace('/', '_')[-100:]}.o"
        compiler, *flags = command[: command.index("-o")]
        # The precompiled header would refuse another level of optimisation than its own.
        unoptimised = ["-O0", "-Xclang", "-fno-validate-pch"]
        ours = ["-I", self.folder, "-isystem", self.folder / "generated"]
        self.run(compiler, *ours, *flags, *unoptimised, "-c", source, "-o", output)
        return output

    def link(self, readers):
        """`readers` are the sources that a changed header or definition changes."""
        for path, text in self.files.items():
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).write_text(text)
        self.generate_ops()
        self.list_new_files()
        units = [(self.folder / p, self.command_of(p)) for p in self.files if p.endswith(".cpp")]
        units += [(ROOT / path, self.command_of(path)) for path in readers]
        units.append(self.embed_device_headers())
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            objects = list(pool.map(lambda unit: self.compile(*unit), units))
        program = self.folder / "mpkc"
        linker, *arguments = self.command_for("bin/mpkc", "-o bin/mpkc")
        arguments[arguments.index("-o") + 1] = program
        kept = [word for word in arguments if "--dependency-file" not in str(word)]
        self.run(linker, *objects, *kept)
        return program

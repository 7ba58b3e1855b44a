#!/usr/bin/env python3
"""Writes docs/reference/dialects.md from the TableGen files of the dialects and the passes."""

import argparse
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

from tablegen import ROOT, Record, Records

PAGE = ROOT / "docs/reference/dialects.md"
DIALECTS = ("ir/graph/Graph.td", "ir/task/Task.td")
PASSES = "passes/Passes.td"

INTRODUCTION = """\
# Dialects and passes

`tools/dialect_reference.py` generates this page from the `.td` files. The IR may change in any
release; the [JSON graph](../json-graph.md) is the lasting form. `test/ir` shows the syntax.

A signature is `(operands) {attributes} -> result`. `?` marks what may be absent, and `...` a list.
"""


class Definitions(Records):
    def members(self, dag: Record) -> list[tuple[Record, str]]:
        """A parameter that is only a C++ type becomes a record with that type."""
        return [
            ({"cppType": held} if isinstance(held, str) else self.constraint(held), name)
            for held, name in dag["args"]
        ]

    def constraint(self, reference: Record) -> Record:
        """Without the effects that an operand or a result declares."""
        record = self.records[reference["def"]]
        return self.constraint(record["constraint"]) if "constraint" in record else record

    def type_name(self, record: Record) -> str:
        classes = record.get("!superclasses", [])
        if "Constraint" not in classes:
            return str(record["cppType"]).rpartition("::")[2]
        if not record["!anonymous"]:
            return re.sub(r"^(Graph|Task)_", "", record["!name"])
        base = record.get("baseType") or record.get("baseAttr")
        return self.type_name(self.records[base["def"]]) if base else str(record["summary"])

    def listed(self, members: list[tuple[Record, str]]) -> str:
        def mark(record: Record) -> str:
            classes = set(record.get("!superclasses", []))
            if "Variadic" in classes:
                return "..."
            is_optional = classes & {"Optional", "OptionalParameter"} or record.get("isOptional")
            return "?" if is_optional else ""

        return ", ".join(f"{name}{mark(each)}: {self.type_name(each)}" for each, name in members)

    def signature(self, op: Record) -> str:
        arguments = self.members(op["arguments"])
        attributes = [each for each in arguments if "Attr" in each[0]["!superclasses"]]
        text = f"({self.listed([each for each in arguments if each not in attributes])})"
        if attributes:
            text += f" {{{self.listed(attributes)}}}"
        for result, _ in self.members(op["results"]):
            text += f" -> {self.type_name(result)}"
        return text + (" with a body" if op["regions"]["args"] else "")


def prose(text: str) -> str:
    """A paragraph that is indented is code."""
    paragraphs = textwrap.dedent(text).strip("\n").rstrip().split("\n\n")
    return "\n\n".join(
        f"```\n{textwrap.dedent(each)}\n```" if each.startswith(" ") else each
        for each in paragraphs
    )


def entry(name: str, record: Record, signature: str = "") -> Iterator[str]:
    if not record["summary"] or not record["description"].strip():
        sys.exit(f"{record['!locs'][-1]}: {name} needs a summary and a description")
    yield f"### `{name}`"
    if signature:
        yield f"`{signature}`"
    yield f"{record['summary']}.\n{prose(record['description'])}"


def dialect_section(definitions: Definitions) -> Iterator[str]:
    (dialect,) = definitions.of_class("Dialect")
    name = dialect["name"]
    comment = (ROOT / definitions.path).read_text().partition("\n\n")[0]
    title, _, text = re.sub(r"(?m)^// ?", "", comment).partition(": ")
    yield f"## {title}"
    yield prose(text[0].upper() + text[1:])

    rows = ["| Name in signatures | Stands for |", "|---|---|"]
    for record in definitions.of_class("Constraint"):
        cases = [definitions.records[each["def"]]["str"] for each in record.get("enumerants", [])]
        meaning = ", ".join(f"`{case}`" for case in cases) or record["summary"]
        if "mnemonic" in record:
            meaning = f"`{'!' if 'TypeDef' in record['!superclasses'] else '#'}"
            meaning += f"{name}.{record['mnemonic']}`"
        rows.append(f"| `{definitions.type_name(record)}` | {meaning} |")
    yield "\n".join(rows)

    for op in definitions.of_class("Op"):
        yield from entry(f"{name}.{op['opName']}", op, definitions.signature(op))
    for attribute in definitions.of_class("AttrDef"):
        parameters = definitions.listed(definitions.members(attribute["parameters"]))
        yield from entry(f"#{name}.{attribute['mnemonic']}", attribute, f"<{parameters}>")


def pass_section(definitions: Definitions) -> Iterator[str]:
    yield "## Passes"
    yield (
        "`mpk-opt` runs each by its name. `--mpk-pipeline` runs them in this order, but for\n"
        "`mpk-print-regions`, and `--mpk-tile` runs those from `mpk-start-program` to\n"
        "`mpk-lower-graph`. Both take the options of `mpk-start-program`."
    )
    for record in definitions.of_class("PassBase"):
        yield from entry(record["argument"], record)
        rows = ["| Option | Default | Meaning |", "|---|---|---|"]
        for option in (definitions.records[each["def"]] for each in record["options"]):
            default = option["defaultValue"].strip('"')
            rows.append(f"| `{option['argument']}` | {default} | {option['description']} |")
        if record["options"]:
            yield "\n".join(rows)


def render() -> str:
    parts = [part for path in DIALECTS for part in dialect_section(Definitions(path))]
    return "\n\n".join([INTRODUCTION.rstrip(), *parts, *pass_section(Definitions(PASSES))]) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=PAGE, help="default: that page")
    parser.parse_args().output.write_text(render(), encoding="utf-8")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Rewrites `dialect_node` in models/graph.schema.json from the ops of the graph dialect."""

import argparse
import json
from pathlib import Path

from tablegen import ROOT, Record, Records

SCHEMA = ROOT / "models/graph.schema.json"
LINE_WIDTH = 100


def node_rule(records: Records, op: Record) -> Record:
    fields = [records.records[each["def"]] for each in op["fields"]]
    fields = [field for field in fields if field["presence"] != "Fused"]
    keys: Record = {
        "required": [field["key"] for field in fields if field["presence"] == "Required"],
        "properties": {field["key"]: json.loads(field["schema"]) for field in fields},
    }
    if rules := json.loads(op["schemaRules"]):
        keys["allOf"] = [rules]
    return {"if": {"properties": {"op": {"const": op["opName"]}}}, "then": keys}


def layout(value: object, indent: int = 0, taken: int = 0) -> str:
    """A value stands on one line if it fits after the `taken` columns of its key."""
    flat = json.dumps(value)
    if indent + taken + len(flat) < LINE_WIDTH or not isinstance(value, dict | list):
        return flat
    if isinstance(value, dict):
        members = [(f"{json.dumps(key)}: ", each) for key, each in value.items()]
    else:
        members = [("", each) for each in value]
    lines = [" " * (indent + 2) + key + layout(each, indent + 2, len(key)) for key, each in members]
    return flat[0] + "\n" + ",\n".join(lines) + "\n" + " " * indent + flat[-1]


def render() -> str:
    records = Records("ir/graph/Graph.td")
    ops = records.of_class("Node")
    schema = json.loads(SCHEMA.read_text())
    schema["$defs"]["dialect_node"] = {
        "$comment": "tools/graph_schema.py derives this from ir/graph/Graph.td.",
        "properties": {"op": {"enum": [op["opName"] for op in ops]}},
        "allOf": [node_rule(records, op) for op in ops],
    }
    return layout(schema) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=SCHEMA, help="default: that file")
    parser.parse_args().output.write_text(render(), encoding="utf-8")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Writes the parser's tables, compiler/wyn/syntax/tables.json, from the grammar."""

from __future__ import annotations

import json

from wyn.syntax import tables

if __name__ == "__main__":
    parts = {"grammar": tables.grammar_digest(), **tables.build()._asdict()}
    lines = [f'"{name}":{json.dumps(part, separators=(",", ":"))}' for name, part in parts.items()]
    tables.STORED.write_text("{" + ",\n".join(lines) + "}\n", encoding="utf-8")

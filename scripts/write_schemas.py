#!/usr/bin/env python3
"""Writes the JSON Schemas in docs/schemas, from the dataclasses that the codec reads."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from wyn.artifact.descriptor import Descriptor
from wyn.artifact.encoding import ExpressionHint, encode, format_json, hints_of, step_name
from wyn.artifact.expression import OPERATORS, arity
from wyn.artifact.manifest import Manifest
from wyn.artifact.plan import Step
from wyn.artifact.profile import Profile

FOLDER = Path(__file__).parent.parent / "docs" / "schemas"
SCALARS = {int: "integer", str: "string", bool: "boolean", NoneType: "null"}
SHA256 = {"type": "string", "pattern": "^[0-9a-f]{64}$"}

Schema = dict[str, Any]


class Writer:
    def __init__(self, root: Any) -> None:
        self.root = root
        self.definitions: dict[str, Schema] = {}

    def document(self) -> Schema:
        name = self.root.__name__.lower()
        body = self.record(self.root)
        if "format" in body["properties"]:
            body["properties"]["format"] = {"const": body["properties"]["format"]["default"]}
            body["required"].append("format")
        heading = {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "title": f"Wyn {name}",
            "description": "docs/descriptor.md says what each key means.",
        }
        return heading | body | ({"$defs": self.definitions} if self.definitions else {})

    def of(self, hint: Any) -> Schema:
        origin, arguments = get_origin(hint), get_args(hint)
        if hint is ExpressionHint:
            return self.named("Expression", self.expression)
        if hint == Step:
            return self.named("Step", self.step)
        if origin in (Union, UnionType):
            return {"anyOf": [self.of(alternative) for alternative in arguments]}
        if origin is Literal:
            return {"enum": list(arguments)}
        if origin is tuple:
            count = len(arguments)
            length = {} if arguments[-1] is Ellipsis else {"minItems": count, "maxItems": count}
            return {"type": "array", "items": self.of(arguments[0])} | length
        if origin is dict:
            return {"type": "object", "additionalProperties": self.of(arguments[1])}
        if dataclasses.is_dataclass(hint):
            return self.named(hint.__name__, lambda: self.record(hint))
        return {"type": SCALARS[hint]}

    def named(self, name: str, make: Any) -> Schema:
        if name not in self.definitions:
            self.definitions[name] = {}  # It may refer to itself.
            self.definitions[name] = make()
        return {"$ref": f"#/$defs/{name}"}

    def record(self, kind: Any) -> Schema:
        properties = {"step": {"const": step_name(kind)}} if kind in get_args(Step) else {}
        for name, hint in hints_of(kind).items():
            properties[name] = SHA256 if name.endswith("sha256") else self.of(hint)
        optional = [f for f in dataclasses.fields(kind) if f.default is not dataclasses.MISSING]
        for field in optional:
            properties[field.name] = properties[field.name] | {"default": encode(field.default)}
        return {
            "type": "object",
            "properties": properties,
            "required": [name for name in properties if "default" not in properties[name]],
            "additionalProperties": False,
        }

    def step(self) -> Schema:
        """With `oneOf`, a validator would go through nested steps once for each alternative."""
        kinds = {step_name(kind): self.of(kind) for kind in get_args(Step)}
        return {
            "type": "object",
            "properties": {"step": {"enum": list(kinds)}},
            "required": ["step"],
            "allOf": [
                {"if": {"properties": {"step": {"const": name}}}, "then": kind}
                for name, kind in kinds.items()
            ],
        }

    def expression(self) -> Schema:
        lengths = [
            {
                "if": {"prefixItems": [{"enum": [x for x in OPERATORS if arity(x) == count]}]},
                "then": {"minItems": count + 1, "maxItems": count + 1},
            }
            for count in sorted(set(map(arity, OPERATORS)))
        ]
        return {
            "type": ["integer", "string", "array"],
            "prefixItems": [{"enum": list(OPERATORS)}],
            "items": self.of(ExpressionHint),
            "allOf": lengths,
        }


def schemas() -> dict[Path, str]:
    return {
        FOLDER / f"{root.__name__.lower()}.schema.json": format_json(Writer(root).document())
        for root in (Descriptor, Manifest, Profile)
    }


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in schemas().items():
        path.write_text(text, encoding="utf-8")

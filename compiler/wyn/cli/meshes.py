"""OBJ and glTF files, as arrays of vertices and indices."""

from __future__ import annotations

import io
from collections import Counter
from itertools import accumulate
from pathlib import Path
from typing import Any, Final
from urllib.parse import unquote

import numpy as np

from wyn.artifact.descriptor import Group, Layout
from wyn.errors import ArgumentError
from wyn.runtime.packing import Host
from wyn.syntax.files import text_of

_PLURALS: Final = {"position": "positions", "normal": "normals", "uv": "uvs", "index": "indices"}


def read_mesh(path: Path, layout: Layout | None, name: str) -> Any:
    """The arrays that the fields of a record name, or the one that the parameter does."""
    arrays = _arrays(path)

    def named(key: str, part: Layout | None) -> Any:
        if isinstance(part, Group) and part.kind == "record":
            return {field: named(field, member) for field, member in part.members.items()}
        last = key.rpartition("_")[2]
        if (kind := _PLURALS.get(last, last)) not in _PLURALS.values():
            raise ValueError(f"a mesh has {', '.join(_PLURALS.values())}, and no `{key}`")
        if kind not in arrays:
            raise ValueError(f"it has no {kind}" + ", or no material for them" * (kind == "uvs"))
        return arrays[kind]

    return named(name, layout)


def _arrays(path: Path) -> dict[str, Host]:
    """All the file's meshes as one, each where its scene puts it."""
    try:
        import trimesh
    except ImportError:
        raise ArgumentError("meshes need the extra `mesh`: pip install '.[mesh]'") from None

    class Resolver(trimesh.resolvers.FilePathResolver):
        def get(self, name: str) -> bytes:
            return bytes(super().get(unquote(name)))

    kind, data = path.suffix.lower()[1:], path.read_bytes()
    file = io.StringIO(_plain_obj(text_of(data))) if kind == "obj" else io.BytesIO(data)
    scene = trimesh.load_scene(file, kind, Resolver(str(path)), process=False)
    placed = [scene.graph[node] for node in scene.graph.nodes_geometry]
    meshes = [(matrix, scene.geometry[name]) for matrix, name in placed]
    parts = [_placed(*x) for x in meshes if isinstance(x[1], trimesh.Trimesh) and len(x[1].faces)]
    if not parts:
        raise ValueError("it has no triangles")
    for before, part in zip(
        accumulate(len(x["positions"]) for x in parts), parts[1:], strict=False
    ):
        part["indices"] += before
    shared = [name for name in parts[0] if all(name in part for part in parts)]
    return {name: np.concatenate([part[name] for part in parts]) for name in shared}


def _placed(matrix: Any, mesh: Any) -> dict[str, Host]:
    """Trimesh's own way to move a mesh drops the file's normals."""
    turn = matrix[:3, :3]
    normals = mesh.vertex_normals @ np.linalg.pinv(turn)
    arrays = {
        "positions": mesh.vertices @ turn.T + matrix[:3, 3],
        "normals": normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30),
    }
    if (uv := getattr(mesh.visual, "uv", None)) is not None:
        arrays["uvs"] = uv * [1, -1] + [0, 1]  # Trimesh counts v from the bottom.
    faces = mesh.faces[:, :: -1 if np.linalg.det(turn) < 0 else 1]
    floats = {name: np.array(x, np.float32) for name, x in arrays.items()}
    return floats | {"indices": np.array(faces, np.uint32).ravel()}


def _plain_obj(text: str) -> str:
    """Trimesh takes only single spaces, and counts a negative index from the file's end."""
    seen, lines = Counter[str](), []

    def absolute(corner: str) -> str:
        pairs = zip(corner.split("/"), ("v", "vt", "vn"), strict=False)
        return "/".join(str(seen[kind] + 1 + int(x)) if x[:1] == "-" else x for x, kind in pairs)

    for first, *rest in filter(None, map(str.split, text.split("\n"))):
        seen[first] += 1
        lines.append(" ".join([first, *(map(absolute, rest) if first == "f" else rest)]))
    return "\n".join(lines) + "\n"

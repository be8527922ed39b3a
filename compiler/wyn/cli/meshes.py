"""OBJ and glTF files, as arrays of vertices and indices."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Final

import numpy as np

from wyn.artifact.descriptor import Group, Layout
from wyn.errors import ArgumentError
from wyn.runtime.packing import Host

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
            raise ValueError(f"it has no {kind}")
        return arrays[kind]

    return named(name, layout)


def _arrays(path: Path) -> dict[str, Host]:
    """All the file's meshes as one, each where its scene puts it."""
    try:
        import trimesh
    except ImportError:
        raise ArgumentError("meshes need the extra `mesh`: pip install '.[mesh]'") from None
    scene = trimesh.load_scene(path, process=False)
    meshes = [x for x in scene.dump() if isinstance(x, trimesh.Trimesh) and len(x.faces)]
    if not meshes:
        raise ValueError("it has no triangles")
    starts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)])
    faces = [mesh.faces.ravel() + start for mesh, start in zip(meshes, starts, strict=False)]
    arrays = {
        "positions": np.concatenate([mesh.vertices for mesh in meshes]).astype(np.float32),
        "normals": np.concatenate([mesh.vertex_normals for mesh in meshes]).astype(np.float32),
        "indices": np.concatenate(faces).astype(np.uint32),
    }
    uvs: list[Any] = [getattr(mesh.visual, "uv", None) for mesh in meshes]
    if all(uv is not None for uv in uvs):  # Trimesh counts v from the bottom.
        arrays["uvs"] = (np.concatenate(uvs) * [1, -1] + [0, 1]).astype(np.float32)
    return arrays

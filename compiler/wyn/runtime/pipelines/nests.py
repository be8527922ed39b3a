"""Values inside tuples, lists and dicts."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any


def map_nest(
    function: Callable[[Any], Any], nest: Any, opens: Callable[[list[Any]], bool] = lambda _: True
) -> Any:
    """A list that it does not open is a leaf."""
    if isinstance(nest, Mapping):
        return {key: map_nest(function, member, opens) for key, member in nest.items()}
    if isinstance(nest, tuple) or (isinstance(nest, list) and opens(nest)):
        members = [map_nest(function, member, opens) for member in nest]
        if hasattr(nest, "_fields"):
            return type(nest)(*members)
        return members if isinstance(nest, list) else tuple(members)
    return function(nest)


def leaves_in(nest: Any) -> list[Any]:
    leaves: list[Any] = []
    map_nest(leaves.append, nest)
    return leaves


def outline(nest: Any, leaf_key: Callable[[Any], Hashable] = lambda _: None) -> Hashable:
    """Equal for nests of the same form whose leaves have equal keys."""
    if isinstance(nest, Mapping):
        return dict, *[(key, outline(member, leaf_key)) for key, member in nest.items()]
    if isinstance(nest, tuple | list):
        return type(nest), *[outline(member, leaf_key) for member in nest]
    return leaf_key(nest)

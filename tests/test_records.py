"""`wyn.support.records.dataclass` behaves as the standard decorator does."""

import dataclasses
from dataclasses import field, fields, replace

import pytest

from wyn.support import records


@pytest.fixture(params=[dataclasses.dataclass, records.dataclass], ids=["standard", "ours"])
def dataclass(request):
    return request.param


def test_fields_take_arguments_defaults_and_factories(dataclass):
    @dataclass(slots=True)
    class Base:
        first: int
        seen: list = field(default_factory=list, init=False, repr=False)
        hint: str = field(default="none", kw_only=True)

    @dataclass(slots=True)
    class Derived(Base):
        second: int = 2
        items: list = field(default_factory=list)
        total: int = field(init=False)

        def __post_init__(self):
            self.total = self.first + self.second

    one, other = Derived(1), Derived(3, 4, [5], hint="some")
    assert repr(one).endswith("Derived(first=1, hint='none', second=2, items=[], total=3)")
    assert (other.items, other.hint, other.total) == ([5], "some", 7)
    assert one.seen == [] and one.seen is not other.seen
    assert replace(one, second=9).total == 10
    assert [f.name for f in fields(Base(1))] == ["first", "seen", "hint"]
    assert Derived.__match_args__ == ("first", "second", "items")
    with pytest.raises(TypeError, match="first"):
        Base()
    with pytest.raises(TypeError, match="unhashable"):
        hash(one)


def test_values_compare_by_class_and_fields(dataclass):
    @dataclass(frozen=True, slots=True)
    class Value:
        number: int
        note: str = field(default="", compare=False)

    class Other(Value):
        pass

    @dataclass(frozen=True)
    class Empty:
        pass

    @dataclass(eq=False)
    class Node:
        number: int

    assert Other(1) != Value(1) != Value(2)
    assert len({Value(1, "a"), Value(1, "b"), Value(2), Empty(), Empty(), Node(1), Node(1)}) == 5


def test_a_class_keeps_its_own_methods(dataclass):
    @dataclass(frozen=True)
    class Own:
        number: int

        def __hash__(self):
            return 7

        def __repr__(self):
            return "own"

    assert (hash(Own(1)), repr(Own(1))) == (7, "own")

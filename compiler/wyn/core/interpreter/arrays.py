"""The array operations of `ir.Op`, one method each, written as plainly as Python allows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import accumulate, chain, compress
from typing import Final

from wyn.core.interpreter.values import (
    Array,
    Buffer,
    Closure,
    Fault,
    Value,
    Variant,
    follow,
    snapshot,
    zero_like,
)
from wyn.core.ir import ELEMENT, Failure, Path
from wyn.errors import DeviceError
from wyn.prims.scalars import I32

_LONGEST_FOLD: Final = 256
"""A longer fold is done in parts, or a sum of floats would be less accurate than any executor's."""
_LONGEST_ARRAY: Final = 100_000_000


def _affordable(count: int) -> int:
    if count > _LONGEST_ARRAY:
        raise DeviceError(
            f"an array of {count:,} elements passes the interpreter's limit of {_LONGEST_ARRAY:,}"
        )
    return count


class Arrays:
    """With checks off, a bad read gives zero, a bad write does nothing, and sizes give way."""

    def __init__(self, checks: bool) -> None:
        self._checks: Final = checks

    def _fail(self, failure: Failure, *values: int) -> None:
        if self._checks:
            raise Fault(failure, *values)

    def require_length(self, xs: Array, length: int) -> None:
        if len(xs) != length:
            self._fail(Failure.SIZE, len(xs), length)

    def conform(self, value: Value, sample: Value) -> Value:
        """`value`, fit to be stored among elements that are shaped like `sample`."""
        if isinstance(value, Variant):
            return snapshot(value)
        if isinstance(value, tuple):
            return tuple(map(self.conform, value, sample))
        if not isinstance(value, Array):
            return value
        if _shape(value) == _shape(sample):
            return snapshot(value)
        self.require_length(value, len(sample))
        items = [self.conform(item, sample.sample) for item in value.items]
        return sample.holding(_padded(items, len(sample), sample.sample))

    def regular(self, items: list[Value]) -> Array:
        """An array of one or more elements that hold arrays themselves."""
        first = snapshot(items[0])
        return self._agreeing(Array([self.conform(item, first) for item in items], first))

    def _agreeing(self, xs: Array, *others: Value) -> Array:
        """Checks that the payloads which are in use, in elements and `others`, have one shape."""
        if _holds_variant(xs.sample):
            lengths: dict[Path, int] = {}
            for item in (*xs.items, *others):
                for path, array in _arrays_in(item, ()):
                    self.require_length(array, lengths.setdefault(path, len(array)))
        return xs

    def resize(self, path: Path, value: Value, size: int) -> Value:
        """An array inside an empty one takes the size without a check."""
        if not path:
            self.require_length(value, size)
            return value
        step, rest = path[0], path[1:]
        if step != ELEMENT:
            return (*value[:step], self.resize(rest, value[step], size), *value[step + 1 :])
        if len(follow(value, path)) == size:
            return value
        items = [self.resize(rest, item, size) for item in value.items]
        return Array(items, items[0] if items else _with_length(value.sample, rest, size))

    def index(self, xs: Array, i: int) -> Value:
        if 0 <= i < len(xs.items):
            return xs.items[i]
        self._fail(Failure.INDEX, i, len(xs))
        return zero_like(xs.sample)

    def slice(self, xs: Array, start: int, end: int) -> Array:
        if not 0 <= start <= end <= len(xs):
            self._fail(Failure.SLICE, start, end, len(xs))
        return xs.holding(xs.items[max(start, 0) : max(end, 0)])

    def update(self, xs: Array, i: int, *rest: Value) -> Array:
        items = xs.items.copy()
        if not 0 <= i < len(items):
            self._fail(Failure.INDEX, i, len(items))
        elif len(rest) > 1:
            items[i] = self.update(items[i], *rest)
        else:
            items[i] = self.conform(rest[0], xs.sample)
        self._agreeing(xs, *items[i : i + 1])
        return xs.holding(items)

    def update_all(self, xs: Array, at: Array, values: Array) -> Array:
        self.require_length(values, len(at))
        return self._written(xs, list(zip(at.items, values.items, strict=False)))

    def _written(self, xs: Array, writes: list[tuple[Value, Value]]) -> Array:
        items, deeper = xs.items.copy(), defaultdict(list)
        for (i, *rest), value in writes:
            if not rest:
                value = self.conform(value, xs.sample)
                self._agreeing(xs, value)
            if 0 <= i < len(items) and rest:
                deeper[i].append((rest, value))
            elif 0 <= i < len(items):
                items[i] = value
        for i, inner in deeper.items():
            items[i] = self._written(items[i], inner)
        return xs.holding(items)

    def iota(self, count: int) -> Array:
        return Array(list(range(_affordable(count))), 0)

    def replicate(self, count: int, item: Value) -> Array:
        item = snapshot(item)
        return Array([item] * _affordable(count), item)

    def zip(self, *arrays: Array) -> Array:
        for xs in arrays:
            self.require_length(xs, len(arrays[0]))
        items = list(zip(*(xs.items for xs in arrays), strict=False))
        return Array(items, tuple(xs.sample for xs in arrays))

    def unzip(self, xs: Array) -> tuple[Array, ...]:
        return tuple(
            Array([item[i] for item in xs.items], sample) for i, sample in enumerate(xs.sample)
        )

    def transpose(self, rows: Array) -> Array:
        width, item = len(rows.sample), rows.sample.sample
        columns = [Array([row.items[j] for row in rows.items], item) for j in range(width)]
        return Array(columns, self.replicate(len(rows), item))

    def flatten(self, rows: Array) -> Array:
        if (count := len(rows) * len(rows.sample)) > I32.highest:
            self._fail(Failure.LENGTH, len(rows), len(rows.sample))
        _affordable(count)
        return Array(list(chain.from_iterable(row.items for row in rows.items)), rows.sample.sample)

    def unflatten(self, height: int, width: int, xs: Array) -> Array:
        height, width = max(height, 0), max(width, 0)
        self.require_length(xs, height * width)
        items = _padded(xs.items, height * width, xs.sample)
        rows = [xs.holding(items[i * width : (i + 1) * width]) for i in range(height)]
        return Array(rows, self.replicate(width, xs.sample))

    def reduce(self, op: Closure, neutral: Value, xs: Array) -> Value:
        total = _fold(op.call, [snapshot(neutral), *xs.items])
        self._agreeing(xs, neutral, total)
        return self.conform(total, xs.sample) if xs.items else total

    def scan(self, op: Closure, neutral: Value, xs: Array) -> Array:
        items = _prefixes(op.call, [neutral, *xs.items])[1:]
        if _shape(xs.sample):
            items = [self.conform(item, xs.sample) for item in items]
        self._agreeing(xs, *items)
        return xs.holding(items)

    def compact(self, keep: Array, xs: Array) -> Array:
        return xs.holding(list(compress(xs.items, keep.items)))

    def sort_by_digit(self, keys: Array, xs: Array) -> Array:
        order = sorted(range(len(xs)), key=lambda i: keys.items[i] & 255)
        return xs.holding([xs.items[i] for i in order])

    def scatter(self, dest: Array, at: Array, values: Array) -> Array:
        writes = self._writes(dest, at, values)
        dest = _writable(dest)
        for i, value in writes:
            dest.items[i] = value
        return dest

    def reduce_by_index(
        self, bins: Array, op: Closure, _neutral: Value, at: Array, values: Array
    ) -> Array:
        writes = self._writes(bins, at, values)
        bins = _writable(bins)
        terms: dict[int, list[Value]] = {}
        for i, value in writes:
            terms.setdefault(i, [bins.items[i]]).append(value)
        for i, items in terms.items():
            bins.items[i] = _fold(lambda x, y: self.conform(op.call(x, y), bins.sample), items)
        return bins

    def _writes(self, dest: Array, at: Array, values: Array) -> list[tuple[int, Value]]:
        """All read before any is made, since `at` or `values` may be the destination."""
        self.require_length(values, len(at))
        items = values.items
        if _shape(values.sample) != _shape(dest.sample):
            items = [self.conform(item, dest.sample) for item in items]
        size = len(self._agreeing(dest, *items))
        return [(i, item) for i, item in zip(at.items, items, strict=False) if 0 <= i < size]

    def overwrite(self, buffer: Array, xs: Array) -> Array:
        if not isinstance(buffer, Buffer):
            return xs
        self.require_length(xs, len(buffer))
        count = min(len(xs), len(buffer))
        return self.scatter(buffer, self.iota(count), xs.holding(xs.items[:count]))

    def check(self, failure: Failure, condition: bool, *values: Value) -> Value:
        if not condition:
            self._fail(failure, *values[:-1])
        return values[-1]


def _fold(op: Callable[..., Value], items: list[Value]) -> Value:
    if len(items) <= _LONGEST_FOLD:
        return reduce(op, items)
    middle = len(items) // 2
    return op(_fold(op, items[:middle]), _fold(op, items[middle:]))


def _prefixes(op: Callable[..., Value], items: list[Value]) -> list[Value]:
    starts = range(0, len(items), _LONGEST_FOLD)
    first, *rest = blocks = [list(accumulate(items[k : k + _LONGEST_FOLD], op)) for k in starts]
    bases = _prefixes(op, [block[-1] for block in blocks[:-1]]) if rest else []
    return first + [op(base, x) for base, block in zip(bases, rest, strict=True) for x in block]


def _writable(xs: Array) -> Array:
    return xs if isinstance(xs, Buffer) else xs.holding(xs.items.copy())


def _padded(items: list[Value], length: int, sample: Value) -> list[Value]:
    return items[:length] + [zero_like(sample)] * (length - len(items))


def _shape(value: Value) -> list[int]:
    """The length of every array in a value."""
    return list(_lengths(value))


def _lengths(value: Value) -> Iterator[int]:
    if isinstance(value, Array):
        yield len(value)
        yield from _lengths(value.sample)
    elif type(value) is tuple:
        for item in value:
            yield from _lengths(item)


def _with_length(sample: Value, path: Path, size: int) -> Value:
    if not path:
        return sample.holding(_padded(sample.items, size, sample.sample))
    step, rest = path[0], path[1:]
    if step != ELEMENT:
        return (*sample[:step], _with_length(sample[step], rest, size), *sample[step + 1 :])
    item = _with_length(sample.sample, rest, size)
    return Array([item] * len(sample), item)


def _holds_variant(value: Value) -> bool:
    if isinstance(value, Array):
        return _holds_variant(value.sample)
    return isinstance(value, Variant) or (type(value) is tuple and any(map(_holds_variant, value)))


def _arrays_in(value: Value, path: Path) -> Iterator[tuple[Path, Array]]:
    """All that are in use. The elements of an array share a path."""
    if isinstance(value, Array):
        yield path, value
        for item in value.items if _holds_variant(value.sample) else value.items[:1]:
            yield from _arrays_in(item, (*path, ELEMENT))
    elif isinstance(value, tuple):
        for at in value.in_use if isinstance(value, Variant) else range(len(value)):
            yield from _arrays_in(value[at], (*path, at))

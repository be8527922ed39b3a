"""Makes a random term of a given type, by choosing among the productions that can give one."""

from collections import defaultdict
from itertools import count

from fuzz.terms import (
    BOOL,
    F32,
    I32,
    RARE_INTEGERS,
    U32,
    Array,
    Product,
    Scalar,
    Size,
    Sum,
    escaped,
    fits,
    term,
    weight,
)

MOST_WORK = 20_000
"""How often any one expression may run, for the interpreter's sake."""

PRODUCTIONS = defaultdict(list)
ANY_TYPE = (Scalar, Product, Sum, Array)
NO_FUEL = "no fuel"
"""The key of the productions that may stand in for a leaf."""


def production(frequency, *kinds):
    """A production takes a generator, a type, a scope and fuel. It returns None if it cannot."""

    def register(function):
        for kind in kinds:
            PRODUCTIONS[kind].append((function, frequency))
        return function

    return register


class Generator:
    def __init__(self, random):
        self.random = random
        self.fuels = ()
        """How much a binding or the result may get."""
        self.theme = None
        """A type that most arrays get, so that they have much to do with each other."""
        self.helpers = []
        """The header and the body of each top-level function so far."""
        self._numbers = count()
        self._scalars = [I32] * 8 + [U32, BOOL, F32, *random.sample([F32, U32, *RARE_INTEGERS], 2)]
        # Each program favours a few productions, so that rare combinations come up.
        self._favour = defaultdict(lambda: random.choice([0.3, 1, 1, 1, 4]))

    def term(self, type, scope, fuel):
        if fuel >= 1:
            functions, frequencies = zip(*PRODUCTIONS[type.__class__], strict=True)
            odds = [n * self._favour[f] for f, n in zip(functions, frequencies, strict=True)]
            for function in self.random.choices(functions, odds, k=8):
                if made := function(self, type, scope, fuel - 1):
                    return made
        for function, frequency in PRODUCTIONS[NO_FUEL]:
            if self.chance(frequency) and (made := function(self, type, scope, 0)):
                return made
        return self.leaf(type, scope)

    def leaf(self, type, scope):
        variable = self.recent([value for value in scope.values if fits(value.type, type)])
        if variable and self.chance(0.8 if isinstance(type, Scalar) else 0.95):
            return variable
        match type:
            case Scalar() if type == F32 and self.chance(0.15):
                return term(type, self.pick("f32.nan", "f32.nan", "f32.inf", "(-f32.inf)"))
            case Scalar() if type != I32 and self.chance(0.6):
                return self.from_i32(type, self.leaf(I32, scope))
            case Scalar():
                return term(type, type.literal(self.number(type)))
            case Product():
                return term(type, type.template(), *(self.leaf(m, scope) for m in type.members))
            case Sum(left, right):
                template = "(if {} then #left({}) else if {} then #right({}) else #none"
                parts = [self.leaf(part, scope) for part in (BOOL, left, BOOL, right)]
                return term(type, f"({template}) : {escaped(type)})", *parts)
            case Array():
                return self.tabulated(type, scope, 0)

    def tabulated(self, type, scope, fuel):
        size = type.size if type.size.name else self.size(scope, type.size.estimate)
        i = self.name("ix")
        body = self.term(type.element, scope.bind_index(i, size).times(size.estimate), fuel)
        return term(Array(type.element, size), f"tabulate({size.name}, |{i}| {{}})", body)

    def from_i32(self, type, value):
        """Floats are small whole numbers, so that every executor agrees on them."""
        if type == BOOL:
            return term(type, f"({{}} % {self.pick(2, 2, 3, 7)} {self.pick('==', '!=')} 0)", value)
        return term(type, "f32({} % 1000)" if type == F32 else f"{type}({{}})", value)

    def number(self, type):
        if not type.is_integer:
            return self.random.randint(0, 1 if type == BOOL else 9)
        low, high = type.limits
        if self.chance(0.85):
            return max(low, self.pick(0, 1, 1, 2, 2, 3, 4, 5, 7, 8, 16, 31, 32, 100, -1, -2, -8))
        return self.pick(low, high, high - 1, high // 2 + 1, self.random.randint(low, high))

    def scalar_type(self):
        return self.pick(*self._scalars)

    def element_type(self, scope, room):
        """A type with at most `room` elements, often one that some array in scope holds."""
        held = [value.type.element for value in scope.values if isinstance(value.type, Array)]
        held = [type for type in held if weight(type) <= room]
        if held and self.chance(0.5):
            return self.recent(held)
        if self.chance(0.12):
            return self.array_type(scope, room)
        if self.chance(0.06):
            return Sum(Array(self.scalar_type(), self.size(scope, room)), self.scalar_type())
        return self.small_type()

    def small_type(self):
        if self.chance(0.72):
            return self.scalar_type()
        match self.pick("tuple", "tuple", "tuple", "record", "vector", "sum"):
            case "vector":
                return Product("vector", (self.pick(I32, U32),) * self.pick(2, 3, 4))
            case "sum":
                return Sum(self.scalar_type(), self.scalar_type())
            case kind:
                return Product(kind, tuple(self.small_type() for _ in range(self.pick(2, 2, 3))))

    def array_type(self, scope, room=None, *, open=False):
        room = room or self.room(scope)
        arrays = [v.type for v in scope.values if isinstance(v.type, Array) and v.type.size.name]
        arrays = [type for type in arrays if weight(type) <= room]
        if self.theme and weight(self.theme) <= room and self.chance(0.8):
            type = self.theme
        elif arrays and self.chance(0.6):
            type = self.recent(arrays)
        else:
            size = self.size(scope, room)
            type = Array(self.element_type(scope, room // max(size.estimate, 1)), size)
        return Array(type.element, Size(None, type.size.estimate)) if open else type

    def any_type(self, scope):
        if self.chance(0.15):
            kind = self.pick("tuple", "tuple", "record")
            return Product(kind, (self.array_type(scope), self.any_type(scope)))
        if self.chance(0.03):
            return Sum(self.array_type(scope), self.small_type())
        return (
            self.array_type(scope)
            if self.chance(0.8 if self.theme else 0.55)
            else self.small_type()
        )

    def size(self, scope, room):
        named = [size for size in scope.sizes if size.estimate <= room]
        if named and self.chance(0.85):
            return self.recent(named)
        constant = min(room, self.pick(0, 1, 2, 3, 3, 4, 4, 5, 8, 17, 70, 300))
        return Size(str(constant), constant)

    def room(self, scope):
        return max(MOST_WORK // scope.repeats, 1)

    def split(self, fuel, parts):
        """Uneven shares."""
        shares = [self.random.random() + 0.1 for _ in range(parts)]
        return [fuel * share / sum(shares) for share in shares]

    def terms(self, types, scope, fuel):
        shares = self.split(fuel, len(types))
        return [self.term(type, scope, share) for type, share in zip(types, shares, strict=True)]

    def recent(self, items):
        """One of them if there are any, more likely a late one."""
        return items[int(len(items) * self.random.random() ** 0.45)] if items else None

    def name(self, prefix="v"):
        return f"{prefix}{next(self._numbers)}"

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

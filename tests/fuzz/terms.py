"""Types, and program text that remembers the type of each subexpression for the shrinker."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Scalar:
    name: str

    @property
    def is_integer(self):
        return self.name[0] in "iu"

    @property
    def limits(self):
        bits = int(self.name[1:])
        return (
            (0, 2**bits - 1) if self.name[0] == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
        )

    def literal(self, value):
        if self == BOOL:
            return "true" if value else "false"
        text = f"{value}.0" if self == F32 else f"{value}{'' if self == I32 else self.name}"
        return f"({text})" if value < 0 else text

    def __str__(self):
        return self.name


BOOL, I32, U32, F32 = map(Scalar, ["bool", "i32", "u32", "f32"])
RARE_INTEGERS = [Scalar(name) for name in ["i8", "u8", "i16", "u16", "i64", "u64"]]


@dataclass(frozen=True)
class Product:
    """A `tuple`, `record` or `vector`."""

    kind: str
    members: tuple

    @property
    def fields(self):
        return {"tuple": "01234567", "record": "pqrs", "vector": "xyzw"}[self.kind][
            : len(self.members)
        ]

    def template(self):
        """With a `{}` for each member."""
        if self.kind == "record":
            return "{{" + ", ".join(f"{name} = {{}}" for name in self.fields) + "}}"
        holes = ", ".join(["{}"] * len(self.members))
        return f"@[{holes}]" if self.kind == "vector" else f"({holes})"

    def __str__(self):
        if self.kind == "vector":
            return f"vec{len(self.members)}{self.members[0]}"
        return self.template().replace(" =", ":").format(*self.members)


def pair(*members):
    return Product("tuple", members)


@dataclass(frozen=True)
class Sum:
    left: object
    right: object

    def __str__(self):
        return f"(#none | #left({self.left}) | #right({self.right}))"


@dataclass(frozen=True)
class Size:
    name: str | None
    """An `i32` in scope. None leaves the size open."""
    estimate: int = field(compare=False)
    """Roughly the most that it can be, so that nesting stays affordable."""


@dataclass(frozen=True)
class Array:
    element: object
    size: Size

    def __str__(self):
        return f"[]{self.element}"


@dataclass(frozen=True)
class Function:
    parameters: tuple
    result: object
    repeats: int
    """How many calls its body was made cheap enough for."""
    sizes: str = ""
    """The leading arguments of a top-level helper, which can capture nothing."""


def fits(actual, wanted):
    if isinstance(wanted, Array) and isinstance(actual, Array) and wanted.size.name is None:
        return actual.element == wanted.element and actual.size.estimate <= wanted.size.estimate
    return actual == wanted


def weight(type):
    """How many times arrays multiply the work of making one."""
    match type:
        case Array(element, size):
            return max(size.estimate, 1) * weight(element)
        case Product(_, members):
            return max(map(weight, members))
        case Sum(left, right):
            return max(weight(left), weight(right))
    return 1


def holds(type, kind):
    match type:
        case Array(element):
            return kind is Array or holds(element, kind)
        case Product(_, members):
            return any(holds(member, kind) for member in members)
    return isinstance(type, kind)


def zero(type):
    match type:
        case Scalar():
            return type.literal(0)
        case Product():
            return type.template().format(*map(zero, type.members))
        case Sum():
            return f"(#none : {type})"
        case Array(element, size):
            return f"replicate({size.name or 1}, {zero(element)})"


@dataclass(frozen=True, eq=False)
class Term:
    """The shrinker may swap a term for any other of its type, but leaves templates alone. So what
    keeps a loop finite, an operator associative or a float exact must be in a template."""

    type: object
    template: str
    children: tuple = ()

    def __str__(self):
        return self.template.format(*self.children) if self.children else self.template


def term(type, template, *children):
    return Term(type, template, children)


def escaped(text):
    return str(text).replace("{", "{{").replace("}", "}}")


@dataclass(frozen=True)
class Scope:
    values: tuple = ()
    """Terms for the variables and their fields, oldest first."""
    sizes: tuple = ()
    indices: tuple = ()
    """Pairs of a variable and the size that it is known to be below."""
    repeats: int = 1
    """Roughly how many times code here runs."""

    def bind(self, name, type):
        scope = replace(self, values=(*self.values, term(type, name)))
        if isinstance(type, Product):
            for label, member in zip(type.fields, type.members, strict=True):
                scope = scope.bind(f"{name}.{label}", member)
        return scope

    def bind_size(self, size):
        return replace(self.bind(size.name, I32), sizes=(*self.sizes, size))

    def bind_index(self, name, size):
        return replace(self.bind(name, I32), indices=(*self.indices, (name, size)))

    def times(self, count):
        return replace(self, repeats=self.repeats * max(count, 1))

"""Associative operators, with their neutral elements, for any type."""

from dataclasses import dataclass

from fuzz.terms import BOOL, F32, I32, U32, Array, Product, Scalar, Sum, zero

COMPOSE = """\
def compose(f: u32, g: u32) u32 =
  let (a, b, c, d) = ((f >> 16u32) + 1u32, f & 65535u32, (g >> 16u32) + 1u32, g & 65535u32) in
  ((a * c - 1u32) << 16u32) | ((b * c + d) & 65535u32)
"""
"""Composes affine maps of 16-bit numbers, so that any two elements out of order show."""


@dataclass(frozen=True)
class Operator:
    function: str
    neutral: str


def operator(random, type, commutes, scope, is_part=False):
    def inner(member):
        return operator(random, member, commutes, scope, is_part=True)

    match type:
        case Scalar("f32") if commutes or is_part:
            # No infinity is neutral for a NaN, which shows where the start value may be left out.
            return Operator(random.choice(["f32.min", "f32.max"]), "f32.nan")
        case Scalar():
            return Operator(*random.choice(_on_scalars(random, type, commutes, scope)))
        case Array(element, size):
            each = inner(element)
            return Operator(
                f"(|l, r| map2({each.function}, l, r))", f"replicate({size.name}, {each.neutral})"
            )
        case Sum():
            kept, other = random.sample("lr", 2)
            body = f"match {kept} case #none -> {other} case _ -> {kept}"
            return Operator(f"(|l: {type}, r: {type}| {body})", zero(type))
        case Product(_, (Scalar(is_integer=True) as first, second)) if (
            first == second and random.random() < 0.6
        ):
            return _on_pairs(random, type, commutes)
        case Product():
            parts = [inner(member) for member in type.members]
            calls = [f"{p.function}(l.{f}, r.{f})" for p, f in zip(parts, type.fields, strict=True)]
            return Operator(
                f"(|l: {type}, r: {type}| {type.template().format(*calls)})",
                type.template().format(*(part.neutral for part in parts)),
            )


def _on_scalars(random, type, commutes, scope):
    def binary(body):
        return f"(|l: {type}, r: {type}| {body})"

    if type == BOOL:
        return [
            (binary("l && r"), "true"),
            (binary("l || r"), "false"),
            (binary("l != r"), "false"),
        ]
    extremes = [(f"{type}.min", f"{type}.highest"), (f"{type}.max", f"{type}.lowest")]
    if type == F32:
        return extremes
    nought = zero(type)
    captured = random.choice([nought, *(value for value in scope.values if value.type == type)])
    found = [
        *extremes,
        *[(binary("l + r"), nought)] * 5,
        (binary("l ^ r"), nought),
        (binary("l | r"), nought),
        (binary("l & r"), f"(!{nought})"),
        (binary("l * r"), type.literal(1)),
        (binary("l + r + l * r"), nought),
        (binary(f"l + r - {captured}"), str(captured)),
        (binary("if l < r then r else l"), f"{type}.lowest"),
    ]
    if not commutes:
        found.append((binary(f"if l != {nought} then l else r"), nought))
        found.append((binary(f"if r != {nought} then r else l"), nought))
        if type in (I32, U32):
            found += [(binary(f"{type}(compose(u32(l), u32(r)))"), nought)] * 4
    return found


def _on_pairs(random, type, commutes):
    member = type.members[0]
    (a, b), (c, d) = ([f"{side}.{field}" for field in type.fields] for side in "lr")
    make, one = type.template().format, member.literal(1)
    found = [
        (f"if {a} > {c} || ({a} == {c} && {b} > {d}) then l else r", [f"{member}.lowest"] * 2),
        (make(f"{a} * {c} - {b} * {d}", f"{a} * {d} + {b} * {c}"), [one, zero(member)]),
    ]
    if not commutes:
        found += [(make(f"{a} * {c}", f"{b} * {c} + {d}"), [one, zero(member)])] * 2
    body, neutral = random.choice(found)
    return Operator(f"(|l: {type}, r: {type}| {body})", make(*neutral))

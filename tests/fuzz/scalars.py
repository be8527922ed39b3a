"""Productions for arithmetic, and for making tuples, records, vectors and sums."""

from fuzz.generator import production
from fuzz.terms import BOOL, F32, I32, Product, Scalar, Sum, escaped, term

INFIX = ["+"] * 5 + ["-"] * 4 + ["*"] * 3 + ["/", "%", "&", "|", "^", "^", "<<", ">>", ">>>"]


@production(22, Scalar)
def arithmetic(g, type, scope, fuel):
    if not type.is_integer:
        return None
    if g.chance(0.8):
        template = f"({{}} {g.pick(*INFIX)} {{}})"
    else:
        template = g.pick(
            *["min({}, {})", "max({}, {})", "clamp({}, {}, {})", "abs({})", "sign({})"],
            *["(-{})", "(!{})", f"({{}} ** {type.literal(g.pick(0, 2, 3, 5))})"],
            *(f"{type}.{name}({{}}, {{}})" for name in ("div", "mod", "mul_hi")),
            *(f"{type}({type}.{name}({{}}))" for name in ("popc", "clz", "ctz")),
        )
    return term(type, template, *g.terms([type] * template.count("{}"), scope, fuel))


@production(4, Scalar)
def with_constant(g, type, scope, fuel):
    """What the rules and the ranges know most about."""
    if not type.is_integer:
        return None
    constant = type.literal(g.number(type))
    templates = [f"({{}} {g.pick(*INFIX)} {constant})"] * 4
    templates += [f"({constant} - {{}})", f"min({{}}, {constant})", f"max({{}}, {constant})"]
    return term(type, g.pick(*templates), g.term(type, scope, fuel))


@production(30, Scalar)
def condition(g, type, scope, fuel):
    if type != BOOL:
        return None
    if g.chance(0.25):
        template = g.pick("({} && {})", "({} || {})", "(!{})")
        return term(type, template, *g.terms([BOOL] * template.count("{}"), scope, fuel))
    compared = g.scalar_type() if g.chance(0.9) else g.any_type(scope)
    relations = ["==", "!="]
    if isinstance(compared, Scalar) and compared != BOOL:
        relations += ["<", "<", "<=", ">", ">="]
    return term(type, f"({{}} {g.pick(*relations)} {{}})", *g.terms([compared] * 2, scope, fuel))


@production(10, Scalar)
def exact_float(g, type, scope, fuel):
    if type != F32:
        return None
    template = g.pick("min({}, {})", "max({}, {})", "(-{})", "abs({})")
    return term(type, template, *g.terms([F32] * template.count("{}"), scope, fuel))


@production(4, Scalar)
def conversion(g, type, scope, fuel):
    source = g.scalar_type()
    if not type.is_integer:
        return g.from_i32(type, g.term(I32, scope, fuel))
    if source == F32:
        template = f"{type}(i32(clamp({{}}, -999.0, 999.0) * 2.5 + 0.25))"
    else:
        template = f"{type}({{}})"
    return term(type, template, g.term(source, scope, fuel))


@production(25, Product)
def construction(g, type, scope, fuel):
    return term(type, type.template(), *g.terms(type.members, scope, fuel))


@production(3, Product)
def changed_field(g, type, scope, fuel):
    position = g.random.randrange(len(type.members))
    place = "." * (type.kind == "vector") + type.fields[position]
    parts = g.terms([type, type.members[position]], scope, fuel)
    return term(type, f"({{}} with {place} = {{}})", *parts)


@production(12, Product)
def componentwise(g, type, scope, fuel):
    if type.kind != "vector":
        return None
    if g.chance(0.3):
        swizzle = "".join(g.random.choices(type.fields, k=len(type.members)))
        return term(type, f"{{}}.{swizzle}", g.term(type, scope, fuel))
    parts = g.terms([type, g.pick(type, type.members[0])], scope, fuel)
    return term(type, f"({{}} {g.pick(*INFIX)} {{}})", *parts)


@production(15, Sum)
def variant(g, type, scope, fuel):
    name, payload = g.pick(("left", type.left), ("right", type.right))
    return term(type, f"(#{name}({{}}) : {escaped(type)})", g.term(payload, scope, fuel))

"""The `vjp` of an entry, as an entry of its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from wyn.check.interface import Parameter, Record
from wyn.core import ir
from wyn.core.monomorphize import build


def with_only_vjp(program: ir.Program, name: str, varied: Sequence[str]) -> ir.Program:
    """The entry takes the same parameters and then the adjoint of the result. It gives a record
    with the adjoints of those that are `varied`."""
    (entry,) = [each for each in program.entries if each.interface.name == name]
    interface, function, span = entry.interface, entry.function, entry.interface.span
    given = {p.name: p for p in interface.parameters}
    result = Record(tuple([(x, type) for x in varied if (type := given[x].type)]))
    params = {x: ir.Var(p.type, span, x) for x, p in zip(given, function.params, strict=True)}
    x = build.pack(span, [params[field] for field in result.core_order])
    types = tuple([param.type for param in function.params])
    callee = ir.Global(ir.FunctionType(types, function.body.type), span, function)

    def apply(changing: ir.Expr) -> ir.Expr:
        args = params | dict(zip(result.core_order, build.unpack(changing), strict=True))
        return ir.Apply(function.body.type, span, callee, tuple(args.values()))

    seed = "adjoint"
    while seed in given:
        seed += "_"
    dy = ir.Var(function.body.type, span, seed)
    f = build.function(span, (x.type,), apply)
    both = ir.Intrinsic(ir.TupleType((dy.type, x.type)), span, ir.Op.VJP2, (f, x, dy))
    last = Parameter(seed, interface.result, interface.written_result, None, False, span)
    interface = replace(
        interface,
        parameters=(*[replace(p, consumed=False) for p in interface.parameters], last),
        result=result,
        written_result=f"{{ {', '.join(f'{x}: {given[x].written}' for x in varied)} }}",
        doc=f"The adjoints of the parameters of `{name}`.",
    )
    function = ir.Function(name, (*params.values(), dy), build.item(both, 1), span)
    return replace(program, entries=[ir.Entry(interface, function, program.library)])

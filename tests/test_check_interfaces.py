"""What checking hands on about entries: interfaces, resources, and the maps that overwrite."""

import pytest

from wyn import stages
from wyn.check.interface import Array, Builtin, Location, Record, Storage, Uniform, Vector
from wyn.check.overwrites import overwriting_maps
from wyn.diagnostics.source import Source
from wyn.errors import CompileError
from wyn.prims.machine import Image, Slot
from wyn.prims.scalars import F32, I32


def checked(text):
    program = stages.parse(Source("test.wyn", text)).resolve().check().program
    return program, program.interfaces, program.resources


def interfaces_of(text):
    return list(checked(text)[1].values())


def test_compute_interface():
    [interface] = interfaces_of("""
        def N = 2
        type body = {mass: f32, at: vec2f32}
        -- Moves.
        #[compute] #[dispatch(4, 2)]
        entry step(#[size_hint(9)] xs: [n][2 * N]body,
                   #[storage(binding=3, layout=std140, set=2)] ys: *[]i32,
                   #[uniform(binding=0)] dt: (f32, -- seconds
                                              i32)) (?k. [k]i32, [n]i32) =
          (filter(|y| y > dt.1, ys), map(|_| 0, xs))
    """)
    xs, ys, dt = interface.parameters
    body = Record((("mass", F32), ("at", Vector(F32, 2))))
    assert (xs.type, xs.binding, xs.consumed) == (Array(Array(body, 4), "n"), None, False)
    assert (ys.binding, ys.consumed) == (Storage(Slot(2, 3), "readwrite", "std140"), True)
    assert (dt.binding, dt.written) == (Uniform(Slot(1, 0)), "(f32, i32)")
    assert interface.result == Record((("0", Array(I32, None)), ("1", Array(I32, "n"))))
    assert (interface.dispatch, interface.doc, interface.outputs) == ((4, 2, 1), "Moves.", ())


@pytest.mark.parametrize(
    ("result", "value", "outputs"),
    [
        ("vec4f32", "p", [Location(0, "screen")]),
        ("(#[location(2)] vec4f32)", "p", [Location(2)]),
        ("()", "()", []),
        (
            "(#[target(glow)] f32, #[builtin(frag_depth)] f32, #[target(screen)] vec4f32)",
            "(p.x, p.z, p)",
            [Location(0, "glow"), Builtin("frag_depth"), Location(1, "screen")],
        ),
    ],
)
def test_fragment_outputs(result, value, outputs):
    [interface] = interfaces_of(
        f"#[fragment] entry f(#[builtin(frag_coord)] p: vec4f32) {result} = {value}"
    )
    assert interface.parameters[0].binding == Builtin("position")
    assert list(interface.outputs) == outputs


def test_resources_take_the_lowest_free_slots():
    _, interfaces, resources = checked("""
        resource a: image2d {
          format = r32float  usages = [sampled, storage_write]  history = 1  size = 4x2 }
        resource b: image2d {
          format = r32float  usages = [storage_read, sampled]  layout = binding(1, 2) }
        resource c: image2d {
          format = r32float  usages = [storage_read, sampled]  layout = binding(0, 5) }
        #[compute]
        entry e(#[view(a, storage_write)] now: *storage_image,
                #[view(a, sampled, previous)] old: texture2d,
                #[sampler(binding=1)] _s: sampler) *storage_image =
          now with [@[0, 0]] = texture_load(old, @[0, 0], 0)
    """)
    assert [[(slot.set, slot.binding) for slot in r.slots] for r in resources] == [
        [(1, 0), (1, 3), (1, 4)],
        [(1, 2), (1, 5)],
        [(0, 5), (0, 0)],
    ]
    [interface] = interfaces.values()
    now, old, _ = (parameter.binding for parameter in interface.parameters)
    assert now.image == Image("now", "storage_image", Slot(1, 0), "r32float", "write")
    assert (old.image.slot, old.size, old.resource, old.previous) == (Slot(1, 4), (4, 2), "a", True)
    assert interface.result == Record(())


def overwriters(parameter, body):
    _, interfaces, _ = checked(f"""
        def f(x: f32) = x  def g(x: f32) = x
        def helper(ys: *[]f32) *[]f32 = ys
        #[compute] entry e({parameter}, c: bool) () = let _ = {body} in ()
    """)
    [entry] = interfaces
    return sorted(call.args[0].span.text for call in overwriting_maps(entry, interfaces[entry]))


@pytest.mark.parametrize(
    ("body", "functions"),
    [
        ("map(f, xs)", ["f"]),
        ("xs |> map(f) |> map(g)", ["f", "g"]),
        ("(map(f, xs), map(g, xs))", ["g"]),
        ("(map(g, map(f, xs)), xs[0])", []),
        ("let ys = xs in (map(f, xs), ys[0])", []),
        ("let n = length(xs) in (map(f, xs), n)", ["f"]),
        ("map(|x| x + xs[0], xs)", ["|x| x + xs[0]"]),
        ("map(f, scatter(xs, [0], [1.0]))", ["f"]),
        ("map(f, helper(xs))", ["f"]),
        ("if c then map(f, xs) else map(g, xs)", ["f", "g"]),
        ("loop xs for _ in 0..<3 do map(f, xs)", ["f"]),
        ("loop s = 0.0 for i < 3 do s + map(f, xs)[i]", []),
        ("loop xs for _ in 0..<3 do map(f, xs) with [0] = 1.0", []),
        ("loop xs for _ in 0..<3 do map(g, if c then map(f, xs) else xs)", ["f", "g"]),
        ("tabulate(3, |i| map(f, xs)[i])", []),
        ("map(f, xs[1..])", []),
        ("map(f, xs with [0] = 1.0)", []),
        ("map(i32.f32, xs)", []),
    ],
)
def test_the_last_use_overwrites(body, functions):
    assert overwriters("#[storage(binding=0)] xs: *[]f32", body) == functions


@pytest.mark.parametrize(
    "parameter",
    [
        "xs: *[]f32",
        "#[storage(binding=0)] xs: []f32",
        "#[storage(binding=0, access=read)] xs: *[]f32",
    ],
)
def test_other_parameters_are_never_overwritten(parameter):
    assert overwriters(parameter, "map(f, xs)") == []


def test_a_helper_overwrites_only_what_it_consumes():
    program, _, _ = checked("def h(xs: *[]i32, ys: []i32) = (map((+ 1), xs), map((+ 1), ys))")
    assert [call.span.text for call in overwriting_maps(program.definitions[0])] == [
        "map((+ 1), xs)"
    ]


@pytest.mark.parametrize(
    ("type", "cases", "missing"),
    [
        ("#a | #b(i32, bool)", ["#a"], "#b(_, _)"),
        ("#a | #b(i32, bool)", ["#a", "#b(_, true)", "#b(0, _)"], "#b(_, false)"),
        (
            "{on: bool, at: vec2bool}",
            ["{on = true, at}", "{on, at = @[true, _]}"],
            "{at = @[false, _], on = false}",
        ),
    ],
)
def test_the_missing_case_is_named(type, cases, missing):
    arms = " ".join(f"case {case} -> 0" for case in cases)
    with pytest.raises(CompileError) as raised:
        checked(f"def f(x: {type}) = match x {arms}")
    assert f"add `case {missing} -> ...`" in str(raised.value)

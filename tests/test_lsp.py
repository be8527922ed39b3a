"""`wyn lsp` as an editor meets it. One process serves all the tests but the last two."""

import shutil

import pytest
from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException

from editor import Editor, offset

MAIN = "main.wyn"
SHAPES = """\
-- | The area of a disc.
def area(radius: f32) = 3.14 * radius * radius
local def secret = 1
type disc = {centre: vec2f32, radius: f32}
"""


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    watching = lsp.DidChangeWatchedFilesClientCapabilities(dynamic_registration=True)
    workspace = lsp.WorkspaceClientCapabilities(did_change_watched_files=watching)
    formats = [lsp.MarkupKind.Markdown, lsp.MarkupKind.PlainText]
    offsets = lsp.ClientSignatureParameterInformationOptions(label_offset_support=True)
    documents = lsp.TextDocumentClientCapabilities(
        hover=lsp.HoverClientCapabilities(content_format=formats),
        signature_help=lsp.SignatureHelpClientCapabilities(
            signature_information=lsp.ClientSignatureInformationOptions(formats, offsets)
        ),
        document_symbol=lsp.DocumentSymbolClientCapabilities(
            hierarchical_document_symbol_support=True
        ),
    )
    capabilities = lsp.ClientCapabilities(workspace, documents)
    editor = Editor(tmp_path_factory.mktemp("mon projet é"), capabilities)
    yield editor
    assert editor.quit() == 0
    assert editor.client.stderr == ""


@pytest.fixture
def editor(session):
    (session.folder / "shapes.wyn").write_text(SHAPES)
    yield session
    for name in list(session.texts):
        session.close(name)
    for path in session.folder.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert not session.complaints


def problems(editor, name=MAIN, count=None):
    found = editor.diagnostics(name, lambda found: count in (None, len(found)))
    return [(each.code, editor.covered(editor.uri(name), each.range)) for each in found]


def hover(editor, text):
    editor.open(MAIN, text)
    found = editor.ask(lsp.TEXT_DOCUMENT_HOVER, MAIN)
    return found and found.contents.value.replace("```wyn\n", "").replace("\n```", "")


def completions(editor, text):
    editor.open(MAIN, text)
    items = editor.ask(lsp.TEXT_DOCUMENT_COMPLETION, MAIN).items
    return {item.label: item for item in sorted(items, key=lambda item: item.sort_text)}


def references(editor, name=MAIN, with_declaration=True):
    context = lsp.ReferenceContext(with_declaration)
    return list(map(editor.shown, editor.ask(lsp.TEXT_DOCUMENT_REFERENCES, name, context=context)))


def renamed(editor, text, new):
    editor.open(MAIN, text)
    changes = editor.ask(lsp.TEXT_DOCUMENT_RENAME, MAIN, new_name=new).changes
    return {uri.rpartition("/")[2]: editor.edited(uri, edits) for uri, edits in changes.items()}


# Diagnostics.


def test_diagnostics_follow_the_typing(editor):
    editor.open(MAIN, "def f(x: f32) f32 = x + 1.0\ndef g = f(2.0)\n")
    assert problems(editor) == []
    editor.replace(MAIN, "1.0", "lenght")
    (found,) = editor.diagnostics(MAIN)
    assert (found.severity, found.source) == (lsp.DiagnosticSeverity.Error, "wyn")
    assert "did you mean `length`?" in found.message
    editor.replace(MAIN, "def f", "\n\n-- Moved.\ndef f")
    assert problems(editor) == [("unknown-name", "lenght")]
    editor.replace(MAIN, "lenght", "1.0")
    assert problems(editor) == []
    editor.replace(MAIN, "x: f32) f32 = x + 1.0", "x: bool) = x")
    assert [text for _, text in problems(editor)] == ["2.0"]


def test_a_second_label_is_a_related_place(editor):
    editor.open(MAIN, "def pick(c: bool) = if c then 1.0 else true")
    (found,) = editor.diagnostics(MAIN)
    assert editor.covered(editor.uri(MAIN), found.range) == "true"
    assert "«1.0»" in editor.shown(found.related_information[0].location)


def test_an_import_is_read_from_its_unsaved_buffer(editor):
    editor.open(MAIN, 'import "shapes"\ndef a = area(2.0)\n')
    assert problems(editor) == []
    editor.open("shapes.wyn", SHAPES.replace("area", "surface"))
    assert problems(editor, count=1) == [("unknown-name", "area")]
    editor.close("shapes.wyn")
    assert problems(editor, count=0) == []


def test_an_import_is_followed_on_the_disk(editor):
    def written(text):
        (editor.folder / "later.wyn").write_text(text)
        event = lsp.FileEvent(editor.uri("later.wyn"), lsp.FileChangeType.Changed)
        editor.notify(
            lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES, lsp.DidChangeWatchedFilesParams([event])
        )

    editor.open(MAIN, 'import "later"\ndef a = b\n')
    assert [text for _, text in problems(editor)] == ['"later"']
    assert [each.method for each in editor.registrations] == ["workspace/didChangeWatchedFiles"]
    written("def b = nonsense")
    assert problems(editor, "later.wyn", count=1) == [("unknown-name", "nonsense")]
    assert problems(editor, count=0) == []
    editor.close(MAIN)
    assert problems(editor, "later.wyn", count=0) == []


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_positions_are_in_utf_16(editor, end):
    (editor.folder / "🌍🌍.wyn").write_text("def earth = 1")
    editor.open(MAIN, f'-- 𝛑 \f\u2028 é{end}import "🌍🌍" def a = ‸earth + moon{end}')
    assert problems(editor) == [("unknown-name", "moon")]
    found = editor.ask(lsp.TEXT_DOCUMENT_HOVER, MAIN)
    assert found.range == lsp.Range(lsp.Position(1, 22), lsp.Position(1, 27))
    editor.replace(MAIN, "moon", "2")
    assert problems(editor) == []


def test_a_buffer_needs_no_file(editor):
    editor.open("untitled:Untitled-1", "def a = ‸b\ndef b = c")
    assert problems(editor, "untitled:Untitled-1") == [("unknown-name", "c")]
    found = editor.ask(lsp.TEXT_DOCUMENT_DEFINITION, "untitled:Untitled-1")
    assert found.uri == "untitled:Untitled-1"


def test_a_file_that_does_not_parse_is_still_served(editor):
    editor.open(MAIN, "def a(x: f32) = (‸x +\ndef b(y: i32) = y\ndef c = ‸b(true)\n")
    assert [text for _, text in problems(editor)] == ["def", "true"]
    assert "x: f32" in editor.ask(lsp.TEXT_DOCUMENT_HOVER, MAIN).contents.value
    found = editor.ask(lsp.TEXT_DOCUMENT_DEFINITION, MAIN, 1)
    assert editor.shown(found) == "main.wyn: def «b»(y: i32) = y"


def test_deep_nesting_is_no_trouble(editor):
    assert hover(editor, f"def a(x: f32) = {'-(' * 1500}‸x{')' * 1500}") == "x: f32"


# Hover and signatures.


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("def f(x: f32) = let ‸v = @[x, x] in v", "v: vec2f32"),
        ("def f(xs: [n]i32) = map(|x| x‸ > 0, xs)", "x: i32"),
        ("-- | Twice.\ndef twice(x) = (x, x)\ndef ‸a = twice(1)", "def a: (i32, i32)"),
        ('import "shapes"\ndef a = ar‸ea(1.0)', "def area(radius: f32) f32\n\nThe area of a disc."),
        ('import "shapes"\ndef f(d: disc) = d.‸centre', "centre: vec2f32"),
        ('import "shapes"\ndef f(d: ‸disc) = 1', "type disc = {centre: vec2f32, radius: f32}"),
        ("def f(v: vec4f32) = v.‸xyz", "xyz: vec3f32"),
        ("def a: u8 = ‸7", "u8"),
        ("def f(x: f32) = nonsense + ‸x", "x: f32"),
        ("-- A ‸comment.\ndef a = 1", None),
    ],
)
def test_hover(editor, text, expected):
    assert hover(editor, text) == expected


def test_hover_shows_the_library_with_its_comment_and_this_use(editor):
    shown = hover(editor, "def a = ‸replicate(3, true)")
    assert "def replicate(n: i32, x: A) [n]A\n\n`x`, repeated `n` times." in shown
    assert "[3]bool" in shown


@pytest.mark.parametrize(
    ("call", "label", "active"),
    [
        ("reduce(‸", "def reduce(op: A -> A -> A, ne: A, xs: [n]A) A", "op: A -> A -> A"),
        ("reduce(|a, b| f(a, b), ‸", "def reduce(", "ne: A"),
        ("reduce((+), f(1, ‸2), xs)", "def f(a: i32, b: i32) i32", "b: i32"),
        ("reduce((+), f(1, 2)‸, xs)", "def reduce(", "ne: A"),
        ("f32.atan2(1.0,‸)", "def atan2(", "x: t"),
        ("let g = |p: bool, q: u8| p in g(true, ‸", "g(bool, u8) bool", "u8"),
    ],
)
def test_signature_help(editor, call, label, active):
    editor.open(MAIN, f"def f(a: i32, b) = a + b\ndef h(xs: []i32) = {call}\ndef last = 1\n")
    found = editor.ask(lsp.TEXT_DOCUMENT_SIGNATURE_HELP, MAIN)
    (signature,) = found.signatures
    assert signature.label.startswith(label)
    assert signature.label[slice(*signature.parameters[found.active_parameter].label)] == active


# Navigation.


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("def f(x: i32) = let x = x + 1 in ‸x", "main.wyn: def f(x: i32) = let «x» = x + 1 in x"),
        ("def f(x: i32) = let x = ‸x + 1 in x", "main.wyn: def f(«x»: i32) = let x = x + 1 in x"),
        ("def f<[n]>(xs: [n]i32) = ‸n", "main.wyn: def f<[«n»]>(xs: [n]i32) = n"),
        ('module s = import "shapes"\ndef a = s.‸area(1.0)', "shapes.wyn: def «area»(radius"),
        ('module s = import "shapes"\ndef a = ‸s.area(1.0)', 'main.wyn: module «s» = import "'),
        ('import "shapes"\ndef f(d: ‸disc) = 1', "shapes.wyn: type «disc» ="),
        ('import "sha‸pes"', "shapes.wyn: «»-- | The area"),
        ("def a = ‸map2((+), [1], [2])", "arrays.wyn: def «map2»(f: A -> B -> C"),
        ("def a = ‸iota(3)", "arrays.wyn: sig «iota»(n: i32)"),
        ("def a = f32.‸sum([1.0])", "numeric.wyn: def «sum»"),
    ],
)
def test_go_to_definition(editor, text, expected):
    editor.open(MAIN, text)
    assert editor.shown(editor.ask(lsp.TEXT_DOCUMENT_DEFINITION, MAIN)).startswith(expected)


def test_a_file_of_the_library_opens_without_errors(editor):
    editor.open(MAIN, "def a = ‸iota(3)")
    uri = editor.ask(lsp.TEXT_DOCUMENT_DEFINITION, MAIN).uri
    editor.open(uri, editor.text_of(uri))
    assert editor.diagnostics(uri) == []


def test_references_reach_files_that_are_not_open(editor):
    (editor.folder / "deep").mkdir()
    (editor.folder / "deep/user.wyn").write_text('module s = import "../shapes"\ndef b = s.area')
    (editor.folder / "other.wyn").write_text('import "deep/user"\ndef area = 1\ndef c = area')
    editor.open(MAIN, 'import "shapes"\ndef a = ‸area(1.0)\ndef f(area: i32) = area')
    uses = ["user.wyn: def b = s.«area»", "main.wyn: def a = «area»(1.0)"]
    assert references(editor, with_declaration=False) == uses
    assert references(editor)[2].startswith("shapes.wyn: def «area»(")


def test_rename_edits_every_file_and_no_namesake(editor):
    text = 'import "shapes"\ndef a = ‸area(1.0) -- The area.\ndef f(area: i32) = area'
    assert renamed(editor, text, "size") == {
        "main.wyn": 'import "shapes"\ndef a = size(1.0) -- The area.\ndef f(area: i32) = area',
        "shapes.wyn": SHAPES.replace("def area", "def size"),
    }


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("def f(‸x: i32) = {x, y = x}", "def f(new: i32) = {x = new, y = new}"),
        ("def f({x}: {x: i32}) = ‸x", "def f({x = new}: {x: i32}) = new"),
        (
            "def f(‸x: i32) = loop x for i < 3 do x + i",
            "def f(new: i32) = loop new for i < 3 do new + i",
        ),
        ("def f(xs: [‸n]i32) [n]i32 = iota(n)", "def f(xs: [new]i32) [new]i32 = iota(new)"),
        ("type ‸t = i32\ndef f(t: t) t = t", "type new = i32\ndef f(t: new) new = t"),
        ("def ‸f(a, b) = a\ndef c = 1 `f` 2", "def new(a, b) = a\ndef c = 1 `new` 2"),
        (
            "module ‸m = { def (+)(a, b) = a }\ndef c = 1 m.+ 2",
            "module new = { def (+)(a, b) = a }\ndef c = 1 new.+ 2",
        ),
        (
            "module type s = { sig v: i32 }\nmodule m: s = { def v = 1 }\ndef a = m.‸v",
            "module type s = { sig new: i32 }\nmodule m: s = { def new = 1 }\ndef a = m.new",
        ),
    ],
)
def test_rename(editor, before, after):
    assert renamed(editor, before, "new") == {MAIN: after}


@pytest.mark.parametrize(
    ("text", "new", "reason"),
    [
        ("def f(‸x: i32, y: i32) = let z = y in x + z", "z", "already means something else"),
        ("def g = 1\ndef f(‸x: i32) = x + g", "g", "already means something else"),
        ("def ‸f = 1", "then", "cannot be a name"),
        ("def a = ‸iota(3)", "count", "belongs to the library"),
        ("def ‸f = 1\ndef g = (f +", "h", "mend the syntax error"),
    ],
)
def test_a_rename_that_could_change_the_meaning_is_refused(editor, text, new, reason):
    with pytest.raises(JsonRpcException, match=reason):
        renamed(editor, text, new)


@pytest.mark.parametrize(
    ("text", "wanted"), [("def x=1 -- é", "def x = 1 -- é\n"), ("def  x=", None)]
)
def test_formatting(editor, text, wanted):
    editor.open(MAIN, text)
    params = lsp.DocumentFormattingParams(editor.file(MAIN), lsp.FormattingOptions(8, False))
    edits = editor.request(lsp.TEXT_DOCUMENT_FORMATTING, params)
    assert (edits and editor.edited(editor.uri(MAIN), edits)) == wanted


# Fields and constructors.


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            'import "shapes"\ndef f(d: disc) = d.‸radius',
            "shapes.wyn: type disc = {centre: vec2f32, «",
        ),
        ("type a = {x: i32}\ntype b = {x: f32}\ndef f(r: b) = r.x‸", "main.wyn: type b = {«x»"),
        ("def f: t = ‸#on\ntype t = #on | #off", "main.wyn: type t = #«on» | #off"),
        ("def g = f.‸x + (\ndef f = {x = 1}", "main.wyn: def f = {«x» = 1}"),
    ],
)
def test_a_label_is_defined_by_its_type(editor, text, expected):
    editor.open(MAIN, text)
    assert editor.shown(editor.ask(lsp.TEXT_DOCUMENT_DEFINITION, MAIN)).startswith(expected)


def test_references_to_a_field_leave_out_its_namesakes(editor):
    editor.open(
        MAIN,
        """type p = {‸x: f32, y: f32}
module m = { def x = 1.0 }
def f(a: p, v: vec2f32, b: {x: f32}) = m.x + v.x + b.x + a.x""",
    )
    use = "main.wyn: def f(a: p, v: vec2f32, b: {x: f32}) = m.x + v.x + b.x + a.«x»"
    assert references(editor, with_declaration=False) == [use]
    assert references(editor) == ["main.wyn: type p = {«x»: f32, y: f32}", use]


@pytest.mark.parametrize(
    "text",
    [
        "def f(p: {‸$: i32, y: i32}, q: {x: i32}) = (p with $ = q.x) with $ += p.$",
        "def f(ps: []{$: i32}, v: vec2i32) = map((.‸$), ps)[0] + v.x",
        "def f(p: {a: {$: i32}, x: i32}) = (p with a.‸$ = 1) with x = 2",
        "def f(p: {$: i32}) = loop {$ = a} = p for i < 3 do {‸$ = a + i}",
        "type~ box<T> = {$: T}\ndef f(a: box<i32>, b: box<f32>) = f32(a.$) + b.‸$",
        "type t = #$(i32) | #y\ntype u = #x | #z\n"
        "def f(a: t, b: u) t = match (a, b) case (#‸$(n), #x) -> (#$(n)) case _ -> #y",
        "module type s = { sig r: {$: i32} }\nfunctor F(m: s) = { def v = m.r.‸$ }\n"
        "module a = F({ def r = {$ = 1} })",
    ],
)
def test_rename_a_label(editor, text):
    assert renamed(editor, text.replace("$", "x"), "new") == {
        MAIN: text.replace("$", "new").replace("‸", "")
    }


def test_a_renamed_field_leaves_its_variable_behind(editor):
    text = "def f({x}: {‸x: i32}) = {x}"
    assert renamed(editor, text, "new") == {MAIN: "def f({new = x}: {new: i32}) = {new = x}"}


def test_a_field_is_renamed_wherever_its_records_may_go(editor):
    (editor.folder / "taker.wyn").write_text("def take(p: {x: i32}) = p.x")
    (editor.folder / "both.wyn").write_text('import "main"\nimport "taker"\ndef a = take(make)')
    (editor.folder / "apart.wyn").write_text('import "shapes"\ndef b = {x = 1}')
    assert renamed(editor, "def make = {‸x = 1}", "new") == {
        MAIN: "def make = {new = 1}",
        "taker.wyn": "def take(p: {new: i32}) = p.new",
    }


@pytest.mark.parametrize(
    ("text", "new", "reason"),
    [
        ("def a = {‸x = 1, y = 2}", "y", "already has a `y`"),
        ("type t = ‸#x | #y", "#y", "already has a `y`"),
        ("def a = {‸x = 1}\ndef f(r) = r.x", "y", "not known which type the `x` at .*:2:14"),
        ("def a = {‸x = 1}\ndef b = (a.x", "y", "mend the syntax error"),
        ("def f(v: vec2f32) = v.‸x", "y", "only names, fields and constructors"),
        ("def f(p: (i32, i32)) = p.‸0", "y", "only names, fields and constructors"),
    ],
)
def test_a_label_is_not_renamed_on_a_guess(editor, text, new, reason):
    with pytest.raises(JsonRpcException, match=reason):
        renamed(editor, text, new)


# Completion.


def test_completion_of_names_puts_the_nearest_first(editor):
    text = 'import "shapes"\ndef f(xs: []f32) = let total = 1.0 in map(|x| ‸\ndef g(far: i32) = 1'
    found = completions(editor, text)
    assert list(found)[:3] == ["total", "x", "xs"]
    assert {"area", "g", "reduce", "f32", "let"} <= found.keys()
    assert not {"far", "secret", "disc"} & found.keys()
    assert found["area"].detail == "def area(radius: f32) f32"
    assert found["area"].documentation.value == "The area of a disc."


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('module s = import "shapes"\ndef a = s.‸', {"area"}),
        ('module s = import "shapes"\ndef a(d: s.‸) = 1', {"disc"}),
        ('import "shapes"\ndef f(d: disc) = 1.0 + d.‸', {"centre", "radius"}),
        ('import "shapes"\ndef f(d: disc) = if d.ra‸ > 1.0 then', {"centre", "radius"}),
        ('import "shapes"\ndef f(ds: []disc) = map(|d| d.‸, ds)', {"centre", "radius"}),
        ('import "shapes"\ndef f(d: disc) = d with ‸', {"centre", "radius"}),
        ("def f(p: (i32, f32)) = let q = p.‸\n  in q", {"0", "1"}),
        ("type t = #on | #off\ndef a: t = #‸", {"on", "off"}),
        ("def a = 1 -- and ‸", set()),
        ("def a = 1.‸", set()),
    ],
)
def test_completion_of_members(editor, text, expected):
    assert completions(editor, text).keys() == expected


def test_completion_of_swizzles_keeps_to_the_width(editor):
    found = completions(editor, "def f(v: vec3f32) = normalize(v).‸")
    assert list(found)[:6] == [*"xyzrgb"]
    assert found["zyx"].detail == "vec3f32"
    assert not any("w" in label or "a" in label for label in found)


def test_completion_of_the_library_of_types_and_of_attributes(editor):
    assert {"sqrt", "pi", "sum"} <= completions(editor, "def a = f32.‸").keys()
    types = completions(editor, 'import "shapes"\ndef f(x: ‸')
    assert {"disc", "vec3f32"} <= types.keys()
    assert "map" not in types
    assert "compute" in completions(editor, "#[‸]\nentry main() i32 = 1")


# The whole file.


def test_document_symbols(editor):
    text = "type t = i32\nmodule m = {\n  local def a = 1\n  def f(x) = (\n}\n"
    editor.open(MAIN, text + "#[compute] entry main() t = 1")
    found = editor.request(
        lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL, lsp.DocumentSymbolParams(editor.file(MAIN))
    )

    def outline(symbols):
        for each in symbols:
            assert editor.covered(editor.uri(MAIN), each.selection_range) == each.name
        return [(each.name, each.kind.name, *outline(each.children)) for each in symbols]

    assert outline(found) == [
        ("t", "Struct"),
        ("m", "Module", ("a", "Constant"), ("f", "Function")),
        ("main", "Function"),
    ]


def test_inlay_hints_are_the_types_left_unwritten(editor):
    editor.open(MAIN, "def k = 2\ndef f(x: f32, n) = let (a, b: f32) = (n + k, x) in @[b, b]\n")
    editor.replace(MAIN, "def f", "-- Moved.\ndef f")
    whole = lsp.Range(lsp.Position(0, 0), lsp.Position(9, 0))
    text = editor.texts[MAIN]
    hints = editor.request(
        lsp.TEXT_DOCUMENT_INLAY_HINT, lsp.InlayHintParams(editor.file(MAIN), whole)
    )
    for hint in reversed(hints):
        at = offset(text, hint.position)
        text = text[:at] + hint.label + text[at:]
    assert text.splitlines()[::2] == [
        "def k: i32 = 2",
        "def f(x: f32, n: i32) vec2f32 = let (a: i32, b: f32) = (n + k, x) in @[b, b]",
    ]


def test_a_plain_editor_gets_plain_text_and_flat_symbols(tmp_path, editor):
    text = "module m = {\n  -- | Doubles.\n  def f(x: i32) = 2 * x\n}\ndef a = m.‸f(1)"
    editor.open(MAIN, text)
    assert editor.ask(lsp.TEXT_DOCUMENT_HOVER, MAIN).contents.value.startswith("```wyn\n")

    plain = Editor(tmp_path)
    plain.open(MAIN, text)
    contents = plain.ask(lsp.TEXT_DOCUMENT_HOVER, MAIN).contents
    assert (contents.kind, contents.value) == ("plaintext", "def f(x: i32) i32\n\nDoubles.")
    (item,) = plain.ask(lsp.TEXT_DOCUMENT_COMPLETION, MAIN).items
    assert item.documentation.kind == "plaintext"
    document = lsp.DocumentSymbolParams(lsp.TextDocumentIdentifier(plain.uri(MAIN)))
    symbols = plain.request(lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL, document)
    assert [(s.name, s.container_name) for s in symbols] == [("m", None), ("f", "m"), ("a", None)]
    assert plain.quit() == 0


def test_an_editor_may_count_in_utf_8(tmp_path):
    general = lsp.GeneralClientCapabilities(position_encodings=["utf-8", "utf-16"])
    editor = Editor(tmp_path, lsp.ClientCapabilities(general=general))
    (tmp_path / "é.wyn").write_text("")
    editor.open(MAIN, 'import "é" def a = b')
    (found,) = editor.diagnostics(MAIN)
    assert editor.capabilities.position_encoding == "utf-8"
    assert found.range.start.character == len('import "é" def a = '.encode())
    assert editor.quit() == 0

"""The one style: where each rule of the grammar gets spaces, and where it may break."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Final, TypeAlias

from wyn.formatter.concrete import Node, Token, Tree
from wyn.formatter.layout import (
    COLUMNS,
    LINE,
    PARAGRAPH,
    SOFT_LINE,
    SPACE,
    Doc,
    Either,
    Group,
    Hang,
    Line,
    Nest,
    Text,
)
from wyn.syntax import operators

Trees: TypeAlias = Sequence[Tree]

_CLOSERS: Final = {"(": ")", "[": "]", "#[": "]", "@[": "]", "{": "}", "<": ">"}
_TIGHT: Final = frozenset(
    {"postfix", "callee", "suffix", "operand", "prefixed_tail", "path", "variant", "word"}
    | {"place", "patom", "ftype", "sig_generics", "field_section", "suffix_section"}
    | {"operator_name", "operator_section"}
)
"""The rules, or their alternatives, that have no spaces inside."""
_ATTACHED: Final = frozenset(
    {":", "annotation", "mannotation", "generics", "sig_generics", "params", "mparam", ".", ","}
)
"""What follows a name without a space."""
_FUNCTIONS: Final = frozenset({"function", "entry", "extern", "function_sig", "let_function"})
_ONE_A_LINE: Final = frozenset(map(operators.level, ("|>", "||", "&&")))
_MOST_ARMS_IN_LINE: Final = 2
_COMMA_IF_BROKEN: Final = Line("", ",")
_STATEMENT: Final = Line(" ", keeps_blank=True)


def document(tree: Tree) -> Doc:
    if isinstance(tree, Token):
        return Text(tree)
    rule = _RULES.get(tree.form or "") or _RULES.get(tree.kind)
    return rule(tree) if rule else _sequence(tree, tree.children)


def _first(tree: Tree) -> Token:
    while isinstance(tree, Node):
        tree = tree.children[0]
    return tree


def _joined(docs: Sequence[Doc], separator: Doc) -> list[Doc]:
    return [part for doc in docs for part in (separator, doc)][1:]


def _sequence(node: Node, children: Trees) -> Doc:
    parts: list[Doc] = []
    at = 0
    while at < len(children):
        child = children[at]
        if at and _is_spaced(node, children[at - 1], child):
            parts.append(SPACE)
        if child.kind in _CLOSERS and node.kind != "header":
            end = [each.kind for each in children].index(_CLOSERS[child.kind], at)
            parts.append(_brackets(node, children[at : end + 1]))
            at = end
        else:
            parts.append(document(child))
        at += 1
    if len(parts) == 1:
        return parts[0]
    if node.form in _FUNCTIONS:
        _keep_result_whole(parts, children)
    group = Group(parts)
    group.opening = sum(part.width for part in parts[:-1]) + parts[-1].opening
    return group


def _keep_result_whole(parts: list[Doc], header: Trees) -> None:
    """So that the parameters break first."""
    result = parts[-3] if header[-1].kind == "=" else parts[-1]
    if header[-1 - (header[-1].kind == "=")].kind != "params" and result.width < COLUMNS:
        result.head, result.breaks = result.width, False


def _is_spaced(node: Node, left: Tree, right: Tree) -> bool:
    if node.kind in _TIGHT or node.form in _TIGHT:
        return left.kind == "-" == _first(right).kind  # Which would start a comment.
    if left.kind in ("?", "\\") or (right.kind == "sizevar" and node.kind != "local_binding"):
        return False
    is_applied = (node.form == "entry" and right.kind == "(") or (
        node.kind == "mapp" and _first(right).kind == "("
    )
    return not (is_applied or right.kind in _ATTACHED)


def _items(children: Trees) -> list[list[Tree]]:
    """Between the commas. A comment before a comma goes after it."""
    items: list[list[Tree]] = [[]]
    for child, following in pairwise(children):
        if isinstance(child, Token) and child.kind == ",":
            if child.comments:
                token = _first(following)
                own = (comment._replace(is_trailing=False) for comment in token.comments)
                token.comments = (*child.comments, *own)
            items.append([])
        else:
            items[-1].append(child)
    return list(filter(None, items))


def _brackets(node: Node, children: Trees) -> Doc:
    """On one line, around a last item that hangs, or with an item on each line."""
    items, closer = _items(children[1:]), _first(children[-1])
    item_doc = _operators if node.form == "left_section" else lambda x: _sequence(node, x)
    docs, comma = list(map(item_doc, items)), Text(Token(",", ","))
    start, end = document(children[0]), Text(Token(closer.kind, closer.text))
    last = [Text(Token("", "", closer.comments))] if closer.comments else []
    if not docs:
        return Group([start, Nest([SOFT_LINE, *last]), SOFT_LINE, end] if last else [start, end])
    is_atom = node.form != "partial" and len(docs) == 1 and all(map(_is_scalar, items))
    if (is_atom or _is_bracketed_chain(node)) and not last:
        return Group([start, docs[0], end])
    is_table = node.form in ("array", "vector") and all(map(_is_scalar, items))
    inside = [docs[0]]
    for doc in docs[1:]:
        inside += [comma, Group([LINE, doc])] if is_table else [comma, LINE, doc]
    is_list = len(docs) > 1 or node.form in ("partial", "entry", "parameters", "array", "record")
    if last:
        ending: list[Doc] = [Nest([SOFT_LINE, *inside, *[comma] * is_list, *last]), SOFT_LINE]
    else:
        ending = [Nest([SOFT_LINE, *inside]), _COMMA_IF_BROKEN if is_list else SOFT_LINE]
    block = Group([start, *ending, end])
    block.opening = start.width
    hangs = len(docs) == 1 or getattr(items[-1][0], "form", "") == "lambda_"
    if last or not hangs or any(doc.is_commented for doc in docs):
        return block
    before = [part for doc in docs[:-1] for part in (doc, comma, SPACE)]
    opening = start.width + sum(part.width for part in before) + docs[-1].opening
    either = Either(Group([start, *before, docs[-1], end]), opening, block)
    return either if opening <= COLUMNS else block


def _is_scalar(item: Trees) -> bool:
    tree, *others = item
    if isinstance(tree, Token) or others:
        return not others
    return tree.form == "negation" and _is_scalar(tree.children[1:])


def _level(infix: Tree) -> int:
    if isinstance(infix, Node):
        return operators.WITH
    if infix.kind == "OP":
        return operators.level(infix.text.rpartition(".")[2])
    return operators.RANGE if infix.kind == "RANGE" else operators.TICKED


def _operators(children: Trees) -> Doc:
    """Operands and infixes in turn, of which the last may be an infix. The loosest break first."""
    if len(children) == 1:
        return document(children[0])
    levels = list(map(_level, children[1::2]))
    loosest = min(levels)
    cuts = [2 * at + 1 for at, level in enumerate(levels) if level == loosest]
    first, rest, is_level = _operators(children[: cuts[0]]), list[Doc](), False
    for cut, end in pairwise([*cuts, len(children)]):
        infix, operand = document(children[cut]), children[cut + 1 : end]
        if loosest == operators.RANGE:
            rest += _range(infix, operand)
        else:
            after = [SPACE, _operators(operand)] if operand else []
            if loosest in _ONE_A_LINE:
                rest += [LINE, infix, *after]
            elif _is_long_chain(operand, after):
                rest, is_level = [*rest, Group([LINE, infix]), *after], True
            else:
                rest.append(Group([LINE, infix, *after]))
    if is_level or loosest in (operators.RANGE, operators.level("|>")):
        return Group([first, *rest])
    return Group([first, Nest(rest)])


def _is_long_chain(operand: Trees, docs: Sequence[Doc]) -> bool:
    """As in Horner's rule, which should fill its lines rather than become a staircase."""
    return bool(operand) and _is_bracketed_chain(operand[-1]) and docs[-1].width > COLUMNS // 2


def _is_bracketed_chain(tree: Tree) -> bool:
    if not isinstance(tree, Node) or tree.form != "tuple_" or len(tree.children) > 4:
        return False
    return getattr(tree.children[1], "form", "") == "grouped"


def _range(dots: Doc, end: Trees) -> list[Doc]:
    if not end:
        return [dots]
    return [dots, *[SPACE] * _first(end[0]).text.startswith("."), _operators(end)]


def _index(node: Node) -> Doc:
    dots, *rest = node.children
    return (
        Group(_range(document(dots), rest)) if dots.kind == "RANGE" else _operators(node.children)
    )


def _with_body(mark: str, *, may_hug: bool) -> Callable[[Node], Doc]:
    """A header that ends in `mark`, and one thing after it."""

    def rule(node: Node) -> Doc:
        *header, body = node.children
        if header[-1].kind != mark:
            return _sequence(node, node.children)
        hugs = may_hug or node.form in ("module_def", "module_type_def", "type_def")
        return Group([_sequence(node, header), Hang(document(body), may_hug=hugs)])

    return rule


def _lambda(node: Node) -> Doc:
    start, *_, end, body = node.children
    parameters = [document(item) for (item,) in _items(node.children[1:-1])]
    inside = [part for doc in parameters for part in (Text(Token(",", ",")), SPACE, doc)][2:]
    header = Group([document(start), *inside, document(end)])
    group = Group([header, Hang(document(body))])
    group.opening = header.width
    return group


def _let(node: Node) -> Doc:
    count = sum(child.kind == "local_binding" for child in node.children)
    parts: list[Doc] = []
    for child in node.children:
        line = PARAGRAPH if count > 1 else _STATEMENT
        parts += [SPACE if child.kind == "in" else line, document(child)]
    return Group(parts[1:])


def _if(node: Node) -> Doc:
    *branches, last = node.children
    parts: list[Doc] = []
    for branch in branches:
        assert isinstance(branch, Node)
        if_, condition, then, value, else_ = map(document, branch.children)
        test = Group([if_, SPACE, condition, Group([LINE, then])])
        parts += [SPACE, test, Hang(value), LINE, else_]
    return Group([*parts[1:], Hang(document(last))])


def _match(node: Node) -> Doc:
    match, subject, *arms = map(document, node.children)
    line = PARAGRAPH if len(arms) > _MOST_ARMS_IN_LINE else _STATEMENT
    return Group([match, SPACE, subject, line, *_joined(arms, line)])


def _loop(node: Node) -> Doc:
    *start, header, do, body = node.children
    rounds = Group([LINE, document(header), SPACE, document(do)])
    return Group([_sequence(node, start), rounds, Hang(document(body))])


def _alternatives(node: Node) -> Doc:
    first, *rest = map(document, node.children)
    links = [(LINE, bar, SPACE, each) for bar, each in zip(rest[::2], rest[1::2], strict=True)]
    return Group([first, *[part for link in links for part in link]])


def _declaration(node: Node) -> Doc:
    """An attribute has a line of its own."""
    parts = [(document(x), PARAGRAPH if x.kind == "attr" else SPACE) for x in node.children]
    return Group([part for pair in parts for part in pair][:-1])


def _members(members: Trees, end: Token) -> list[Doc]:
    """With the comments before the token that ends them."""
    return _joined([*map(document, members), Text(Token("", "", end.comments))], PARAGRAPH)


def _block(children: Trees) -> Doc:
    start, *members, end = children
    closer = _first(end)
    if not members and not closer.comments:
        return Group([document(start), document(end)])
    inside = Nest([Line(None), *_members(members, closer)])
    group = Group([document(start), inside, SOFT_LINE, Text(Token("}", "}"))])
    group.opening = 1
    return group


def _resource(node: Node) -> Doc:
    return Group([_sequence(node, node.children[:4]), SPACE, _block(node.children[4:])])


_RULES: Final[dict[str, Callable[[Node], Doc]]] = {
    "file": lambda node: Group(_members(node.children[:-1], _first(node.children[-1]))),
    "decl": _declaration,
    "spec": _declaration,
    "structure": lambda node: _block(node.children),
    "signature": lambda node: _block(node.children),
    "resource": _resource,
    "binding": _with_body("=", may_hug=False),
    "local_binding": _with_body("=", may_hug=True),
    "efield": _with_body("=", may_hug=True),
    "arm": _with_body("->", may_hug=True),
    "lambda_": _lambda,
    "let": _let,
    "if_": _if,
    "match": _match,
    "loop": _loop,
    "grouped": lambda node: _operators(node.children),
    "slice_from": _index,
    "slice_to": _index,
    "sum_type": _alternatives,
    "alternatives": _alternatives,
}

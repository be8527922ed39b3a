"""The wording of the errors that `uniqueness` finds."""

from __future__ import annotations

from wyn.check.aliases import Root
from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.diagnostics.source import Span


def _named(span: Span) -> str:
    text = span.text
    return f"`{text}`" if len(text) <= 30 and "\n" not in text else "this value"


def _origin(root: Root) -> tuple[Label, ...]:
    return (Label(root.origin, f"this is {root.owner}"),) if root.origin and root.owner else ()


def used_after(use: Span, consumed: Span, root: Root) -> Diagnostic:
    is_image, advice = root.is_image, "consume a `copy(...)` of it instead"
    if root.is_target:
        advice = "use the target that drawing yields, and make a raster anew for each `shade`"
    if use is consumed:
        return Diagnostic(
            code="use-after-consume",
            message="one part of this is consumed, and another part is an alias of it",
            primary=Label(use),
            help=None if is_image else "make one of them a `copy(...)`",
        )
    what = "it" if use.text == consumed.text else "an alias of it"
    return Diagnostic(
        code="use-after-consume",
        message=f"{_named(use)} is used although {what} is consumed",
        primary=Label(use, "used here"),
        secondary=(Label(consumed, "consumed here"),),
        help="use the image that the write yields" if is_image else advice,
    )


def not_consumable(span: Span, root: Root) -> Diagnostic:
    return Diagnostic(
        code="not-consumable",
        message=f"{_named(span)} cannot be {'written' if root.is_image else 'consumed'}",
        primary=Label(span, f"this is or aliases {root.owner}"),
        secondary=_origin(root),
        help="declare it with write access" if root.is_image else "pass a `copy(...)` of it",
    )


def consumed_inside(span: Span, scope: str, root: Root) -> Diagnostic:
    return Diagnostic(
        code="not-consumable",
        message=f"a {scope} cannot consume what is bound outside it",
        primary=Label(span, "this could be consumed more than once"),
        help="carry it in the state of a `loop`"
        + ", or if it is a raster, make it inside" * root.is_target,
    )


def aliased_result(result: Span, promise: Span, root: Root) -> Diagnostic:
    return Diagnostic(
        code="aliased-result",
        message="a `*` result must be fresh, or come from a `*` parameter",
        primary=Label(result, f"this may alias {root.owner or 'a captured variable'}"),
        secondary=(Label(promise, "promised here"), *_origin(root)),
        help="return a `copy(...)` of it, or remove the `*`",
    )


def consuming_value(span: Span) -> Diagnostic:
    return Diagnostic(
        code="consuming-function",
        message="a function with a `*` parameter can only be called by name",
        primary=Label(span, "it is used as a value here"),
        help="remove the `*`, or wrap the call in a lambda that passes a `copy(...)`",
    )


def dropped_image(span: Span) -> Diagnostic:
    return Diagnostic(
        code="dropped-image",
        message="the image that this write yields is never used",
        primary=Label(span),
        help="write to it again, read it, or end the entry with it",
    )

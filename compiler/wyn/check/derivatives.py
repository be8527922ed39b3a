"""Screen derivatives need neighbouring fragments, so only fragment entries may reach them."""

from __future__ import annotations

from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.resolve import tree


def misplaced_derivative(entry: tree.Definition, stage: str) -> Diagnostic | None:
    """Points at the user's last reference on the shortest way from the entry to a derivative."""
    seen = {entry}
    pending = [(reference, reference, reference) for reference in entry.references]
    found = None
    for reference, first, last in pending:
        definition = reference.definition
        if definition.intrinsic == "draw":
            return None  # Only the callbacks' code can tell, once it is first-order.
        if definition.intrinsic in ("dfdx", "dfdy") and not found:
            origin = Label(entry.span, f"this is a {stage} entry")
            route = () if first is last else (Label(first.span, "which reaches it through this"),)
            found = Diagnostic(
                code="derivative-stage",
                message=f"`{last.span.text}` is available only in the fragment stage",
                primary=Label(last.span),
                secondary=(origin, *route),
            )
        if definition not in seen:
            seen.add(definition)
            pending += [
                (inner, first, last if definition.is_library else inner)
                for inner in definition.references
            ]
    return found

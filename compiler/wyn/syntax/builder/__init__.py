"""The methods that `grammar.lark` names, which build the syntax tree as rules are reduced.

Each takes the span of its rule and then the rule's children. The grammar accepts a little more
than the language, so some of them report errors, which break the enclosing declaration.
"""

from __future__ import annotations

from wyn.syntax.builder.declarations import Declarations
from wyn.syntax.builder.expressions import Expressions


class Builder(Declarations, Expressions):
    """Builds the tree of one source."""

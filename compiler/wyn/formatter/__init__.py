"""`wyn fmt`: changes only white space and trailing commas, and keeps every comment.

The layout depends on the tokens, the comments and the blank lines, and on nothing else.
"""

from __future__ import annotations

import re
from typing import Final

from wyn.core.depth import deep
from wyn.diagnostics.source import Source
from wyn.formatter.concrete import parse
from wyn.formatter.layout import lay_out
from wyn.formatter.style import document

_POINTER: Final = re.compile(r"^[ \t]*--[ \t]*\^+[ \t]*(error|warning):", re.MULTILINE)


@deep
def formatted(source: Source) -> str:
    """Raises `CompileError` for a syntax error. A test that points at columns stays as it is."""
    return source.text if _POINTER.search(source.text) else lay_out(document(parse(source)))

"""A look at a SPIR-V module before a driver gets it, as drivers crash on what they cannot run."""

from __future__ import annotations

import struct
from typing import Final

from wyn.errors import DeviceError

_MAGIC: Final = b"\x03\x02\x23\x07"
_HEADER_BYTES: Final = 20
_OP_ENTRY_POINT: Final = 15
_OP_CAPABILITY: Final = 17
_OP_FUNCTION_END: Final = 56
_LINKAGE: Final = struct.pack("<I", 5)


def runnable_kernels(module: bytes) -> set[str]:
    """The names of the entry points of a module that is whole and fully linked."""
    if not module.startswith(_MAGIC) or len(module) % 4:
        raise DeviceError("the module is not SPIR-V")
    names, start, opcode = set(), _HEADER_BYTES, 0
    while start < len(module):
        opcode, words = struct.unpack_from("<HH", module, start)
        if not words:
            break
        operands = module[start + 4 : start + 4 * words]
        if opcode == _OP_CAPABILITY and operands == _LINKAGE:
            raise DeviceError("the module calls an `extern`: link it with spirv-link first")
        if opcode == _OP_ENTRY_POINT:
            names.add(operands[8:].partition(b"\0")[0].decode(errors="replace"))
        start += 4 * words
    if start != len(module) or opcode != _OP_FUNCTION_END:
        raise DeviceError("the SPIR-V module is cut short")
    return names

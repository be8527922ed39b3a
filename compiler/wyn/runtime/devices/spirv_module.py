"""Reads a SPIR-V module before a driver gets it, as drivers crash on what they cannot run."""

from __future__ import annotations

import struct
from itertools import chain
from typing import Final, TypeAlias

from wyn.errors import DeviceError

_Instruction: TypeAlias = tuple[int, ...]
"""Its opcode and its operands."""

_MAGIC: Final = b"\x03\x02\x23\x07"
_HEADER_WORDS: Final = 5
_NAME, _ENTRY_POINT, _EXECUTION_MODE, _CAPABILITY = 5, 15, 16, 17
_FUNCTION, _FUNCTION_END, _FUNCTION_CALL, _VARIABLE, _DECORATE = 54, 56, 57, 59, 71
_TYPES, _CONSTANTS = range(19, 40), range(41, 53)
_LINKAGE: Final = 5
_WORKGROUP: Final = 4
_LOCAL_SIZE: Final = 17
_COHERENT: Final = 23


class SpirvModule:
    """One that is whole, and fully linked."""

    def __init__(self, module: bytes) -> None:
        if not module.startswith(_MAGIC) or len(module) % 4:
            raise DeviceError("the module is not SPIR-V")
        self._header = module[: 4 * _HEADER_WORDS]
        self._globals: list[_Instruction] = []
        self._functions: dict[int, list[_Instruction]] = {}
        section = self._globals
        for instruction in _instructions(module):
            if instruction[0] == _FUNCTION:
                section = self._functions[instruction[2]] = []
            section.append(instruction)
        if (_CAPABILITY, _LINKAGE) in self._globals:
            raise DeviceError("the module calls an `extern`: link it with spirv-link first")
        self.kernels = {_text(x[3:]): x[2] for x in self._globals if x[0] == _ENTRY_POINT}

    def workgroup_size(self, kernel: str) -> int:
        mode = (_EXECUTION_MODE, self.kernels[kernel], _LOCAL_SIZE)
        return next((x[3] for x in self._globals if x[:3] == mode), 1)

    def only(self, kernel: str) -> bytes:
        """Without the other kernels. NVIDIA's driver would give this one all their workgroup memory
        too, and so run fewer of its workgroups at once."""
        called = [self.kernels[kernel]]
        for function in called:
            callees = [x[3] for x in self._functions[function] if x[0] == _FUNCTION_CALL]
            called += [callee for callee in dict.fromkeys(callees) if callee not in called]
        code = [x for key, function in self._functions.items() if key in called for x in function]
        used = set(chain.from_iterable(code))

        def is_wanted(instruction: _Instruction) -> bool:
            opcode, *operands = instruction
            if opcode in (_ENTRY_POINT, _EXECUTION_MODE):
                return operands[opcode == _ENTRY_POINT] == called[0]
            if opcode == _VARIABLE:
                return operands[2] != _WORKGROUP or operands[1] in used
            return opcode != _NAME

        kept = list(filter(is_wanted, self._globals))
        defined = {x[1] for x in kept if x[0] in _TYPES}
        defined |= {x[2] for x in kept if x[0] in _CONSTANTS or x[0] == _VARIABLE}
        defined |= {x[2] for x in code if len(x) > 2}
        kept = [x for x in kept if x[0] != _DECORATE or x[1] in defined]
        return self._assembled(kept + code)

    def for_naga(self) -> bytes:
        """Without `Coherent`, which wgpu refuses on a device that was not asked for it. It serves
        only the threads of one workgroup, which then rely on their barriers, as they do in WGSL."""
        kept = [x for x in self._globals if (x[0], *x[2:]) != (_DECORATE, _COHERENT)]
        return self._assembled([*kept, *chain.from_iterable(self._functions.values())])

    def _assembled(self, instructions: list[_Instruction]) -> bytes:
        words = [word for x in instructions for word in (len(x) << 16 | x[0], *x[1:])]
        return self._header + struct.pack(f"<{len(words)}I", *words)


def _instructions(module: bytes) -> list[_Instruction]:
    words = struct.unpack(f"<{len(module) // 4}I", module)
    found, start = [], _HEADER_WORDS
    while start < len(words) and (length := words[start] >> 16):
        found.append((words[start] & 0xFFFF, *words[start + 1 : start + length]))
        start += length
    if start != len(words) or found[-1:] != [(_FUNCTION_END,)]:
        raise DeviceError("the SPIR-V module is cut short")
    return found


def _text(words: tuple[int, ...]) -> str:
    return struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0].decode(errors="replace")

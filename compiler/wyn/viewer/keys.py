"""GLFW's keys as JavaScript's key codes, which index a program's `keyboard`."""

from __future__ import annotations

from typing import Final

import glfw

_NAMED: Final = {
    **{"BACKSPACE": 8, "TAB": 9, "ENTER": 13, "KP_ENTER": 13, "PAUSE": 19, "CAPS_LOCK": 20},
    **{"LEFT_SHIFT": 16, "LEFT_CONTROL": 17, "LEFT_ALT": 18, "LEFT_SUPER": 91},
    **{"RIGHT_SHIFT": 16, "RIGHT_CONTROL": 17, "RIGHT_ALT": 18, "RIGHT_SUPER": 92},
    **{"ESCAPE": 27, "SPACE": 32, "PAGE_UP": 33, "PAGE_DOWN": 34, "END": 35, "HOME": 36},
    **{"LEFT": 37, "UP": 38, "RIGHT": 39, "DOWN": 40, "INSERT": 45, "DELETE": 46},
    **{"KP_MULTIPLY": 106, "KP_ADD": 107, "KP_SUBTRACT": 109, "KP_DECIMAL": 110, "KP_DIVIDE": 111},
    **{"SEMICOLON": 186, "EQUAL": 187, "COMMA": 188, "MINUS": 189, "PERIOD": 190, "SLASH": 191},
    **{"GRAVE_ACCENT": 192, "LEFT_BRACKET": 219, "BACKSLASH": 220, "RIGHT_BRACKET": 221},
    "APOSTROPHE": 222,
    **{letter: ord(letter) for letter in "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"},
    **{f"KP_{digit}": 96 + digit for digit in range(10)},
    **{f"F{number}": 111 + number for number in range(1, 13)},
}
_CODES: Final = {getattr(glfw, f"KEY_{name}"): code for name, code in _NAMED.items()}


def key_code(key: int, scancode: int) -> int | None:
    """GLFW names a key by its place on a US keyboard, and browsers a letter by what it types."""
    name = (glfw.get_key_name(key, scancode) or "").upper()
    return ord(name) if len(name) == 1 and "A" <= name <= "Z" else _CODES.get(key)

"""Ctrl-C, and Pythons whose threads are limited or missing."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import wyn

# Many seconds of compiling, and each entry needs kernels of its own.
SLOW = "".join(
    f"entry e{i}(x: []i32) []i32 = filter(|y| y > {i}, scan((+), 0, x))\n" for i in range(400)
)


def nested(depth):
    return f"#[compute] entry main(x: i32) i32 = {'(1 + ' * depth}x{')' * depth}"


def busy_ticks(session):
    """Of each living process in it."""
    found = []
    for file in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            fields = file.read_text().rpartition(")")[2].split()
            if int(fields[3]) == session and fields[0] != "Z":
                found.append(int(fields[11]))
    return found


@pytest.mark.parametrize(
    ("command", "send", "number"),
    [
        ("build a.wyn -o out -j2", os.killpg, signal.SIGINT),
        ("validate a.wyn b.wyn -j2", os.kill, signal.SIGINT),
        ("build a.wyn -o out -j2", os.kill, signal.SIGKILL),
    ],
)
def test_workers_end_with_the_command(tmp_path, command, send, number):
    for name in ("a.wyn", "b.wyn"):
        (tmp_path / name).write_text(SLOW)
    arguments = [sys.executable, "-m", "wyn", *command.split()]
    with subprocess.Popen(
        arguments, cwd=tmp_path, start_new_session=True, stderr=subprocess.PIPE
    ) as process:
        try:
            while process.poll() is None and sum(t > 40 for t in busy_ticks(process.pid)) < 2:
                time.sleep(0.05)
            send(process.pid, number)
            _, complaints = process.communicate(timeout=60)  # Workers hold the pipe too.
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == -number
    assert number == signal.SIGKILL or complaints == b""


def test_ctrl_c_stops_the_interpreter_and_the_compiler():
    script = f"""
import os, signal, threading, wyn
signal.signal(signal.SIGINT, signal.default_int_handler)
text = "#[compute] entry spin(x: i32) i32 = loop x while x != 0 do x | 1"
spin = wyn.loads(text, on="interp").spin
for endless in (lambda: spin(1), lambda: wyn.compile({SLOW!r})):
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        endless()
    except KeyboardInterrupt:
        print(spin(0), wyn.loads({nested(2)!r}, on="interp").main(1))
"""
    assert subprocess.check_output([sys.executable, "-c", script], timeout=60) == b"0 3\n0 3\n"


def test_the_stack_is_one_that_windows_allows(monkeypatch):
    sizes, real = [], threading.stack_size
    monkeypatch.setattr(threading, "stack_size", lambda size=0: sizes.append(size) or real(size))
    assert wyn.loads(nested(2000), on="interp").main(1) == 2001
    assert 0 < max(sizes) < 256 << 20


def test_compiling_needs_no_threads(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert wyn.loads(nested(500), on="interp").main(1) == 501


def test_the_limits_of_the_process_are_left_as_they_were():
    frames = sys.getrecursionlimit()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: wyn.compile(nested(n)), range(32)))
    assert (threading.stack_size(), sys.getrecursionlimit()) == (0, frames)

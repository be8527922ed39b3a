"""Finding inputs, and replacing outputs safely."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path

import click


def find_sources(paths: Iterable[Path]) -> list[Path]:
    """The files named, and the `.wyn` files under the folders named, each once."""
    found: list[Path] = []
    for path in paths:
        if not path.exists():
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
        inside = (
            sorted(p for p in path.rglob("*.wyn") if _is_source(p, path))
            if path.is_dir()
            else [path]
        )
        if not inside:
            raise FileNotFoundError(errno.ENOENT, "no .wyn files are in this folder", str(path))
        found += inside
    return list(dict.fromkeys(found))


def _is_source(path: Path, folder: Path) -> bool:
    return path.is_file() and not any(p.startswith(".") for p in path.relative_to(folder).parts)


def is_stream(path: Path) -> bool:
    """Whether it is a device or a pipe, which is written to and never replaced."""
    if path.is_file():
        return str(path.parent) in ("/dev", "/dev/fd")  # `/dev/stdout`, redirected to a file.
    return path.exists() and not path.is_dir()


class Clash(click.ClickException):
    """Wrong usage that a reminder of the syntax would not help with."""

    exit_code = 2


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuses outputs that would overwrite an input, a program or one another."""
    read = {_identity(path): path for path in inputs}
    written = set()
    for path in outputs:
        if is_stream(path):
            continue
        identity = _identity(path)
        if identity in read:
            raise Clash(f"writing `{path}` would overwrite the input `{read[identity]}`")
        if path.suffix == ".wyn" and path.exists():
            raise Clash(f"writing `{path}` would overwrite a program")
        if identity in written:
            raise Clash(f"two outputs would both be written to `{path}`")
        written.add(identity)


def _identity(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def write_atomically(path: Path, data: bytes | str) -> None:
    write_all({path: data})


def write_all(files: Mapping[Path, bytes | str]) -> None:
    """Replaces none of the files until all the new ones are on disk."""
    drafts: dict[Path, Path] = {}
    try:
        for path, data in files.items():
            try:
                _write_draft(path, data.encode() if isinstance(data, str) else data, drafts)
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(path)) from None
        for draft, target in drafts.items():
            draft.replace(target)
    finally:
        for draft in drafts:
            with contextlib.suppress(OSError):
                draft.unlink()


def _write_draft(path: Path, data: bytes, drafts: dict[Path, Path]) -> None:
    if is_stream(path):
        path.write_bytes(data)
        return
    target = Path(os.path.realpath(path))  # A link stays a link.
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
    if not target.parent.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".wyn-{os.getpid()}-{len(drafts)}.tmp")
    drafts[draft] = target
    draft.write_bytes(data)
    if target.exists():
        draft.chmod(stat.S_IMODE(target.stat().st_mode))

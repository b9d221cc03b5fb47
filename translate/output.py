"""Writes a result whole or not at all."""

import contextlib
import os
import re
import tempfile
from pathlib import Path

from translate.diagnostics import Location, Refusal, refuse

_MUST_COME_FIRST = re.compile(r"#!|[ \t\f]*#.*?coding[:=]")


def with_header(text: str, header: list[str], newline: str) -> str:
    """Puts comment lines at the top, below a `#!` line and a coding line."""
    lines = text.splitlines(keepends=True)[:2]
    kept = max((number + 1 for number, line in enumerate(lines) if _MUST_COME_FIRST.match(line)), default=0)
    start = len("".join(lines[:kept]))
    # A file's name is the user's text: it must not end the comment, or be read as a coding line.
    safe = (re.sub(r"coding(?=[:=])", "coding ", line).encode("ascii", "backslashreplace").decode() for line in header)
    return text[:start] + "".join(f"# {re.sub(r'[^ -~]', '?', line)}{newline}" for line in safe) + text[start:]


def _exists(path: Path) -> Refusal:
    return refuse("T002", "the output file exists already", Location(str(path)))


def check_destination(path: Path, source: Path, overwrite: bool) -> None:
    where = Location(str(path))
    try:
        if path.exists() and source.exists() and path.samefile(source):
            raise refuse("T003", "the output would replace its own source", where)
        if path.is_dir():
            raise refuse("T003", "the output is a folder", where)
        if not path.parent.is_dir():
            raise refuse("T003", f"the folder {path.parent} does not exist", where)
    except OSError as error:
        raise refuse("T003", f"the output cannot be used: {error.strerror}", where) from None
    if os.path.lexists(path) and not overwrite:
        raise _exists(path)


def write(path: Path, data: bytes, mode: int, overwrite: bool) -> None:
    temporary = None
    try:
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".translate-", delete=False) as file:
            temporary = file.name
            file.write(data)
            os.fchmod(file.fileno(), mode)
            file.flush()
            os.fsync(file.fileno())
        if not overwrite:
            try:
                os.link(temporary, path)  # unlike a rename, it fails if the file has appeared meanwhile
                return
            except OSError:  # or the file system has no links
                if os.path.lexists(path):
                    raise _exists(path) from None
        os.replace(temporary, path)
    except OSError as error:
        raise refuse("E303", f"the output cannot be written: {error.strerror}", Location(str(path))) from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(temporary or "")

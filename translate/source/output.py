"""Writes a result whole or not at all."""

import contextlib
import difflib
import hashlib
import io
import json
import os
import re
import shutil
import tempfile
from pathlib import Path

from translate.core import paths
from translate.core.diagnostics import Location, Refusal, refuse
from translate.source.python_files import lines_of

OWN_FILE = "Written by tile-translate."  # the header of a file that has no source
_MUST_COME_FIRST = re.compile(r"#!|[ \t\f]*#.*?coding[:=]")


def with_header(text: str, header: list[str], newline: str) -> str:
    """Puts comment lines at the top, below a `#!` line and a coding line."""
    lines = io.StringIO(text, newline="").readlines()[:2]  # `splitlines` would also cut a comment at a form feed
    if lines and lines[0].strip()[:1] not in ("", "#"):
        lines = []  # after code, what looks like a coding line is none, and may lie inside a string
    kept = max((number + 1 for number, line in enumerate(lines) if _MUST_COME_FIRST.match(line)), default=0)
    start = len("".join(lines[:kept]))
    return text[:start] + "".join(f"# {as_comment(line)}{newline}" for line in header) + text[start:]


def as_comment(text: str) -> str:
    """A file's name is the user's text: it must not end a comment, or be read as a coding line."""
    in_ascii = re.sub(r"coding(?=[:=])", "coding ", text).encode("ascii", "backslashreplace").decode()
    return re.sub(r"[^ -~]", "?", in_ascii)


def without_header(text: str) -> str:
    return re.sub(
        r"(?m)^# Translated from .* by tile-translate\.(?:\r\n?|\n)(?:#.*?(?:\r\n?|\n)){2}", "", text, count=1
    )


def is_own_file(data: bytes) -> bool:
    return bool(re.search(rf"(?m)^# {re.escape(OWN_FILE)}".encode(), data))


def is_translation(data: bytes, source_title: str) -> bool:
    return bool(re.search(rf"(?m)^# Translated from .* \({source_title}\) by tile-translate\.".encode(), data))


def diff(before: str, after: str, old_name: str, new_name: str) -> str:
    return "\n".join(difflib.unified_diff(lines_of(before), lines_of(after), old_name, new_name, lineterm="")) + "\n"


def digest_of(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tile-translate")


def private_folder() -> Path:
    """The cache folder, made so that only its owner can read it."""
    folder = cache_folder()
    folder.mkdir(0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)  # it may have been there already
    return folder


def mode_of(source: Path) -> int:
    """An output has its source's permissions, and its owner may write to it."""
    return source.stat().st_mode & 0o777 | 0o200


def _exists(path: Path) -> Refusal:
    return refuse("T002", "the output file exists already", Location(str(path)))


def check_destination(path: Path, source: Path, overwrite: bool) -> None:
    where = Location(str(path))
    paths.check_output(path)
    try:
        if path.exists() and os.path.exists(source) and path.samefile(source):
            raise refuse("T003", "the output would replace its own source", where)
        if path.is_dir():
            raise refuse("T003", "the output is a folder", where)
        if not path.parent.is_dir():
            raise refuse("T003", f"the folder {path.parent} does not exist", where)
    except OSError as error:
        raise refuse("T003", f"the output cannot be used: {error.strerror}", where) from None
    if os.path.lexists(path) and not overwrite:
        raise _exists(path)


def write(path: Path, data: bytes | Path, mode: int, overwrite: bool, scratch: Path | None = None) -> None:
    """`data` may be a file to copy. `scratch` is where the file is until it is whole, on the same file system."""
    temporary = None
    try:
        with tempfile.NamedTemporaryFile(dir=scratch or path.parent, prefix=".translate-", delete=False) as file:
            temporary = file.name
            with data.open("rb") if isinstance(data, Path) else io.BytesIO(data) as stream:
                shutil.copyfileobj(stream, file)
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
        if temporary:
            with contextlib.suppress(OSError):
                os.unlink(temporary)

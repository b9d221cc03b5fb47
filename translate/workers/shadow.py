"""Lets confined code believe that it writes: what Python is denied goes to a twin of the path in the scratch folder.

This protects nothing. It keeps a file working that opens a log, or makes a folder, on its way to its kernels.
"""

import builtins
import contextlib
import errno
import functools
import io
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

with contextlib.suppress(ImportError):  # Python can be built without it
    import sqlite3  # noqa: F401

Function = Callable[..., Any]
_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_LARGEST_COPY = 2**24  # bytes, of a file that is opened to be added to
_stat, _mkdir = os.stat, os.mkdir


def _absolute(path: Any, options: dict[str, Any]) -> str | None:
    """None for a descriptor, and for a path that counts from one."""
    is_relative = any(options.get(name) is not None for name in ("dir_fd", "src_dir_fd", "dst_dir_fd"))
    if is_relative or not isinstance(path, str | bytes | os.PathLike):
        return None
    return os.path.abspath(os.fsdecode(path))


class _Shadow:
    """Each public method stands in for functions of one kind, and is given the real one."""

    def __init__(self, folder: Path, has_rights: Callable[[], bool]) -> None:
        self._folder, self._has_rights = str(folder), has_rights
        self._made: set[str] = set()  # the paths that have a twin
        self._removed: set[str] = set()  # those that the code believes it has removed

    def _twin(self, name: str) -> str:
        """Makes the folders above it."""
        folder = self._folder
        for part in Path(name).parts[:-1]:
            folder = os.path.join(folder, part.lstrip("/"))
            with contextlib.suppress(FileExistsError):
                _mkdir(folder)
        return self._folder + name

    def read(self, real: Function, /, *args: Any, **options: Any) -> Any:
        if self._made and args and (name := _absolute(args[0], options)) in self._made:
            return real(self._folder + name, *args[1:], **options)
        return real(*args, **options)

    def _write(self, real: Function, path: Any, args: Any, options: dict[str, Any], keeps_content: bool) -> Any:
        name = _absolute(path, options)
        if name is None:
            return real(path, *args, **options)
        parent = os.path.dirname(name)
        if self._has_rights():
            if parent in self._made:  # the user's own call counts on a folder that the top level made
                self._made -= {str(each) for each in Path(name).parents}
                os.makedirs(parent, exist_ok=True)
            self._made.discard(name)
            return real(path, *args, **options)
        if name not in self._made and parent not in self._made:
            with contextlib.suppress(PermissionError):
                return real(path, *args, **options)
            if keeps_content and os.path.isfile(name) and _stat(name).st_size <= _LARGEST_COPY:
                shutil.copyfile(name, self._twin(name))
        result = real(self._twin(name), *args, **options)
        self._made.add(name)
        return result

    def open(self, real: Function, /, file: Any, mode: str = "r", *args: Any, **options: Any) -> Any:
        if options.get("opener"):  # it chooses the path itself
            return real(file, mode, *args, **options)
        if set(mode).isdisjoint("wax+"):
            return self.read(real, file, mode, *args, **options)
        return self._write(real, file, (mode, *args), options, keeps_content="w" not in mode)

    def open_descriptor(self, real: Function, /, path: Any, flags: int, *args: Any, **options: Any) -> Any:
        if not flags & _WRITING_FLAGS:
            return self.read(real, path, flags, *args, **options)
        return self._write(real, path, (flags, *args), options, keeps_content=not flags & os.O_TRUNC)

    def make_folder(self, real: Function, /, path: Any, *args: Any, **options: Any) -> None:
        if (name := _absolute(path, options)) in self._removed and os.path.isdir(name):
            self._removed.discard(name)
        else:
            self._write(real, path, args, options, keeps_content=False)

    def remove(self, real: Function, /, path: Any, **options: Any) -> None:
        name = _absolute(path, options)
        try:
            self.read(real, path, **options)
        except PermissionError:
            if self._has_rights():
                raise
            self._removed.add(name or "")
        self._made.discard(name or "")

    def rename(self, real: Function, /, src: Any, dst: Any, **options: Any) -> None:
        old, new = _absolute(src, options), _absolute(dst, options)
        if old in self._made and new:
            src, dst = self._folder + old, self._twin(new)
            self._made = (self._made - {old}) | {new}
        try:
            real(src, dst, **options)
        except OSError as error:
            # Before Linux 5.19, Landlock lets nothing move to another folder. The compilers' caches do so.
            if error.errno != errno.EXDEV or not (old and new) or self._has_rights():
                raise
            beside = f"{os.fsdecode(dst)}.{os.getpid()}.part"
            copy, remove = (shutil.copytree, shutil.rmtree) if os.path.isdir(src) else (shutil.copyfile, os.remove)
            copy(src, beside)
            os.replace(beside, dst)
            remove(src)

    def set_times(self, real: Function, /, path: Any, *args: Any, **options: Any) -> None:
        """Confined, the real call always succeeds. `Path.touch` makes a file only if it fails."""
        os.stat(path, dir_fd=options.get("dir_fd"), follow_symlinks=options.get("follow_symlinks", True))
        self.read(real, path, *args, **options)

    def connect(self, real: Function, /, database: Any, *args: Any, **options: Any) -> Any:
        """SQLite opens its file in C."""
        if not (self._has_rights() or options.get("uri") or database in ("", ":memory:")):
            with contextlib.suppress(OSError), open(database, "ab"):
                pass
        return self.read(real, database, *args, **options)

    def save(self, real: Function, /, obj: Any, f: Any, *args: Any, **options: Any) -> None:
        """Given a path, torch opens it in C++."""
        with open(f, "wb") if isinstance(f, str | os.PathLike) else contextlib.nullcontext(f) as stream:
            real(obj, stream, *args, **options)


def _replace(owner: Any, name: str, stand_in: Function) -> None:
    real = getattr(owner, name)
    new = functools.update_wrapper(functools.partial(stand_in, real), real)
    setattr(owner, name, new)
    for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if real in able:
            able.add(new)


def install(folder: Path, has_rights: Callable[[], bool]) -> None:
    """`has_rights` says whether the calling thread is unconfined."""
    shadow = _Shadow(folder, has_rights)
    _replace(io, "open", shadow.open)
    builtins.open = io.open
    _replace(os, "open", shadow.open_descriptor)
    _replace(os, "mkdir", shadow.make_folder)
    _replace(os, "utime", shadow.set_times)
    for name in ("stat", "lstat", "access", "listdir", "scandir", "chdir", "chmod", "listxattr", "getxattr"):
        _replace(os, name, shadow.read)
    for name in ("remove", "unlink", "rmdir"):
        _replace(os, name, shadow.remove)
    for name in ("rename", "replace"):
        _replace(os, name, shadow.rename)
    for module in filter(None, map(sys.modules.get, ("sqlite3", "sqlite3.dbapi2"))):
        _replace(module, "connect", shadow.connect)
    if "torch" in sys.modules:
        _replace(sys.modules["torch"], "save", shadow.save)

"""Replaces a folder's own files with their translations: all of them, or none."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

from translate.batch import work_tree
from translate.batch.mirror import Entry, digest_at, is_reached_directly
from translate.batch.tree import Tree
from translate.core.diagnostics import Location, refuse


def apply(plan: dict[str, Entry], tree: Tree) -> None:
    """Copies and links are in their places already."""
    writes = {
        name: (entry.content, entry.mode)
        for name, entry in plan.items()
        if isinstance(entry.content, bytes) and entry.digest != tree.files.get(name)
    }
    _require_untouched(tree, list(writes))
    work_tree.require_tracked(tree.root, writes)
    try:
        with contextlib.ExitStack() as cleanup:
            staged = {}
            for name in sorted(writes, key=lambda name: name in tree.files):  # what the others import comes first
                staged[tree.root / name] = _stage(tree.root / name, *writes[name], cleanup)
            _require_untouched(tree, list(writes))
            _swap(staged)
    except OSError as error:
        raise refuse("E303", f"the output cannot be written: {error.strerror}", Location(str(tree.root))) from None


def _require_untouched(tree: Tree, names: list[str]) -> None:
    for name in names:
        if not is_reached_directly(tree.root, name) or digest_at(tree.root / name) != tree.files.get(name):
            why = "has changed since the run began" if name in tree.files else "is in the way of an output"
            raise refuse("T011", f"this file {why}, so nothing was written", Location(str(tree.root / name)))


def _stage(path: Path, data: bytes, mode: int, cleanup: contextlib.ExitStack) -> Path:
    """A folder beside the file, with its `new` content and any `old`. Both have its permissions and its owner."""
    if not path.parent.is_dir():
        path.parent.mkdir()
        cleanup.callback(_remove_if_empty, path.parent)
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix=".translate-", dir=path.parent)))
    with (folder / "new").open("wb") as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())
    if not path.exists():
        (folder / "new").chmod(mode)
        return folder
    try:
        os.link(path, folder / "old")
    except OSError:  # the file system has no links
        shutil.copy2(path, folder / "old")
    status = path.stat()
    with contextlib.suppress(OSError):  # only some users may give a file away
        os.chown(folder / "new", status.st_uid, status.st_gid)
    shutil.copystat(path, folder / "new")
    os.utime(folder / "new")
    return folder


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def _swap(staged: dict[Path, Path]) -> None:
    try:
        for path, folder in staged.items():
            os.replace(folder / "new", path)
    except BaseException:  # Ctrl-C too
        for path, folder in staged.items():
            if (folder / "new").exists():
                continue
            if (folder / "old").exists():
                os.replace(folder / "old", path)
            else:
                path.unlink()
        raise

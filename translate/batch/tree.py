"""Lists the files of a folder, as git would see them."""

import os
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from translate.core.diagnostics import Diagnostic, Location
from translate.source.output import digest_of

STATE_FOLDER = ".translate"
_NEVER_COPIED = (".git", ".hg", ".svn", "__pycache__", STATE_FOLDER)
_Ignores = list[tuple[Path, GitIgnoreSpec]]  # each with the folder that it speaks for, outermost first


@dataclass
class Tree:
    """Paths are relative to the root, with forward slashes."""

    root: Path
    files: dict[str, str] = field(default_factory=dict)  # with the digest of each
    links: dict[str, str] = field(default_factory=dict)  # with the path in the tree that each leads to
    empty_folders: list[str] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)

    def name_of(self, file: Path) -> str | None:
        name = file.relative_to(self.root).as_posix() if file.is_relative_to(self.root) else None
        return name if name in self.files else None

    @property
    def python_files(self) -> list[str]:
        return [name for name in self.files if name.endswith(".py")]


def scan(folder: Path) -> Tree:
    tree = Tree(folder.resolve())
    _visit(tree, tree.root, _inherited(tree.root))
    return tree


def _own_ignores(folder: Path) -> _Ignores:
    file = folder / ".gitignore"
    if not file.is_file() or file.is_symlink():
        return []
    usable: list[Any] = []
    for line in file.read_text("utf-8-sig", errors="replace").splitlines():
        try:
            usable += GitIgnoreSpec.from_lines([line]).patterns
        except ValueError:  # git skips such a line too
            continue
    return [(folder, GitIgnoreSpec(usable))]


def _is_ignored(path: Path, is_folder: bool, ignores: _Ignores) -> bool:
    suffix = "/" if is_folder else ""
    for base, spec in reversed(ignores):  # the innermost rule that matches decides
        answer = spec.check_file(path.relative_to(base).as_posix() + suffix).include
        if answer is not None:
            return answer
    return False


def _inherited(root: Path) -> _Ignores:
    """The rules of the repository around the folder. They lapse if they ignore the folder, which was asked for."""
    chain = [root, *root.parents]
    top = next((depth for depth, folder in enumerate(chain) if (folder / ".git").exists()), 0)
    ignores: _Ignores = []
    for depth in range(top, 0, -1):
        ignores += _own_ignores(chain[depth])
        if _is_ignored(chain[depth - 1], True, ignores):
            return []
    return ignores


def _visit(tree: Tree, folder: Path, ignores: _Ignores) -> None:
    try:
        ignores, entries = ignores + _own_ignores(folder), sorted(folder.iterdir())
    except OSError as error:
        tree.diagnostics.append(
            Diagnostic("T006", f"the folder cannot be read: {error.strerror}", Location(str(folder)))
        )
        return
    if not entries and folder != tree.root:
        tree.empty_folders.append(folder.relative_to(tree.root).as_posix())
    for path in entries:
        try:
            _add(tree, path, ignores)
        except OSError as error:
            tree.diagnostics.append(
                Diagnostic("T006", f"the file cannot be read: {error.strerror}", Location(str(path)))
            )


def _add(tree: Tree, path: Path, ignores: _Ignores) -> None:
    mode, name = path.lstat().st_mode, path.relative_to(tree.root).as_posix()
    if path.name in _NEVER_COPIED or _is_ignored(path, stat.S_ISDIR(mode), ignores):
        return
    if stat.S_ISDIR(mode) and not (path / "pyvenv.cfg").is_file():
        _visit(tree, path, ignores)
    elif stat.S_ISREG(mode):
        tree.files[name] = digest_of(path)
    elif stat.S_ISLNK(mode) and (end := Path(os.path.realpath(path))).is_relative_to(tree.root):
        tree.links[name] = end.relative_to(tree.root).as_posix()
    else:
        if stat.S_ISLNK(mode):
            kind = "a link out of the folder"
        else:
            kind = "a virtual environment" if path.is_dir() else "no plain file"
        tree.diagnostics.append(Diagnostic("W406", f"this is {kind}, so it was left out", Location(str(path))))

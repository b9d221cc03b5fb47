"""Asks git whether it could give back each file that a migration in place would replace."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from translate.core.diagnostics import Location, Refusal, refuse

_FILES_NAMED = 5


def require_clean(root: Path) -> None:
    """No tracked file of the whole work tree may have changes."""
    changes = _git(root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=no")
    if changes:
        raise _dirty(root, "the work tree has changes that are not committed", [each[3:] for each in changes])


def require_tracked(root: Path, names: Iterable[str]) -> None:
    """Of those that exist. Only the tag H says that git would have noticed a change."""
    tracked = {each[2:] for each in _git(root, "ls-files", "-v", "-z") if each.startswith("H ")}
    if unknown := [name for name in names if os.path.lexists(root / name) and name not in tracked]:
        raise _dirty(root, "files would be replaced that this repository does not track", unknown)


def _dirty(root: Path, problem: str, names: list[str]) -> Refusal:
    listed = ", ".join(sorted(names)[:_FILES_NAMED])
    more = f" and {len(names) - _FILES_NAMED} more" if len(names) > _FILES_NAMED else ""
    return refuse("T011", f"{problem}: {listed}{more}", Location(str(root)))


def _git(root: Path, *arguments: str) -> list[str]:
    # A hook that runs this command has variables that point at its own repository and index.
    environment = {
        name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    }
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
    try:
        done = subprocess.run(command, cwd=root, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise refuse("E301", f"--in-place needs git: {error.strerror}", Location(str(root)), "Install git.") from None
    if done.returncode:
        said = " ".join(os.fsdecode(done.stderr).split())[:300]
        advice = "Commit the folder to a git repository, or write to another folder with -o."
        raise refuse("T011", f"--in-place needs a git work tree: {said}", Location(str(root)), advice)
    return [os.fsdecode(each) for each in done.stdout.split(b"\0") if each]

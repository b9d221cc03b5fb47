"""Makes the output folder match a plan, and replaces nothing that someone else put there."""

import contextlib
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from translate.batch.state import State
from translate.core.diagnostics import Diagnostic, Location, refuse
from translate.source import output

_NO_FILE = "no file"  # stands for the digest of a folder, a pipe or the like


@dataclass(frozen=True)
class Entry:
    """What belongs at one path: new bytes, a copy of a file, or a link."""

    content: bytes | Path | str
    digest: str
    mode: int = 0o644

    @classmethod
    def of_bytes(cls, data: bytes, mode: int = 0o644) -> "Entry":
        return cls(data, hashlib.sha256(data).hexdigest(), mode)

    @classmethod
    def of_link(cls, target: str) -> "Entry":
        return cls(target, f"link to {target}")


def digest_at(path: Path) -> str | None:
    if path.is_symlink():
        return Entry.of_link(os.readlink(path)).digest
    try:
        if path.is_file():
            return output.digest_of(path)
        return _NO_FILE if path.exists() else None
    except OSError:
        return "unreadable"


def apply(
    plan: dict[str, Entry], folders: list[str], destination: Path, state: State, overwrite: bool
) -> list[Diagnostic]:
    """Writes what differs from the plan, and removes earlier outputs that are no longer in it."""
    ours, found = state.manifest.outputs, list[Diagnostic]()
    present = {name: digest_at(destination / name) for name in (*plan, *ours)}
    reformatted = {
        name
        for name, known in ours.items()
        if present[name] not in known and state.manifest.is_reformatted(destination / name, known)
    }
    writes = {}
    for name, entry in plan.items():
        where = Location(str(destination / name))
        if not is_reached_directly(destination, name) or present[name] == _NO_FILE:
            found.append(Diagnostic("T005", "a link or a folder is in the way of this output", where, "Move it away."))
        elif present[name] == entry.digest:
            ours[name] = [entry.digest]
        elif name in reformatted and ours[name] == [entry.digest] and not overwrite:
            continue  # it keeps the user's formatting
        elif overwrite or present[name] is None or present[name] in ours.get(name, ()) or name in reformatted:
            writes[name] = entry
        elif entry.digest in ours.get(name, ()):
            found.append(
                Diagnostic("W409", "this output was edited, and its source is unchanged, so it was kept", where)
            )
        else:
            why = "was edited, and its source has changed" if name in ours else "exists, and no earlier run wrote it"
            found.append(Diagnostic("T005", f"this file {why}; it was not replaced", where))
    # Noted first, so that after a kill neither the old file nor the new one looks like the user's.
    ours |= {name: [entry.digest, *ours.get(name, ())] for name, entry in writes.items()}
    state.save()
    for name in [name for name in ours if name not in plan]:
        is_unedited = present[name] in ours.pop(name) or name in reformatted
        if present[name] is not None:
            found += _remove(destination, name, is_unedited)
    for name, entry in writes.items():
        if digest_at(destination / name) == present[name]:
            _write(destination / name, entry, state.scratch)
            ours[name] = [entry.digest]
    for name in (name for name in folders if is_reached_directly(destination, name)):
        with contextlib.suppress(OSError):
            (destination / name).mkdir(parents=True, exist_ok=True)
    return found


def is_reached_directly(destination: Path, name: str) -> bool:
    folders = [destination / parent for parent in Path(name).parents[:-1]]
    return not any(folder.is_symlink() or folder.is_file() for folder in folders)


def _remove(destination: Path, name: str, is_unedited: bool) -> list[Diagnostic]:
    if not is_reached_directly(destination, name):
        return []
    if not is_unedited:
        where = Location(str(destination / name))
        return [Diagnostic("W409", "this output's source is gone, but it was edited, so it was kept", where)]
    with contextlib.suppress(OSError):
        (destination / name).unlink()
        for parent in Path(name).parents[:-1]:
            (destination / parent).rmdir()
    return []


def _write(path: Path, entry: Entry, scratch: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(entry.content, str):
            (scratch / "link").symlink_to(entry.content)
            os.replace(scratch / "link", path)
        else:
            output.write(path, entry.content, entry.mode, True, scratch)
    except OSError as error:
        raise refuse("E303", f"the output cannot be written: {error.strerror}", Location(str(path))) from None

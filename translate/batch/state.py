"""What a migration remembers, in the output's `.translate` folder. docs/migrating.md gives the format."""

import contextlib
import fcntl
import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from translate.batch.tree import STATE_FOLDER
from translate.core.diagnostics import Location, refuse
from translate.core.results import Json
from translate.source import meaning, output
from translate.source.output import key_of

FORMAT = 1


@dataclass
class Manifest:
    """Paths are relative, so that it can be committed with the output."""

    # For each output, the digests that it may have if nobody edited it: two while a run is replacing it.
    outputs: dict[str, list[str]] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)  # the digests that the last whole run read
    made_from: dict[str, list[str]] = field(default_factory=dict)  # for each output, its source and then its helpers'
    settings: str = ""  # the digest of [tool.translate]
    meanings: dict[str, list[str]] = field(default_factory=dict)  # by a Python file's digest: its `Meaning`

    def is_reformatted(self, path: Path, digests: Iterable[str | None], ignores_tuning: bool = False) -> bool:
        """Whether formatting is all that sets a file apart from one with any of these digests."""
        known = [self.meanings[digest] for digest in digests if digest in self.meanings]
        found = meaning.at(path) if known else None
        if found is None:
            return False
        return any(each[0] == found.code if ignores_tuning else each == list(found) for each in known)

    def note_meaning(self, digest: str, content: bytes | Path) -> None:
        if digest in self.meanings:
            return
        with contextlib.suppress(OSError):
            data = content.read_bytes() if isinstance(content, Path) else content
            if hashlib.sha256(data).hexdigest() == digest and (found := meaning.of(data)):
                self.meanings[digest] = list(found)

    def drop_unused_meanings(self) -> None:
        used = {*self.sources.values(), *(digest for digests in self.outputs.values() for digest in digests)}
        self.meanings = {digest: each for digest, each in sorted(self.meanings.items()) if digest in used}


class State:
    def __init__(self, destination: Path) -> None:
        self.folder = destination / STATE_FOLDER
        self.scratch = self.folder / "cache" / "partial"
        stored = self._read("state.json") or {}
        known = {
            name: stored[name] for name, empty in asdict(Manifest()).items() if type(stored.get(name)) is type(empty)
        }
        self.manifest = Manifest(**known)
        if not _is_well_formed(self.manifest):
            self.manifest = Manifest()

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        try:
            if any(folder.is_symlink() for folder in (self.folder, self.scratch.parent)):
                raise refuse("T003", "this is a link", Location(str(self.folder)))
            self.scratch.mkdir(parents=True, exist_ok=True)
            self.scratch.parent.chmod(0o700)  # a stored verdict is believed, so nobody else may put one there
            lock = (self.scratch.parent / "lock").open("a")
        except OSError as error:
            raise refuse(
                "E303", f"the output cannot be written: {error.strerror}", Location(str(self.folder))
            ) from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise refuse(
                    "T003",
                    "another run is writing to this folder",
                    Location(str(self.folder.parent)),
                    "Wait for it to end.",
                ) from None
            self.manifest = State(self.folder.parent).manifest
            shutil.rmtree(self.scratch)  # what a killed run left
            self.scratch.mkdir()
            output.write(self.folder / ".gitignore", b"cache/\n", 0o644, True, self.scratch)
            yield

    def save(self) -> None:
        self._write("state.json", asdict(self.manifest), indent=1)

    def recall(self, name: str, key: str) -> Any:
        """What was remembered under this name, if it was for the same key."""
        stored = self._read(self._record(name)) or {}
        is_intact = stored.get("key") == key and stored.get("digest") == key_of(stored.get("value"))
        return stored["value"] if is_intact else None

    def remember(self, name: str, key: str, value: Any) -> None:
        self._write(self._record(name), {"name": name, "key": key, "digest": key_of(value), "value": value})

    @staticmethod
    def _record(name: str) -> str:
        return f"cache/{key_of(name)[:24]}.json"

    def _read(self, name: str) -> Json | None:
        """None for a file that is missing or damaged. That costs time, and leaves outputs looking edited."""
        try:
            stored = json.loads((self.folder / name).read_bytes())
        except (OSError, ValueError, RecursionError):
            return None
        version = stored.get("format") if isinstance(stored, dict) else None
        if type(version) is int and version > FORMAT:
            message = f"this state has format {version}, and this release reads up to {FORMAT}"
            raise refuse("T003", message, Location(str(self.folder / name)), "Upgrade tile-translate.")
        return stored if version == FORMAT else None

    def _write(self, name: str, content: Json, indent: int | None = None) -> None:
        text = json.dumps({"format": FORMAT, **content}, indent=indent) + "\n"
        output.write(self.folder / name, text.encode(), 0o644, True, self.scratch)


def _is_well_formed(manifest: Manifest) -> bool:
    lists = (*manifest.outputs.values(), *manifest.made_from.values(), *manifest.meanings.values())
    stays_inside = not any(name.startswith("/") or ".." in name.split("/") for name in manifest.outputs)
    return stays_inside and all(
        isinstance(each, list) and each and all(isinstance(item, str) for item in each) for each in lists
    )

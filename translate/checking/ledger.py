"""The record of what was tried on a kernel, and what came of it. docs/tuning.md gives the format."""

import contextlib
import fcntl
import json
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from translate.core.diagnostics import Diagnostic, Location, Refusal, refuse
from translate.core.results import Json
from translate.source.output import key_of

FORMAT = 1
_HEADER = {"ledger": "tile-translate", "format": FORMAT}
_LEAST_GAIN = 0.02  # clocks drift by about this much, however steady one measurement is
_BLANK: Json = dict.fromkeys(("parent", "settings", "compiled", "time_us", "spread", "speed"))
_BLANK |= {"kernel": "", "change": "", "verdict": "", "reason": "", "promoted": False}
_KINDS: dict[str, tuple[type, ...]] = {"parent": (str,), "settings": (dict,), "compiled": (dict,), "promoted": (bool,)}
_KINDS |= dict.fromkeys(("time_us", "spread", "speed"), (int, float))


def is_faster(time_us: float, spread: float, best_us: float, best_spread: float) -> bool:
    """Beyond the noise: the middle halves of the two measurements must not meet."""
    return time_us * (1 + max((spread + best_spread) / 2, _LEAST_GAIN)) < best_us


class Ledger:
    """Lines are only ever added, and go to disk at once, so a kill loses nothing that was finished."""

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self.path, self._file, self._lock = path, file, threading.Lock()
        self.runs: dict[str, Json] = {}
        self.candidates: dict[str, dict[str, Json]] = {}  # by run, and by their own id
        file.seek(0)
        if not (data := file.read()):
            self._append(_HEADER)
            return
        header, *records = map(_parsed, data.split(b"\n"))
        if header.get("ledger") != _HEADER["ledger"] or type(header.get("format")) is not int:
            raise _unusable(path, "this file is not a ledger")
        if header["format"] > FORMAT:
            raise _unusable(path, f"it has format {header['format']}, and this release reads up to {FORMAT}")
        for record in records:
            self._apply(record)
        if not data.endswith(b"\n"):  # a line that a kill cut short
            file.write(b"\n")

    def _apply(self, record: Json) -> None:
        kind, run, name = record.get("kind"), record.get("run"), record.get("id")
        fields = {key: value for key, value in record.items() if key not in ("kind", "run")}
        if not isinstance(run, str):
            return
        if kind == "run" and isinstance(record.get("evidence"), dict):
            self.runs[run] = fields
            self.candidates.setdefault(run, {})
        elif kind == "dropped":
            self.runs.pop(run, None)
            self.candidates.pop(run, None)
        elif kind == "candidate" and run in self.runs and isinstance(name, str) and _is_well_formed(fields):
            self.candidates[run][name] = self.candidates[run].get(name, _BLANK) | fields

    def _append(self, record: Json) -> None:
        with self._lock:
            self._file.write(json.dumps(record).encode() + b"\n")
            self._file.flush()
            os.fsync(self._file.fileno())
            self._apply(record)

    def begin(self, subject: Json, evidence: Json, place: Json, contract: Json | None) -> tuple[str, list[Diagnostic]]:
        """The run with this evidence in this place, which may exist. The subject's other evidence is dropped."""
        run = key_of(subject, evidence, place)[:16]
        evidence = json.loads(json.dumps(evidence))  # as it will be read back, with lists for tuples
        warnings = []
        for name, known in list(self.runs.items()):
            if known.get("subject") == subject and known["evidence"] != evidence:
                changed = " and ".join(key for key in evidence if known["evidence"].get(key) != evidence[key])
                message = f"{len(self.candidates[name])} records were dropped, since the {changed} changed"
                warnings.append(Diagnostic("W416", message, Location(str(self.path))))
                self._append({"kind": "dropped", "run": name, "because": changed})
        if run not in self.runs or (contract and not self.runs[run].get("contract")):
            began = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
            fields = {"subject": subject, "evidence": evidence, **place, "contract": contract, "began": began}
            self._append({"kind": "run", "run": run, **fields})
        return run, warnings

    def like(self, run: str) -> list[str]:
        """The runs with the same subject and evidence, in any place."""
        keys = ("subject", "evidence")
        return [
            name for name, each in self.runs.items() if all(each.get(key) == self.runs[run].get(key) for key in keys)
        ]

    def note(self, run: str, name: str, **fields: object) -> Json:
        """Adds to what is known of a candidate, and returns all of that."""
        self._append({"kind": "candidate", "run": run, "id": name, **fields})
        return self.candidates[run][name]

    def as_json(self, run: str) -> Json:
        return {"path": str(self.path), "run": run, "candidates": list(self.candidates[run].values())}


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Ledger]:
    try:
        if os.path.lexists(path) and not path.is_file():
            raise _unusable(path, "this is not a file")
        file = path.open("a+b")
    except OSError as error:
        raise _unusable(path, f"it cannot be opened: {error.strerror}") from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _unusable(path, "another run is writing to it") from None
        yield Ledger(path, file)


def _unusable(path: Path, reason: str) -> Refusal:
    return refuse("T010", reason, Location(str(path)))


def _parsed(line: bytes) -> Json:
    """Nothing, for a line that is damaged."""
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(line), dict):
            return record
    return {}


def _is_well_formed(fields: Json) -> bool:
    known = ((name, value) for name, value in fields.items() if name in _BLANK)
    return all(type(value) in _KINDS.get(name, (str,)) or value is _BLANK[name] for name, value in known)

"""Gives every command's result the same outline, and turns whatever goes wrong into a diagnostic."""

import contextlib
import errno
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from translate.core.diagnostics import Diagnostic, Location, Refusal
from translate.core.failure import Failure, lack_of_memory
from translate.core.resources import rules

SCHEMA = 1
Json = dict[str, Any]
_STATUS = {1: "refused", 2: "usage_error", 3: "environment_error", 4: "internal_error"}


def outline(source: object) -> Json:
    return {"schema": SCHEMA, "status": "", "exit_code": 0, "source": str(source)}


@contextlib.contextmanager
def collecting(found: list[Diagnostic], file: Path) -> Iterator[None]:
    """Ends its body at the first exception, and adds that to `found` as a diagnostic."""
    where = Location(str(file))
    try:
        yield
    except Refusal as refusal:
        found += refusal.diagnostics
    except Failure as failure:
        found.append(Diagnostic("E301" if failure.kind == "environment" else "G207", failure.message, where))
    except RecursionError:
        found.append(Diagnostic("T114", "the code is nested too deeply to translate", where))
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            found.append(Diagnostic("E303", f"a working file cannot be written: {error.strerror}", where))
            return
        if lack := lack_of_memory(error):
            found.append(Diagnostic("E301", lack, where, "Give it more memory."))
            return
        frame = traceback.extract_tb(error.__traceback__)[-1]
        text = "".join(traceback.format_exception_only(error)).strip()  # safe even if `str` of it fails
        detail = f"{text[:100]}{text[100:][-1400:]} ({Path(frame.filename).name}:{frame.lineno})"
        found.append(Diagnostic("E401", f"tile-translate has a bug: {detail}", where))


def explanation(code: str | None) -> Json:
    """Of one diagnostic's code, or of all."""
    table = rules("diagnostics")
    codes = [{"code": name, **entry} for name, entry in table.items() if not code or name == code.upper()]
    unknown = [] if codes else [Diagnostic("T004", f"there is no code {code}; `translate explain` lists them")]
    return concluded({"schema": SCHEMA, "status": "explained", "codes": codes}, unknown)


def as_json(found: list[Diagnostic]) -> list[Json]:
    return [each.to_json() for each in dict.fromkeys(found)]


def exit_code_of(diagnostics: list[Json]) -> int:
    return max((rules("diagnostics")[each["code"]]["exit"] for each in diagnostics), default=0)


def concluded(result: Json, found: list[Diagnostic]) -> Json:
    """Adds the last diagnostics, and lets the gravest of all, a file's too, decide the status."""
    result["diagnostics"] = [*result.get("diagnostics", ()), *as_json(found)]
    of_files = [each for file in result.get("files", ()) for each in file["diagnostics"]]
    result["exit_code"] = exit_code_of([*result["diagnostics"], *of_files])
    result["status"] = _STATUS.get(result["exit_code"], result["status"])
    return result

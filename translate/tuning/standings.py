"""Reads from a ledger which of a kernel's settings are best, and which are worth keeping."""

from translate.checking.ledger import Ledger, is_faster
from translate.core.results import Json
from translate.tuning.space import Settings

MOST_KEPT = 8  # the file's own settings among them


def records_of(book: Ledger, run: str, kernel: str, fixed: Settings) -> list[Json]:
    """The file's own settings come first. A ledger may have been edited, and settings become code."""

    def fits(settings: Json | None) -> bool:
        return bool(settings and settings.keys() == fixed.keys() and all(type(n) is int for n in settings.values()))

    records = [each for each in book.candidates[run].values() if each["kernel"] == kernel and fits(each["settings"])]
    if not any(each["settings"] == fixed for each in records):
        return []
    return sorted(records, key=lambda each: each["settings"] != fixed)


def by_architecture(book: Ledger, run: str, kernel: str, fixed: Settings) -> dict[str, list[Json]]:
    """From every run with this one's evidence. Timings outrank a list that was only validated."""
    records = {name: records_of(book, name, kernel, fixed) for name in book.like(run)}
    order = sorted(filter(records.get, records), key=lambda name: (bool(records[name][0]["time_us"]), name == run))
    found = {str(book.runs[name].get("arch")): records[name] for name in order}
    return {arch: found[arch] for arch in sorted(found) if arch.isidentifier()}


def best_of(records: list[Json]) -> Json:
    """The file's own settings stand until a candidate is promoted."""
    promoted = (each for each in records if each["promoted"] and each["speed"] and each["verdict"] == "valid")
    return max(promoted, key=lambda each: each["speed"], default=records[0])


def beats(speed: float | None, spread: float | None, other: Json) -> bool:
    return bool(speed and is_faster(1 / speed, spread or 0, 1 / (other["speed"] or 1), other["spread"] or 0))


def kept(records: list[Json]) -> list[Settings]:
    """What a written search tries beside the file's own settings. Where they were timed, each of them beats those."""
    baseline = records[0]
    valid = [each for each in records[1:] if each["verdict"] == "valid"]
    if baseline["time_us"]:
        valid = [each for each in valid if beats(each["speed"], each["spread"], baseline)]
        valid.sort(key=lambda each: -each["speed"])
    return [each["settings"] for each in valid[: MOST_KEPT - 1]]

"""Makes a profile's row for each kernel, from what its compiler made of it and from what a GPU ran."""

from collections.abc import Iterable

from translate.checking import evidence
from translate.core.results import Json
from translate.gate.observation import Launched

_RESERVED_BYTES = 1024  # of shared memory, which only one of the two counts may include


def by_kernel(launches: list[Launched]) -> list[list[Launched]]:
    groups: dict[object, list[Launched]] = {}
    for launch in launches:
        groups.setdefault((launch.factory, launch.name, launch.line), []).append(launch)
    return list(groups.values())


def static_row(launches: list[Launched], kind: str) -> Json:
    """What is known of one kernel without a GPU."""
    first = launches[0]
    return {
        "name": first.factory or first.name,
        "symbol": first.name,
        "line": first.line,
        "class": kind,
        "launches": len(launches),
        "blocks": max(each.blocks for each in launches),
        "dtype": first.dtype,
        "bytes": sum(each.arrays[name] for each in launches for name in (*each.reads, *each.writes)),
        "flops": sum(each.flops * each.blocks // max(each.blocks_run, 1) for each in launches),
        "compiled": evidence.compiled(launches),
    }


def as_they_ran(kernels: list[Json], seen: list[Json], other_configurations: Iterable[list[Json]]) -> list[Json]:
    """Each kernel's row for the configuration that the GPU ran, which tuning may have picked.

    The other configurations are compiled one by one, until each kernel has one with the registers, shared memory and
    grid that were seen. A kernel that none fits keeps only those three.
    """
    ran = {id(kernel): each["ran"] for each in seen if (kernel := owner(kernels, each["name"]))}
    rows = {id(kernel): kernel for kernel in kernels}
    others = iter(other_configurations)

    def unmatched() -> list[int]:
        return [key for key in ran if not _fits(rows[key], ran[key])]

    while unmatched() and (configuration := next(others, None)) is not None:
        for key in unmatched():
            same = (
                row for row in configuration if (row["name"], row["line"]) == (rows[key]["name"], rows[key]["line"])
            )
            rows[key] = next((row for row in same if _fits(row, ran[key])), rows[key])
    for key in unmatched():
        compiled = dict.fromkeys(rows[key]["compiled"] or ()) | {n: ran[key][n] for n in ("registers", "shared_bytes")}
        rows[key] = rows[key] | {"compiled": compiled, "blocks": ran[key]["blocks"]}
    return list(rows.values())


def _fits(row: Json, ran: Json) -> bool:
    compiled = row["compiled"]
    if not compiled or (compiled["registers"], row["blocks"]) != (ran["registers"], ran["blocks"]):
        return False
    return bool(abs(compiled["shared_bytes"] - ran["shared_bytes"]) <= _RESERVED_BYTES)


def with_times(kernels: list[Json], seen: list[Json]) -> list[Json]:
    """What the profiler saw of torch's own kernels is added."""
    others = []
    for each in seen:
        if kernel := owner(kernels, each["name"]):
            kernel["time_us"] = kernel.get("time_us", 0) + each["time_us"]
        else:
            others.append({"name": each["name"][:80], "launches": each["launches"], "time_us": each["time_us"]})
    return kernels + others


def owner(kernels: list[Json], compiled_name: str) -> Json | None:
    """A profiler knows a kernel by its compiled name. It is the one whose symbol is the longest start of that."""
    matches = [each for each in kernels if each.get("symbol") and compiled_name.startswith(each["symbol"])]
    longest = max((len(each["symbol"]) for each in matches), default=0)
    best = [each for each in matches if len(each["symbol"]) == longest]
    # TileLang's kernels are often all called `main`, and then their times cannot be told apart.
    return best[0] if len(best) == 1 else None

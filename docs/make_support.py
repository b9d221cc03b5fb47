"""Writes support.md, beside this file, from the tables in rules/ and the names that the Triton front end reads."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from translate.compiler.frontends.triton import api as triton_api
from translate.compiler.ir import dtypes as ir_dtypes
from translate.core.languages import KERNEL_SOURCES, LANGUAGES, TARGETS
from translate.core.resources import rules, unmerged_rules

PAGE = Path(__file__).with_name("support.md")
_DTYPES = [dtype for dtype in ir_dtypes.ALL if dtype not in ir_dtypes.INT4]
_PREFIXES = {"cutile": "ct.", "tilelang": "T."}
_INTRODUCTION = """\
# Support table

`python docs/make_support.py` writes this page from the tables in [`rules/`](../rules). Edit those, and not the page.
[The emitted file](output.md) and the pages of each source say where a translation differs."""
_OPERATIONS = """\
## Operations

Each op of the IR, as each target writes it. A helper is a short function that goes into the emitted file.
Loads, stores and atomics have no rows: a target's passes choose their form. Sources use the same operators and math
functions. The last sections list what a Triton source may use, and what each source may not."""
_ARCHITECTURES = """\
## Architectures

How far each target is compiled for `--arch`, with no such card present. Only `sm_90` has run any output.
[Cards](cards.md) has the rest."""
_DTYPES_ON_CARDS = """\
## Dtypes on each card

Every dtype is simulated. These tables say how much further a conversion and a matrix product of it get, as
`benchmarks/dtypes_on_cards.py` finds with Triton 3.7. The last three rows are block-scaled products.
Cards whose columns are alike share one. `int4` and `uint4` have no rows, since output holds them in bytes.

| Cell | Meaning |
|---|---|
| compiled | To machine code |
| compiled* | To machine code with [a HIP compiler](cards.md#a-hip-compiler), or else to source code |
| lowered | To source code. No compiler has been tried on that. |
| no product | Conversions get that far, and a product does not compile. |
| no | A kernel that needs it is refused. |"""
_READ_IN_TRITON = """\
## Read in Triton sources

Any other function or instruction is refused by its name. [Triton as a source](from-triton.md#tritons-rules) says where
one differs, and [`rules/ptx.toml`](../rules/ptx.toml) has the types and modifiers of each instruction."""


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def spelling(row: dict[str, Any], target: str) -> str:
    own = row.get(f"to_{target}", row.get(target))
    if not isinstance(own, dict):
        names = [row.get("operator"), own and _PREFIXES[target] + own] if target in _PREFIXES else []
        missing = "refused" if target in _PREFIXES else "no single call"
        return ", ".join(f"`{name}`" for name in names if name) or missing
    if "form" in own:
        is_prose = re.fullmatch(r"[a-z':]+( [a-z']+)*", own["form"]) and " else " not in own["form"]
        return own["form"] if is_prose else f"`{own['form']}`"
    if "helper" in own:
        return f"helper `{own['helper']}`"
    return f"`.{own['method']}`" if "method" in own else f"`{own.get('call') or own.get('infix') or own['prefix']}`"


def refusals(source: str) -> list[str]:
    names: dict[str, list[str]] = {}
    for name, reason in rules(source).get("refused", {}).items():
        names.setdefault(reason, []).append(f"`{name}`")
    for kind, patterns in rules(source).get("thread_level", {}).items():
        names[f"Not tile-level: {kind}."] = [f"`{each.replace(chr(92) + '.', '.')}`" for each in patterns]
    rows = [(", ".join(each), reason) for reason, each in names.items()]
    return [f"## Refused in {LANGUAGES[source].title} sources", table(("Name", "Why"), rows)] if rows else []


def read_in_triton() -> list[str]:
    functions = sorted(name for name in (*triton_api.LANGUAGE, *triton_api.SYNTAX) if not name.startswith("_"))
    ptx = rules("ptx")
    groups = {
        "`tl`": [name for name in functions if not name.startswith("libdevice.")],
        "`libdevice`": [name.removeprefix("libdevice.") for name in functions if name.startswith("libdevice.")],
        "Inline PTX": sorted(ptx["instructions"]),
        "Inline PTX that is dropped": ptx["hints"],
    }
    rows = [(where, ", ".join(f"`{name}`" for name in names)) for where, names in groups.items()]
    return [_READ_IN_TRITON, table(("From", "Names"), rows)]


def has_own_compiler(card: dict[str, Any], target: str) -> bool:
    """One that may be installed, and that `dtypes_on_cards.py` has used."""
    compilers = rules("toolkits")["card_compilers"]
    return (card.get("vendor"), target) == (compilers["HIP"]["vendor"], compilers["HIP"]["language"])


def stage(card: dict[str, Any], target: str) -> str:
    reached = card.get("targets", {target: "machine code"}).get(target, "no")
    return f"machine code with a HIP compiler, or else {reached}" if has_own_compiler(card, target) else reached


def how_far(arch: str, target: str, dtype: str) -> str:
    card = rules("architectures")[arch]
    rows = (row for row in rules("dtypes_on_cards")["fails"] if row["target"] == target and arch in row["cards"])
    failing = {use for row in rows if dtype in row["dtypes"] for use in row["uses"]}
    if failing:
        return "no" if "conversion" in failing or dtype not in _DTYPES else "no product"
    if has_own_compiler(card, target):
        return "compiled*"
    return "compiled" if stage(card, target) == "machine code" else "lowered"


def dtypes_on_cards(target: str) -> list[str]:
    names = [*_DTYPES, *rules("dtypes_on_cards")["formats"]]
    columns: dict[tuple[str, ...], list[str]] = {}
    for arch, card in rules("architectures").items():
        if stage(card, target) != "no":
            columns.setdefault(tuple(how_far(arch, target, dtype) for dtype in names), []).append(arch)
    head = ("Dtype", *(", ".join(cards) for cards in columns.values()))
    return [f"### {LANGUAGES[target].title}", table(head, zip(names, *columns, strict=True))]


def page() -> str:
    titles = [LANGUAGES[target].title for target in TARGETS]
    ops = unmerged_rules("ops")  # without the forms that only passes produce
    spellings = [(f"`{op}`", *(spelling(rules("ops")[op], target) for target in TARGETS)) for op in ops]
    dtypes = [rules(f"to_{target}")["dtypes"] for target in TARGETS]
    named = [
        (name, *(f"`{each[name]}`" if name in each else "a product's precision" for each in dtypes))
        for name in max(dtypes, key=len)
    ]
    cards = [
        (arch, f"{card['shared'] // 1024} KiB", *(stage(card, target) for target in TARGETS))
        for arch, card in rules("architectures").items()
    ]
    parts = [
        _INTRODUCTION,
        _OPERATIONS,
        table(("Op", *titles), spellings),
        "## Dtypes",
        table(("Dtype", *titles), named),
        _ARCHITECTURES,
        table(("Architecture", "Shared memory a block", *titles), cards),
        _DTYPES_ON_CARDS,
        *(part for target in TARGETS for part in dtypes_on_cards(target)),
        *read_in_triton(),
        *(part for source in KERNEL_SOURCES for part in refusals(source)),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

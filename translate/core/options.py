"""What a run is asked to do: the command line, over `[tool.translate]` in pyproject.toml, over the defaults."""

import math
import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from translate.core import assumptions, rocm, user_environment
from translate.core.diagnostics import Location, refuse
from translate.core.resources import rules

_NUMBER, _TEXTS = (int, float), list
_OF_A_FILE: dict[str, Any] = {"examples": _TEXTS, "assume": _TEXTS, "tolerance": _NUMBER, "min-speed": _NUMBER}
_OF_A_RUN: dict[str, Any] = {"tolerance": _NUMBER, "min-speed": _NUMBER, "timeout": _NUMBER, "jobs": int, "files": dict}
_OF_A_RUN |= {"arch": str, "run": str, "rename-backend": str, "require-gpu": bool, "detach": bool}
_OF_A_RUN |= {"include": _TEXTS, "exclude": _TEXTS, "assume": _TEXTS, "python": str}
_OF_A_RUN |= {"in-place": bool, "emit-tests": bool}
_WORDS = {_NUMBER: "a number", _TEXTS: "a list of strings", int: "a whole number", dict: "a table", str: "a string"}


@dataclass(frozen=True)
class Options:
    source: str = "cutile"
    target: str = "triton"
    examples: Sequence[str] = ()
    run: str = ""
    python: str = ""
    arch: str | None = None
    require_gpu: bool = False
    min_speed: float = 0.8
    tolerance: float = 0.0
    assume: Sequence[str] = ()
    timeout: float = 300
    jobs: int | None = None
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    detach: bool = False
    rename_backend: str = ""
    in_place: bool = False
    emit_tests: bool = False
    entry: str = ""
    backward: bool = False
    library_calls: bool = False
    precision: str = ""

    def check(self, where: Location | None = None) -> "Options":
        if problem := next(self._problems(), None):
            raise refuse("T004", problem, where)
        return self

    def _problems(self) -> Iterator[str]:
        if self.arch not in (None, *rules("architectures")):
            yield f"--arch takes one of {', '.join(rules('architectures'))}"
        elif self.arch:
            targets = rules("architectures")[self.arch].get("targets", [self.target])
            if self.target not in targets:
                yield f"{self.target} does not run on {self.arch}; for that card, translate to {' or '.join(targets)}"
        if not (0 <= self.min_speed < math.inf and 0 <= self.tolerance < 1):
            yield "--min-speed must be 0 or more, and --tolerance at least 0 and under 1"
        if not 0 < self.timeout < math.inf or (self.jobs is not None and self.jobs < 1):
            yield "--timeout must be more than 0, and --jobs at least 1"
        if self.rename_backend and not re.fullmatch(
            r"([A-Za-z_]\w*)=(?!\1$)[A-Za-z_]\w*", self.rename_backend, re.ASCII
        ):
            yield "--rename-backend takes two different names, such as cutile=triton"
        if self.source != "torch" and (self.entry or self.backward or self.library_calls or self.precision):
            yield "--entry, --backward, --library-calls and --precision are for torch as a source"
        if self.precision not in ("", "exact", "tf32"):
            yield "--precision takes exact or tf32"
        for expression in self.examples:
            try:
                compile(expression, "--example", "eval")
            except (SyntaxError, ValueError) as error:
                yield f"--example {expression!r} is not a Python expression: {error}"
        for text in self.assume:
            if not assumptions.is_readable(text):
                words = ", ".join(f"`{word}`" for word in assumptions.WORDS)
                yield f"--assume {text!r} is none of {words}, nor a condition on sizes such as 'K % 32 == 0'"
        patterns([*self.include, *self.exclude])  # it refuses a bad one itself


def patterns(lines: Sequence[str]) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(lines)
    except ValueError as error:
        raise refuse("T004", f"a pattern cannot be read: {error}") from None


@dataclass(frozen=True)
class Settings:
    given: dict[str, Any]  # on the command line
    table: dict[str, Any] = field(default_factory=dict)  # [tool.translate]
    file: Path | None = None  # the nearest pyproject.toml

    @property
    def options(self) -> Options:
        stored = _keywords({key: value for key, value in self.table.items() if key != "files"})
        if self.file and stored.get("python"):
            stored["python"] = user_environment.anchored(stored["python"], self.file.parent)
        options = Options(**stored | self.given)
        # Drafts differ by vendor, so an AMD card has to be known before there is one.
        if not options.arch and (arch := rocm.local_arch()):
            return replace(options, arch=arch) if options.target in rules("architectures")[arch]["targets"] else options
        return options

    @property
    def run_folder(self) -> Path:
        return self.file.parent if self.file and "run" not in self.given else Path.cwd()

    def for_file(self, file: Path) -> Options:
        """Examples and assumptions add up. Otherwise the command line wins, and then the last pattern to match."""
        overrides: dict[str, Any] = {}
        examples = list(self.given.get("examples", ()))
        assumed = [*self.table.get("assume", ()), *self.given.get("assume", ())]
        for pattern, entry in self.table.get("files", {}).items():
            if patterns([pattern]).match_file(self._relative(file)):
                overrides |= _keywords(entry)
                examples += entry.get("examples", [])
                assumed += entry.get("assume", [])
        overrides |= self.given | {"examples": tuple(examples), "assume": tuple(dict.fromkeys(assumed))}
        return replace(self.options, **overrides)

    def selects(self, file: Path, root: Path) -> bool:
        """A pattern counts from where it was written: the input folder, or the folder of pyproject.toml."""

        def matches(key: str) -> bool:
            name = file.relative_to(root).as_posix() if key in self.given else self._relative(file)
            return patterns(getattr(self.options, key)).match_file(name)

        return (not self.options.include or matches("include")) and not matches("exclude")

    def _relative(self, file: Path) -> str:
        return file.resolve().relative_to(self.file.parent).as_posix() if self.file else file.name


def settings_for(path: Path, **given: Any) -> Settings:
    """An option that is None, False or empty was not given."""
    given = {key: value for key, value in given.items() if value or type(value) in _NUMBER}
    given |= {
        key: (given[key],) if isinstance(given[key], str) else tuple(given[key])
        for key in given.keys() & {"examples", "assume", "include", "exclude"}
    }
    if "python" in given:
        given["python"] = user_environment.anchored(str(given["python"]), Path.cwd())
    Options(**given).check()
    start = path.resolve()
    nearest_first = (folder / "pyproject.toml" for folder in (start, *start.parents))
    file = next(filter(Path.is_file, nearest_first), None)
    if file is None:
        return Settings(given)
    settings, where = Settings(given, _read(file), file), Location(str(file))
    _check_table(settings.table, _OF_A_RUN, "tool.translate", where)
    settings.options.check(where)
    for pattern, entry in settings.table.get("files", {}).items():
        _check_table(entry, _OF_A_FILE, f'tool.translate.files."{pattern}"', where)
        Options(**_keywords(entry), include=[pattern]).check(where)
    return settings


def _read(file: Path) -> Any:
    text = ""
    try:
        text = file.read_text("utf-8-sig", errors="replace")
        tool = tomllib.loads(text).get("tool")
    except (OSError, tomllib.TOMLDecodeError) as error:
        if "tool.translate" not in text:
            return {}
        raise refuse("T004", f"the settings cannot be read: {error}", Location(str(file))) from None
    return tool.get("translate", {}) if isinstance(tool, dict) else {}


def _check_table(table: Any, kinds: dict[str, Any], title: str, where: Location) -> None:
    if not isinstance(table, dict):
        raise refuse("T004", f"[{title}] must be a table", where)
    for key, value in table.items():
        if (kind := kinds.get(key.replace("_", "-"))) is None:
            raise refuse("T004", f"[{title}] has no setting `{key}`", where, f"It takes {', '.join(sorted(kinds))}.")
        fits = type(value) in (kind if isinstance(kind, tuple) else (kind,))
        if not fits or (kind is _TEXTS and not all(isinstance(item, str) for item in value)):
            raise refuse("T004", f"`{key}` in [{title}] must be {_WORDS.get(kind, 'true or false')}", where)


def _keywords(table: dict[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in table.items()}

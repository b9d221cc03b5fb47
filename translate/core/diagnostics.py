"""Coded, located messages. The codes and their explanations are in rules/diagnostics.toml."""

from dataclasses import dataclass
from typing import Any

from translate.core.resources import rules


@dataclass(frozen=True)
class Location:
    file: str
    line: int = 0
    column: int = 0
    text: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file


@dataclass(frozen=True)
class Diagnostic:
    code: str
    message: str
    location: Location | None = None
    advice: str = ""

    @property
    def exit_status(self) -> int:
        return int(rules("diagnostics")[self.code]["exit"])

    def to_json(self) -> dict[str, Any]:
        where = self.location or Location("")
        return {
            "code": self.code,
            "severity": "error" if self.exit_status else "warning",
            "message": self.message,
            "file": where.file or None,
            "line": where.line or None,
            "column": where.column or None,
            "text": where.text,
            "advice": self.advice or rules("diagnostics")[self.code]["advice"],
        }


class Refusal(Exception):
    """Stops a translation, and carries everything that is wrong."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics


def refuse(code: str, message: str, location: Location | None = None, advice: str = "") -> Refusal:
    return Refusal(Diagnostic(code, message, location, advice))

"""What a front end hands over: the kernels as IR, and every place where the host code touches the source toolkit."""

from dataclasses import dataclass, field

from translate.diagnostics import Diagnostic, Location
from translate.ir.nodes import Program


@dataclass(frozen=True, order=True)
class Span:
    """Character offsets into the file's text."""

    start: int
    end: int

    def contains(self, other: "Span") -> bool:
        return self.start <= other.start and other.end <= self.end


@dataclass(frozen=True)
class Site:
    """Where the translation of one source function goes."""

    origin: str
    span: Span  # the text that it replaces; empty when the source function stays, or lives elsewhere
    indent: str = ""
    hints: tuple[Span, ...] = ()  # the arguments of a kernel's decorator
    beside: bool = False  # host code calls the source function too, so the translation needs a name of its own


@dataclass(frozen=True)
class Reference:
    """A use of the toolkit in host code, named by its role: a key of a target's `host` table, `dtype` or `literal`."""

    span: Span
    role: str
    location: Location
    literal: object = None


@dataclass(frozen=True)
class Import:
    span: Span  # whole lines
    module: str
    plain: bool  # `import x`, and not `from x import y`


@dataclass
class Module:
    text: str
    encoding: str
    newline: str
    indent: str
    program: Program
    sites: list[Site] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)
    # Each with the import that must remain of it, and whether it is one of the leading imports.
    toolkit_imports: list[tuple[Span, str, bool]] = field(default_factory=list)
    untranslated: list[tuple[Span, str, str]] = field(default_factory=list)  # unused device functions: name, indent
    leading_imports: list[Import] = field(default_factory=list)  # those before the first other statement
    relative_imports: list[tuple[Span, str]] = field(default_factory=list)  # each module with its absolute name
    imported: dict[str, str] = field(default_factory=dict)  # names that the leading imports bind, and to what
    identifiers: set[str] = field(default_factory=set)  # names that the host code binds or reads
    code_start: int = 0  # after the docstring and the leading imports
    warnings: list[Diagnostic] = field(default_factory=list)

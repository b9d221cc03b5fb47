"""What a front end hands over: the kernels as IR, and every place where the host code touches the source toolkit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from translate.compiler.ir import walk
from translate.compiler.ir.nodes import Expr, Program
from translate.compiler.ir.schedule import Offer, Schedule
from translate.core.diagnostics import Diagnostic, Location
from translate.core.facts import LibraryCall, VariantFacts

MARK = "\0"  # stands on both sides of a name of support code, in host code that a front end writes
KEEP = "__keep_for_gap__"  # a call of it keeps the variables that a gap in a draft reads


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
    top: int | None = None  # where a kernel's own decorators begin, which stay with its launch function
    owner: str = ""  # the classes in whose body it stands, each with a dot
    beside: bool = False  # other code needs the source function too, so the translation needs a name of its own
    name: str = ""  # of the source function, where this file defines it


@dataclass(frozen=True)
class Untranslated:
    """Device code that stays only as a comment: a helper that no kernel calls, or a detached kernel."""

    origin: str
    span: Span
    name: str
    indent: str
    refusal: str = ""  # why a kernel was refused
    warning: Diagnostic | None = None


@dataclass(frozen=True)
class Kernel:
    name: str
    location: Location
    problems: tuple[Diagnostic, ...] = ()
    route: tuple[str, ...] = ()  # as in `KernelFacts`, for one that brings its own grids and shapes
    launches: tuple[str, ...] = ()  # and then the origins of the functions that it launches
    variants: tuple[VariantFacts, ...] = ()
    library_calls: tuple[LibraryCall, ...] = ()


@dataclass(frozen=True)
class Setting:
    """A value that the program may change before a kernel reads it."""

    usual: Expr | None  # what the files give it, where they show that
    module: str = ""  # the one that holds it, if that is not the file itself
    names: tuple[str, ...] = ()  # its name there, and any attributes; empty if nothing can assign to it


@dataclass(frozen=True)
class HostReads:
    """What a kernel's launcher reads from the code around it. All text is host code."""

    captured: Mapping[str, str] = field(default_factory=dict)  # by each parameter's own `captured`
    assumed: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # by label: its text, and what it must be
    early: Mapping[str, str] = field(default_factory=dict)  # names for what is evaluated when the kernel is defined
    attributes: bool = False  # some are attributes, which the source reads for each specialisation
    settings: Mapping[str, Setting] = field(default_factory=dict)  # by each parameter's own `captured`


@dataclass(frozen=True)
class Signature:
    """How host code launches a kernel as `kernel[grid](...)`, with pointers for arrays. All text is host code."""

    names: tuple[str, ...]  # of the source's parameters, as in `Parameter.known_as`
    defaults: Mapping[str, str] = field(default_factory=dict)
    constants: tuple[str, ...] = ()
    adapter: str = ""  # a decorator that makes the launcher acceptable to those that the source has above it
    head: str = ""  # the source's own decorator and `def`, where the target can launch it as it is


@dataclass(frozen=True)
class Surroundings:
    """What the other files of a folder, and the user's examples, ask of this one."""

    roots: tuple[Path, ...] = ()  # more folders to find imported modules in
    wanted: frozenset[str] = frozenset()  # the names that they import from it
    called: frozenset[str] = frozenset()  # those of them that they call
    kept: frozenset[str] = frozenset()  # the names that they need in the source language
    detached: str = ""  # why the file was refused, if its kernels are to raise an error that says so
    left: Mapping[int, str] = field(default_factory=dict)  # why the kernel on each of these lines is not translated
    detaches: bool = False  # those kernels are to raise an error too, where they would stay on their toolkit
    text: str | None = None  # to be read in place of what the file holds
    is_excluded: bool = False  # the file stays as it is, so a list of its kernels will do
    leaves_package: bool = False  # the output will stand elsewhere, so its imports cannot be relative
    keeps_language: bool = False  # the output is in the source's language, so host code needs no counterparts
    changes_least: bool = False  # and then a kernel that has nothing to gain keeps its text. The commands set this.
    calls: tuple[str, ...] = ()  # expressions that call into it
    assume: tuple[str, ...] = ()  # what the user says of every call
    entry: str = ""  # for a source that is traced: what to translate,
    backward: bool = False  # whether its gradients too,
    precision: str = ""  # and whether float32 products may be `tf32`
    library_calls: bool = False  # whether some of its ops may be left to torch
    schedule: Schedule = field(default_factory=Schedule)  # for the choices of a front end that fuses

    @property
    def keeps_kernels(self) -> bool:
        """Whether some of the file's kernels stay on the source toolkit."""
        return bool(self.left) and not self.detaches

    @property
    def drops_toolkit(self) -> bool:
        """Whether a use of the toolkit that has no counterpart is to raise an error, and not to refuse the file."""
        return bool(self.detached or (self.left and self.detaches))

    def refusal_of(self, line: int) -> str:
        """Why the kernel on this line is not translated. Empty if it is."""
        return self.detached or self.left.get(line, "")


@dataclass(frozen=True)
class Links:
    """What a translated file imports from others, where a lone file would define it."""

    support: str = ""  # the module of support code, as an import in this file spells it
    provide: Callable[[str], str] = str  # has that module define a piece of support code, and gives its name there
    functions: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # by name here: the module, the name there
    bridge: str = ""  # the source language, if support code is to serve kernels that are still in it


@dataclass(frozen=True)
class Reference:
    """A use of the toolkit in host code, named by its role: a key of a target's `host` table.

    One that has no counterpart is `unavailable`, and its `literal` says why. With the role `text`, `literal` is
    the new code.
    """

    span: Span
    role: str
    location: Location
    literal: object = None


@dataclass(frozen=True)
class Import:
    span: Span  # whole lines
    module: str
    plain: bool  # `import x`, and not `from x import y`


@dataclass(frozen=True)
class ImportEdit:
    """An import of the toolkit, or of a name that only replaced code used."""

    span: Span
    text: str  # what remains of it
    is_probe: bool = False  # it tests whether the toolkit is installed


@dataclass
class Module:
    text: str
    encoding: str
    newline: str
    indent: str
    program: Program
    language: str = ""  # the source's
    device: str = "cuda"  # what its host code calls the card
    is_loosely_typed: bool = False  # a constant may be given a float, though it is marked `int`
    kernels: list[Kernel] = field(default_factory=list)
    problems: list[Diagnostic] = field(default_factory=list)  # any of them refuses the file
    read_files: list[Path] = field(default_factory=list)  # the other modules that its device code draws on
    host_reads: dict[str, HostReads] = field(default_factory=dict)  # by the origin of each kernel
    signatures: dict[str, Signature] = field(default_factory=dict)  # likewise, where callers pass pointers
    unchanged: set[str] = field(default_factory=set)  # the origins of kernels that are checked, and keep their text
    sites: list[Site] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)
    import_edits: list[ImportEdit] = field(default_factory=list)
    untranslated: list[Untranslated] = field(default_factory=list)
    leading_imports: list[Import] = field(default_factory=list)  # those before the first other statement
    relative_imports: list[tuple[Span, str]] = field(default_factory=list)  # each module with its absolute name
    imported: dict[str, str] = field(default_factory=dict)  # names that the leading imports bind, and to what
    identifiers: set[str] = field(default_factory=set)  # names that the host code binds or reads
    # Those that only functions and classes bind, each with where it hides a global of the same name.
    local_names: dict[str, list[Span]] = field(default_factory=dict)
    hidden_builtins: set[str] = field(default_factory=set)  # those that a global of the file replaces
    code_start: int = 0  # after the docstring and the leading imports
    warnings: list[Diagnostic] = field(default_factory=list)
    offers: tuple[Offer, ...] = ()  # the choices that the front end made

    def without_unchanged(self, program: Program) -> Program:
        """The kernels that are to be written anew, with their helpers."""
        kernels = (kernel for kernel in program.kernels if kernel.origin not in self.unchanged)
        needed = {function.name for kernel in kernels for function in walk.reachable(program, kernel)}
        return Program(tuple(each for each in program.functions if each.name in needed)) if self.unchanged else program

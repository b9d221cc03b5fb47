"""Stands in for Triton's compiler where there is no GPU, so that a launch runs as it is written."""

import ast
import functools
import linecache
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import triton
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler import code_generator, make_backend
from triton.runtime import cache

from translate.core.resources import rules
from translate.core.vendors import is_amd
from translate.gate import machine_code
from translate.gate.toolkits import warp_size
from translate.simulators.machine import Goal
from translate.simulators.triton import TritonProgram
from translate.simulators.triton_source import SourceProgram
from translate.source.emitted import support_in, usual_name

_HAS_TMA = 90
_LOADER = "load_tile"
OnRun = Callable[["Compiled", tuple[int, int, int], tuple[Any, ...]], None]


def lines_above(function: Any) -> int:
    """How many lines of its file precede a jitted function's `def`, from which Triton counts."""
    decorators = next(n for n, text in enumerate(function.raw_src) if text.lstrip().startswith("def "))
    return function.starting_line_number + decorators - 1


@functools.cache
def _installation_key() -> str:
    """Tells one installation of Triton from another in its disk cache. Its own key hashes 400 MB in each process."""
    files = sorted(file for file in Path(triton.__file__).parent.rglob("*") if file.suffix in (".py", ".so"))
    return str([(str(file), (found := file.stat()).st_size, found.st_mtime_ns) for file in files])


@dataclass
class FrontEnd:
    """What Triton's front end makes of a kernel for one set of types and constants."""

    program: TritonProgram
    goals: set[Goal]  # every branch of the compile-time `if`s
    reached: set[Goal]  # the branches that this variant has


class Compiled:
    """What a launcher gets in place of a compiled kernel."""

    n_spills, n_regs, stream = 0, 64, 0
    function = packed_metadata = None

    def __init__(self, source: Any, options: dict[str, Any], on_run: OnRun) -> None:
        self.source, self.options, self._on_run = source, options, on_run
        self.signature = list(source.signature.values())
        self.stages: dict[str, str] = {}
        self.front_end: FrontEnd | None = None
        self.cubin, self.shared, self.limit = b"", 0, 0

    def __getitem__(self, grid: tuple[int, int, int]) -> Callable[..., None]:
        self._init_handles()
        return lambda *args, stream=0: self.run(*grid, stream, None, None, None, None, None, *args)

    def _init_handles(self) -> None:
        if self.shared > self.limit:
            raise triton.OutOfResources(self.shared, self.limit, "shared memory")

    def launch_metadata(self, *args: Any) -> None:
        pass

    @property
    def metadata(self) -> Any:
        return SimpleNamespace(**self.options | {"shared": self.shared or 1024})

    def run(self, x: int, y: int, z: int, *rest: Any) -> None:
        """The stream, the function, its metadata and the hooks come before the kernel's arguments."""
        self._init_handles()
        self.stream = rest[0]
        self._on_run(self, (x, y, z), rest[6:])


class StandIn:
    def __init__(self, file: str, arch: str, on_run: OnRun, builds: Callable[[], bool], is_source: bool) -> None:
        """`file` is the one whose compile-time branches are watched."""
        card = rules("architectures")[arch]
        self._file, self._on_run, self._shared = file, on_run, card["shared"]
        self._capability = 10 * card["capability"][0] + card["capability"][1]
        self._amd = GPUTarget("hip", arch, warp_size(arch)) if is_amd(arch) else None
        self._is_source = is_source
        self._builds, self._real_compile = builds, triton.compile
        self._front_ends: dict[str, FrontEnd] = {}
        self._goals, self._reached = set[Goal](), set[Goal]()  # of the latest compilation
        self._lock = threading.Lock()
        triton.compile = triton.compiler.compile = self._compile
        cache.triton_key = _installation_key
        self._watch_branches()
        _parse_once()

    def target(self) -> Any:
        """The simulator has TMA on any card, since the file may come to run on one that does."""
        capability = self._capability if self._builds() else max(self._capability, _HAS_TMA)
        return self._amd or GPUTarget("cuda", capability, 32)

    def front_end_of(self, compiled: Compiled) -> FrontEnd:
        return compiled.front_end or self._front_end(compiled.source, compiled.options)

    def _compile(self, source: Any, options: dict[str, Any], target: Any = None) -> Compiled:
        with self._lock:  # a tuner may compile in threads
            return self._compile_alone(source, options)

    def _compile_alone(self, source: Any, options: dict[str, Any]) -> Compiled:
        compiled = Compiled(source, options, self._on_run)
        if not self._builds():
            compiled.front_end = self._front_end(source, options)
            return compiled
        self._goals, self._reached = set(), set()
        real = self._real_compile(source, self.target(), options)
        compiled.cubin, compiled.shared, compiled.limit = real.kernel, real.metadata.shared, self._shared
        compiled.stages = {name: text for name, text in real.asm.items() if isinstance(text, str)}
        if self._amd:
            compiled.cubin = machine_code.with_assembly(real.kernel, real.asm["amdgcn"])
        return compiled

    def _front_end(self, source: Any, options: dict[str, Any]) -> FrontEnd:
        if self._is_source:  # its results are the same for every alignment, so one program serves them all
            source.attrs = {}
        # Warps and stages come after the TTIR.
        flushes = not self._amd and options.get("enable_reflect_ftz", True)
        key = f"{id(source.fn)} {source.hash()} {options.get('debug')} {flushes}"
        if key not in self._front_ends:
            self._goals, self._reached = set(), set()
            function = source.fn.fn
            text, file = self._ttir(source, options), function.__code__.co_filename
            program = (
                SourceProgram(text, file, flushes)
                if self._is_source
                else TritonProgram(text, file, _loader_lines(function))
            )
            self._front_ends[key] = FrontEnd(program, self._goals, self._reached)
        return self._front_ends[key]

    def _ttir(self, source: Any, options: dict[str, Any]) -> str:
        target = self.target()
        backend, context = _backend_for(target)
        # Without `debug` the checks for overflow are built, and then dropped as dead code.
        parsed = backend.parse_options(options | ({} if options.get("debug") else {"sanitize_overflow": False}))
        functions = backend.get_codegen_implementation(parsed)
        module = source.make_ir(target, parsed, functions, backend.get_module_map(), context)
        return str(backend.make_ttir(module, {}, parsed, *([] if target is self._amd else [target.arch])))

    def _watch_branches(self) -> None:
        """The TTIR has only the branches that were compiled, so the others have to be seen in the front end."""
        visit = code_generator.CodeGenerator.visit

        def watching(generator: Any, node: Any) -> Any:
            is_written = isinstance(node, ast.stmt) and hasattr(node, "lineno")  # Triton makes up some statements
            if is_written and generator.jit_fn.fn.__code__.co_filename == self._file:
                above = lines_above(generator.jit_fn)
                self._reached.add(("compile-time branch", above + node.lineno))
                if isinstance(node, ast.If):
                    self._goals |= {("compile-time branch", above + line) for line in _branch_lines(node)}
            if not self._is_source and _calls_loader(node) and generator.jit_fn.fn.__code__.co_filename == self._file:
                goal = ("load's TMA form", lines_above(generator.jit_fn) + node.lineno)
                self._goals.add(goal)
                if isinstance(generator.lscope.get(ast.unparse(node.args[3])), triton.language.tensor_descriptor):
                    self._reached.add(goal)
            return visit(generator, node)

        code_generator.CodeGenerator.visit = watching


def _calls_loader(node: Any) -> bool:
    """The helper has two forms, and each call of it has to be seen in both. Every case also runs on pointers."""
    is_call = isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
    return is_call and usual_name(node.func.id) == _LOADER and len(node.args) > 3


def _loader_lines(kernel: Any) -> range:
    """Where the kernel's file has that helper, whose loads count as those of the line that calls it."""
    file = kernel.__code__.co_filename
    support = support_in([line.rstrip("\n") for line in linecache.getlines(file)])
    for name, helper in kernel.__globals__.items():
        is_loader = usual_name(name) == _LOADER and isinstance(helper, triton.JITFunction)
        if is_loader and helper.fn.__code__.co_filename == file and helper.starting_line_number in support:
            return range(helper.starting_line_number, helper.starting_line_number + len(helper.raw_src))
    return range(0)


@functools.cache
def _backend_for(target: GPUTarget) -> tuple[Any, Any]:
    """With an MLIR context, which is dear to make and can serve every compilation."""
    backend, context = make_backend(target), ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    return backend, context


@functools.cache
def _branch_lines(node: ast.If) -> list[int]:
    """Where each branch starts, but for one that only refuses to compile."""
    if ast.unparse(node.test) == "HINTS is not None":  # it may take arrays that not every machine has room for
        return []
    branches = [branch for branch in (node.body, node.orelse) if branch]
    return [branch[0].lineno for branch in branches if not any(map(_is_refusal, branch))]


def _is_refusal(statement: ast.stmt) -> bool:
    return "static_assert(False" in ast.unparse(statement)[:40]


@functools.cache
def parsed_functions() -> set[Any]:
    """The jitted functions that the stand-in has seen. Looking through every object for them is slow."""
    return set()


def _parse_once() -> None:
    """Triton parses a function's text again for each compilation, and for each call of it in one."""
    trees: dict[str, ast.Module] = {}
    parse = triton.JITFunction.parse

    def parsed(function: Any) -> ast.Module:
        parsed_functions().add(function)
        if function.src not in trees:
            trees[function.src] = parse(function)
        return trees[function.src]

    triton.JITFunction.parse = parsed

"""Runs a user's file as a module: all of it, or only what its kernels need."""

import ast
import builtins
import sys
import types
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from translate.source.emitted import kernels_in
from translate.source.packages import named_roots, package_of
from translate.workers import inner_kernels, libraries, running, tolerant_loading
from translate.workers.statements import extends_path, is_main_guard, names_bound, names_read, needed, without_launches

# Languages in which all device code bears a decorator, so that any other function can look up its globals late.
_ON_DEMAND = ("triton",)
_TUNERS = ("autotune", "heuristics")


@dataclass(frozen=True)
class Subject:
    """One side's file."""

    language: str
    path: Path
    home: Path  # the source file, in whose package both sides are loaded
    kernels: tuple[str, ...]
    roots: tuple[Path, ...] = ()  # more folders to import from
    beside: str = ""  # for a translation: the language of the files around it
    dump: Path | None = None  # a folder for its compiler's own stages


def empty_module(subject: Subject, file: Path, whole: bool = False) -> types.ModuleType:
    """A module for a file's code to run in, inside the source's package. With `whole`, that is imported now."""
    folder, parts = package_of(subject.home)
    packages = [folder.joinpath(*parts[: depth + 1]) for depth in range(len(parts))]
    if parts:
        libraries.keep_namespaces(subject.home.resolve().parent)
    # A script finds the files beside it, even inside a package.
    sys.path[:] = [str(folder), *sys.path, *map(str, subject.roots), str(subject.home.resolve().parent)]
    sys.path += map(str, named_roots(subject.home))
    names = [".".join(package.name for package in packages[: depth + 1]) for depth in range(len(packages))]
    if whole and names:
        __import__(names[-1])
    for name, package in zip(names, packages, strict=True):
        sys.modules.setdefault(name, _LazyPackage(name, package))
    module = types.ModuleType(".".join([*names[-1:], f"_{subject.language}_{subject.home.stem}"]))
    module.__file__ = str(file)
    module.__package__ = names[-1] if names else ""
    sys.modules[module.__name__] = module
    if subject.beside:  # an object of one of the source's classes arrives as one of the translation's
        sys.modules[".".join([*names[-1:], f"_{subject.beside}_{subject.home.stem}"])] = module
    return module


def load(subject: Subject, whole: bool, own_decorators: int) -> types.ModuleType:
    """`own_decorators` is how many of a kernel's innermost decorators are its language's."""
    tree = ast.parse(subject.path.read_bytes(), str(subject.path))
    if not whole and (subject.beside or subject.language) in _ON_DEMAND:
        return _load_kernels_on_demand(subject, tree, own_decorators)
    if (subject.beside or subject.language) in _ON_DEMAND:
        tree.body = without_launches(tree, subject.kernels)
        tolerant_loading.note_missing_imports(tree)
    module = empty_module(subject, subject.path, whole)
    if not whole:
        _keep_own_decorators(tree, set(subject.kernels), own_decorators)
    holders = _holding(tree, set(subject.kernels))
    if not whole:
        tree.body = needed(tree, holders)
    running.run(tree, module, {*subject.kernels, *(name for each in holders for name in names_bound(each))})
    return module


def _load_kernels_on_demand(subject: Subject, tree: ast.Module, own_decorators: int) -> types.ModuleType:
    """The kernels keep their tuners where those load, and lose the other decorators."""
    kernels = set(subject.kernels)
    module = _module_on_demand(subject)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name in kernels:
            outer, own = node.decorator_list[:-own_decorators], node.decorator_list[-own_decorators:]
            node.decorator_list = [*(tolerant_loading.optional(each) for each in outer if _is_tuner(each)), *own]
    holders = _holding(tree, kernels)
    tree.body = needed(tree, holders)
    tolerant_loading.note_missing_imports(tree)
    running.run(tree, module, {*kernels, *(name for each in holders for name in names_bound(each))})
    return module


def _is_tuner(decorator: ast.expr) -> bool:
    return isinstance(decorator, ast.Call) and ast.unparse(decorator.func).endswith(_TUNERS)


def load_on_demand(subject: Subject) -> types.ModuleType:
    """The file as it is written. Each of its names, and each of its package's, is defined when it is first used."""
    module = _module_on_demand(subject)
    running.run_on_demand(ast.parse(subject.path.read_bytes(), str(subject.path)), module)
    return module


def import_on_demand(subject: Subject) -> None:
    """From now on, the modules of the file's package run nothing until their names are used."""
    folder, parts = package_of(subject.home)
    running.start()
    if parts:
        libraries.claim(folder / parts[0])


def _module_on_demand(subject: Subject) -> types.ModuleType:
    import_on_demand(subject)
    # Packages that run nothing as they are imported need no stand-ins.
    return empty_module(subject, subject.path, whole=True)


def load_functions(subject: Subject, names: Collection[str], whole: bool) -> types.ModuleType:
    """Loads these functions with their decorators. What cannot be imported is missed only where it is used."""
    tree = ast.parse(subject.path.read_bytes(), str(subject.path))
    running.change_modules(tolerant_loading.tolerate_imports)
    module = empty_module(subject, subject.path, whole)
    if not whole:
        tree.body += _set_by_script(tree)
        wanted = {each for each in tree.body if names_bound(each) & {*names} and not is_main_guard(each)}
        tree.body = needed(tree, wanted | set(filter(extends_path, tree.body)))
    running.run(tree, module, names)
    return module


def definition(module: types.ModuleType, name: str) -> object:
    """A class that the module's file defines, or None. It is loaded now if no kernel had need of it."""
    if name not in vars(module):
        tree = ast.parse(Path(str(module.__file__)).read_bytes(), str(module.__file__))
        classes: set[ast.stmt] = {each for each in tree.body if isinstance(each, ast.ClassDef) and each.name == name}
        if not classes:
            return None
        tree.body = [each for each in needed(tree, classes) if not names_bound(each) <= vars(module).keys()]
        scope = types.ModuleType(module.__name__)
        vars(scope).update(vars(module))
        running.run(tree, scope, [name])
        setattr(module, name, getattr(scope, name))
    return vars(module)[name]


def make_inner(
    subject: Subject, module: types.ModuleType, name: str, place: int, closure: dict[str, object], own_decorators: int
) -> None:
    """Defines a kernel that stands in a function, as if that function had run and given its variables these values.

    `place` says which of the inner kernels of that name it is.
    """
    tree = ast.parse(subject.path.read_bytes(), str(subject.path))
    found = inner_kernels.find(tree, name)
    if place >= len(found):
        return
    kernel = found[place].definition
    fixed = [each for each in found[place].fixed if not names_bound(each) & closure.keys()]
    fixed += [each for launch, each in kernels_in(tree) if launch is kernel and each not in fixed]
    known = {*vars(module), *closure, *dir(builtins), *(name for each in fixed for name in names_bound(each))}
    kernel.decorator_list = kernel.decorator_list[-own_decorators:]
    for decorator in (each for each in kernel.decorator_list if isinstance(each, ast.Call)):
        # A hint may name a variable that the kernel itself does not.
        decorator.keywords = [each for each in decorator.keywords if _unbound(each.value) <= known]
    body = needed(ast.Module([*fixed, kernel], []), {kernel})
    exec(compile(ast.Module(body, []), str(subject.path), "exec", dont_inherit=True), vars(module) | closure)


def _unbound(node: ast.AST) -> set[str]:
    return names_read(node) - {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}


class _LazyPackage(types.ModuleType):
    """A package whose __init__ runs only if something is wanted of it that is not a submodule."""

    def __init__(self, name: str, folder: Path) -> None:
        super().__init__(name)
        self.__path__, self.__package__, self._pending = [str(folder)], name, folder / "__init__.py"

    def __getattr__(self, name: str) -> object:
        file = vars(self).get("_pending")
        is_submodule = file and ((file.parent / name).is_dir() or (file.parent / f"{name}.py").is_file())
        if not file or not file.is_file() or name.startswith("__") or is_submodule:
            raise AttributeError(name)
        del self._pending
        self.__file__ = str(file)
        running.run(ast.parse(file.read_bytes(), str(file)), self)
        return getattr(self, name)


def _keep_own_decorators(tree: ast.Module, kernels: set[str], own_decorators: int) -> None:
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name in kernels:
            node.decorator_list = node.decorator_list[-own_decorators:]


def _holding(tree: ast.Module, kernels: set[str]) -> set[ast.stmt]:
    """The kernels, and the statements that make those that come from factories."""
    kept, factories = set[ast.stmt](), set[str]()
    for statement in tree.body:
        for node in ast.walk(statement):
            if not (isinstance(node, ast.FunctionDef) and node.name in kernels):
                continue
            if node is statement or node.decorator_list:
                kept.add(statement)
                if node is not statement:
                    factories |= names_bound(statement)
    if not factories:
        return kept
    binds = {statement: names_bound(statement) for statement in tree.body}
    reads = {statement: names_read(statement) for statement in tree.body}
    while users := [each for each in tree.body if reads[each] & factories and not binds[each] <= factories]:
        factories |= {name for statement in users for name in binds[statement]}
        kept |= {statement for statement in users if isinstance(statement, ast.Assign | ast.AnnAssign | ast.For)}
    return kept


def _set_by_script(tree: ast.Module) -> list[ast.stmt]:
    """The assignments of globals that exist only when the file runs as a script. A function may count on them."""
    bound = {name for each in tree.body if not is_main_guard(each) for name in names_bound(each)}
    inside = (each for guard in filter(is_main_guard, tree.body) for each in guard.body)  # type: ignore[attr-defined]
    return [
        tolerant_loading.guarded(each)
        for each in inside
        if isinstance(each, ast.Assign) and _is_plain(each.value) and not names_bound(each) & bound
    ]


def _is_plain(value: ast.expr) -> bool:
    """It calls nothing but torch, so that it runs none of the script."""
    calls = (each for each in ast.walk(value) if isinstance(each, ast.Call))
    return all(ast.unparse(each.func).startswith("torch.") for each in calls)

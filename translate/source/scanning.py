"""Outlines the kernels of a file in any language, from its syntax alone. Nothing is run, and nothing is proved."""

import ast
import re
from dataclasses import dataclass
from pathlib import Path

from translate.core.diagnostics import Location, Refusal, refuse
from translate.core.languages import DIRECTIONS, KERNEL_LANGUAGES, LANGUAGES, TRACED
from translate.core.resources import rules
from translate.source import python_files

_KERNEL = re.compile(r"\b(jit|kernel|prim_func|launcher(_\d*)?)\b")
_STORE = re.compile(r"store\w*|scatter|atomic_\w+")
_LOAD = re.compile(r"load\w*|gather|atomic_\w+")


@dataclass(frozen=True)
class File:
    path: Path
    text: str
    encoding: str
    tree: ast.Module

    def at(self, line: int) -> Location:
        return python_files.location(self.path, self.text, line)

    @property
    def language(self) -> str:
        return next(iter(languages_in(self.tree)), TRACED)

    @property
    def definitions(self) -> list[str]:
        return [each.name for each in self.tree.body if isinstance(each, ast.FunctionDef | ast.ClassDef)]


@dataclass(frozen=True)
class Outline:
    """How data moves through one kernel."""

    name: str
    line: int
    reads: list[str]  # parameters
    writes: list[str]
    shared: list[str]  # the buffers that it puts there itself
    steps: list[str]  # what it does to tiles


def read(path: Path) -> File:
    encoding, text = python_files.read(path)
    return parse(path, text, encoding)


def parse(path: Path, text: str, encoding: str = "utf-8") -> File:
    return File(path, text, encoding, python_files.parse(path, text))


def languages_in(tree: ast.Module) -> list[str]:
    """The toolkits that it imports. Triton comes last, since files of the others often take its timer or `cdiv`."""
    imported = {
        f"{getattr(node, 'module', None) or ''}.{alias.name}.".lstrip(".")
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    if {"triton", "tl"} <= {name.split(".")[-2] for name in imported}:  # a library's own module may hand them on
        imported.add("triton.")
    prefixes = {language: f"{LANGUAGES[language].module}." for language in reversed(KERNEL_LANGUAGES)}
    return [language for language, prefix in prefixes.items() if any(name.startswith(prefix) for name in imported)]


def no_kernel(file: File, source: str, target: str) -> Refusal:
    """The refusal of a file with no kernel in the source language. It says what the file seems to be instead."""
    language, advice = file.language, ""
    message = f"this file defines no {LANGUAGES[source].title} kernel"
    if language == target and re.search(r"(?m)^# Translated from .* by tile-translate", file.text):
        message += f": it is already a translation to {LANGUAGES[target].title}"
        advice = "Give its source."
    elif language == target != source:
        message += f": it is already in {LANGUAGES[target].title}"
        advice = "To make it faster, use `translate tune`."
        advice += f" To modernise it, use {target}-to-{target}." if (target, target) in DIRECTIONS else ""
    elif language != source and (language != TRACED or "torch" in names_in(file.tree)):
        message += f": it is written in {LANGUAGES[language].title}"
        advice = f"Use {language}-to-{target}."
    return refuse("T107", message, file.at(0), advice)


def last_name(node: ast.expr) -> str:
    """`launch`, of `ct.launch` or of `ct.launch(...)`."""
    node = node.func if isinstance(node, ast.Call) else node
    return str(getattr(node, "attr", getattr(node, "id", "")))


def names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _is_device_code(node: ast.AST) -> bool:
    return isinstance(node, ast.FunctionDef) and any(_KERNEL.search(last_name(each)) for each in node.decorator_list)


def kernels(tree: ast.Module) -> list[Outline]:
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and _is_device_code(node)]
    helpers = {last_name(call) for each in functions for call in ast.walk(each) if isinstance(call, ast.Call)}
    innermost = [each for each in functions if sum(map(_is_device_code, ast.walk(each))) == 1]
    found = [outline(each, tree) for each in innermost if each.name not in helpers]
    return sorted((each for each in found if each.writes), key=lambda each: each.line)


def outline(function: ast.FunctionDef, tree: ast.Module) -> Outline:
    makers = {
        ast.unparse(node.targets[0]): last_name(node.value)
        for node in ast.walk(function)
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call)
    }
    # "onst" is in both `constexpr` and `Constant`.
    arrays = [each.arg for each in function.args.args if "onst" not in ast.unparse(each.annotation or ast.Pass())]
    arrays = [name for name in arrays if re.sub("_(shape|stride)$", "", name) not in {*arrays} - {name}]
    arrays += [name for name, maker in makers.items() if maker == "empty"]
    reads, writes, called = _accesses(function, tree, arrays, ())
    steps = [
        step for step, pattern in rules("tuning")["steps"].items() if any(re.fullmatch(pattern, n) for n in called)
    ]
    return Outline(
        function.name,
        function.lineno,
        [name for name in arrays if name in reads and name.removesuffix("_desc") not in reads - {name}],
        [name for name in arrays if name in writes],
        [name for name, maker in makers.items() if maker == "alloc_shared"],
        steps,
    )


def _accesses(
    function: ast.FunctionDef, tree: ast.Module, arrays: list[str], callers: tuple[str, ...]
) -> tuple[set[str], set[str], set[str]]:
    """The arrays that it reads, those that it writes, and the names that it calls, helpers included."""
    views = {name: {name} for name in arrays}
    nodes = sorted((each for each in ast.walk(function) if hasattr(each, "lineno")), key=lambda each: each.lineno)
    helpers = {each.name: each for each in tree.body if isinstance(each, ast.FunctionDef) and each.name not in callers}
    reads, writes, called = set[str](), set[str](), set[str]()

    def base(node: ast.AST | None) -> set[str]:
        """The arrays that a pointer, a view or an element belongs to. An address is written base first."""
        match node:
            case ast.Name():
                return views.get(node.id, set())
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                return base(node.left) or base(node.right)
            case ast.Subscript():
                return base(node.value)
            case ast.IfExp():
                return base(node.body) | base(node.orelse)
            case ast.Call() if not _LOAD.fullmatch(last_name(node)):
                return operand(node)
        return set()

    def operand(call: ast.Call) -> set[str]:
        first = next(iter([*call.args, *(each.value for each in call.keywords)]), None)
        return base(getattr(call.func, "value", None)) or base(first)

    for node in nodes:
        if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name) and target.id not in arrays:
            views[target.id] = views.get(target.id, set()) | base(node.value)
        elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            writes |= base(node)
        elif isinstance(node, ast.Assign | ast.AugAssign) and not isinstance(node.value, ast.Call):
            elements = (each for each in ast.walk(node.value) if isinstance(each, ast.Subscript))
            reads |= {name for each in elements for name in base(each) if not re.search("_(shape|stride)$", name)}
        elif isinstance(node, ast.Call):
            name = last_name(node)
            if not (isinstance(node.func, ast.Name) and name in ("min", "max", "sum")):  # Python's own, on scalars
                called.add(name)
            if _LOAD.fullmatch(name) or name.endswith("copy"):
                reads |= operand(node)
            if _STORE.fullmatch(name):
                writes |= operand(node)
            if name.endswith("copy") and len(node.args) > 1:
                writes |= base(node.args[1])
            if helper := helpers.get(getattr(node.func, "id", "")):
                passed = dict(zip((each.arg for each in helper.args.args), node.args, strict=False))
                its_reads, its_writes, its_calls = _accesses(helper, tree, list(passed), (*callers, helper.name))
                reads |= {array for parameter in its_reads for array in base(passed[parameter])}
                writes |= {array for parameter in its_writes for array in base(passed[parameter])}
                called |= its_calls
    return reads, writes, called

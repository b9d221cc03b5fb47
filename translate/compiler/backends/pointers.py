"""Prints the head of a launch function whose callers pass pointers: its signature, and its conversions."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from translate.compiler.backends import code
from translate.compiler.backends.code import Code, listing, names, table
from translate.compiler.ir import dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use
from translate.compiler.ir.module import MARK, Signature
from translate.compiler.ir.naming import Namer

# A string, a marked name of support code, an attribute or a keyword; or else a variable.
_WORD = re.compile(rf""""[^"]*"|'[^']*'|{MARK}[^{MARK}]*{MARK}|\.\w+|\w+=(?!=)|(\w+)""")


class PointerLaunch:
    def __init__(self, kernel: ir.Function, signature: Signature, spell: Callable[[str], str], unit: str) -> None:
        """`spell` gives host code with its marked names as the file has them."""
        self._signature = signature
        self._spell = spell
        self._unit = unit
        known = {each.known_as: each.name.id for each in kernel.parameters if each.known_as and not each.computed}
        namer = Namer(each.name.id for each in kernel.parameters)
        # The function's name for each of the source's parameters.
        self.local = {name: known.get(name) or namer.fresh(name, f"{name}_") for name in signature.names}
        self._computed = {each.name.id: each.computed for each in kernel.parameters if each.computed}
        self.kernel = replace(kernel, parameters=_taken(kernel))

    def sized(self, size: ir.Expr) -> ir.Expr:
        """A size as the host can work it out. A constant may be None, if no branch that is taken reads it."""
        texts = self._computed.values()
        defaults = self._signature.defaults
        optional = (name for name in self.local if defaults.get(name) == "None" or f"{name} is None" in texts)
        spellings = {self.local[name]: f"({self.local[name]} or 1)" for name in optional}
        return walk.substitute(size, {name: ir.Name(text, ir.Number("int")) for name, text in spellings.items()})

    def decorators(self, indent: str) -> list[str]:
        return [f"{indent}@{self._spell(self._signature.adapter)}"] if self._signature.adapter else []

    def options(self) -> list[tuple[str, Code]]:
        """Those of the `launcher` decorator."""
        options = [("writes", names(self._writes()))]
        if self._signature.constants:
            options.append(("constants", names(self._signature.constants)))
        if renamed := [(local, code.literal(name)) for name, local in self.local.items() if local != name]:
            options.append(("renamed", table(renamed)))
        return options

    def _writes(self) -> list[str]:
        """A view that the function makes stands for the arrays that it is made of."""
        assert self.kernel.launch
        written = set(self.kernel.launch.writes)
        for name in reversed(self._computed):
            if name in written:
                written |= set(_WORD.findall(self._in_local_names(self._computed[name])))
        scalars = {each.name.id for each in self.kernel.parameters if isinstance(each.name.type, ir.Tile)}
        given = (name for name in self.local if name not in self._signature.constants)
        return [name for name in given if self.local[name] in written - scalars]

    def parameters(self) -> list[str]:
        defaults = self._signature.defaults
        return [
            f"{local}={self._spell(defaults[name])}" if name in defaults else local
            for name, local in self.local.items()
        ]

    def conversions(self, indent: str, takes_none: bool) -> Iterator[str]:
        """Computed parameters come first, since they are worked out from the arguments as they were passed."""
        for name in self._needed():
            yield f"{indent}{name} = {self._spell(self._in_local_names(self._computed[name]))}"
        passed = [each for each in self.kernel.parameters if each.default is None and not each.captured]
        arrays = [each.name.id for each in passed if _holds_array(each.name.type) and not each.computed]
        if arrays:
            pointers = arrays if takes_none else [*arrays, "absent=0"]
            yield from self._assignment(arrays, listing(self._spell(use("flat")), "()", pointers), indent)
        if indices := [f"{each.name.id}={each.name.id}" for each in passed if _holds_indices(each)]:
            yield from code.lines(listing(self._spell(use("require_integers")), "()", indices), indent, self._unit)
        scalars = defaultdict(list)
        for each in passed:
            if isinstance(each.name.type, ir.Tile):
                scalars[static.literal(each.name.type.dtype)].append(each.name.id)
        for dtype, targets in scalars.items():
            items = [code.literal(dtype), *(f"{name}={name}" for name in targets)]
            yield from self._assignment(targets, listing(self._spell(use("checked_scalars")), "()", items), indent)

    def _needed(self) -> list[str]:
        """The computed parameters that the kernel takes, and those that they are worked out from."""
        needed = {each.name.id for each in self.kernel.parameters}
        for name in reversed(self._computed):
            if name in needed:
                needed |= set(_WORD.findall(self._computed[name]))
        return [name for name in self._computed if name in needed]

    def _assignment(self, targets: list[str], value: Code, indent: str) -> list[str]:
        before = f"{', '.join(targets)} = " if len(targets) > 1 else f"({targets[0]},) = "
        if code.fits(f"{indent}{before}checked_scalars("):
            return code.lines(value, indent, self._unit, before)
        *rows, last = code.lines(listing("", "[]", targets), indent, self._unit, after=" = checked_scalars(")
        return [*rows, *code.lines(value, indent, self._unit, last.strip().removesuffix("checked_scalars("))]

    def _in_local_names(self, text: str) -> str:
        return _WORD.sub(lambda word: self.local.get(word[1], word[0]), text)


def _holds_array(kind: ir.Type) -> bool:
    if isinstance(kind, ir.Tuple):
        return any(map(_holds_array, kind.items))
    return isinstance(kind, ir.Array | ir.ArrayList)


def _holds_indices(parameter: ir.Parameter) -> bool:
    """Whether the translation counts on an array of integers."""
    kind = parameter.name.type
    is_as_passed = not (parameter.computed or parameter.taken_through)
    return isinstance(kind, ir.Array) and is_as_passed and dtypes.always(kind.dtype, *dtypes.INTEGERS)


def _taken(kernel: ir.Function) -> tuple[ir.Parameter, ...]:
    """The parameters without the constants that nothing reads, in the order in which a launch passes them."""
    launch = kernel.launch
    assert launch
    sizes = [launch.tile, launch.rows, *(value for _, value in launch.hints)]
    sizes += [size for each in launch.descriptors for size in (*each.block, *each.unless)]
    used = walk.names((kernel.body, tuple(size for size in sizes if size)))
    parameters = (
        each
        for each in kernel.parameters
        if each.name.id in used or each.default is not None or each.captured or each.name.type != ir.Static()
    )
    return tuple(sorted(parameters, key=lambda each: (each.default is not None, bool(each.captured))))

"""Turns torch's symbolic numbers into sizes and host code."""

import ast
import re
from collections.abc import Sequence
from functools import reduce
from typing import Any

import sympy
import torch
from torch.utils._sympy.functions import FloorDiv, Max
from torch.utils._sympy.printers import PythonPrinter

from translate.compiler.frontends.torch.tracing.steps import Given, Number, Trace
from translate.compiler.graph.graph import HostNumber
from translate.compiler.graph.sizes import HostSizes, Shape, Size, Variable, product
from translate.compiler.ir.host_code import use
from translate.compiler.ir.module import MARK
from translate.compiler.ir.naming import Namer

_AXES = {  # by rank: what to call a tensor's sizes
    1: ("size",),
    2: ("rows", "columns"),
    3: ("batch", "length", "width"),
    4: ("batch", "channels", "height", "width"),
    5: ("batch", "channels", "depth", "height", "width"),
}
_MARK_IN_NAMES = "__support__"
_WEIGHT_AXES = ("outputs", "inputs", *_AXES[3])


def _name_wishes(given: Given, axis: int) -> list[str]:
    """Names for the size of an input's axis, the best first."""
    rank = len(given.ref.shape)
    words = _WEIGHT_AXES if given.is_state and rank > 1 else _AXES.get(rank, ())
    word = words[axis] if axis < len(words) else "size"
    qualified = f"{given.word.removesuffix('_weight')}_{word}"
    return [qualified] if given.is_state else [word, qualified]


def _name_of(number: Number, trace: Trace, namer: Namer) -> str:
    path = number.paths[0]
    if path in trace.parameters:
        return path
    words = [word for word in re.findall(r"\w+", path.replace(MARK, "")) if word != "self"]
    ends = ("_".join(words[start:]) for start in reversed(range(len(words))))
    return namer.fresh(*(end for end in ends if end.isidentifier()), "number")


class _Printer(PythonPrinter):
    names: dict[Any, str]

    def _print_Symbol(self, expr: Any) -> str:
        return self.names[expr]

    def _print_Float(self, expr: Any) -> str:
        return repr(float(expr))


class Symbols:
    def __init__(self, trace: Trace, sizes: HostSizes, namer: Namer) -> None:
        self._env, self._sizes = trace.env, sizes
        self.numbers = {_name_of(each, trace, namer): each for each in trace.numbers}  # by their variables
        self._variables: dict[Any, Variable] = {}
        self._hints: dict[Any, float] = {}
        self._quotients: dict[Size, tuple[Size, Size]] = {}
        self.sources: dict[tuple[Given, int], str] = {}  # the variable that an input's axis gives
        self._paths = {each.symbol: each.paths[0] for each in trace.numbers}  # how the entry's body names each symbol
        for name, each in self.numbers.items():
            self._hints[each.symbol] = each.value
            if isinstance(each.value, int):
                self._variables[each.symbol] = sizes.position(name, each.value)
        self.counters = {loop.counter: sizes.position(namer.fresh("step"), 1) for loop in trace.loops}
        self._loops = trace.loops
        self._variables |= self.counters
        self._hints |= dict.fromkeys(self.counters, 1)
        for given in trace.inputs:
            for axis, size in enumerate(given.ref.shape):
                symbol = self._expression(size)
                if symbol.is_Symbol and symbol not in self._variables:
                    self._variables[symbol] = sizes.given(_name_wishes(given, axis), size.node.hint)
                    self._hints[symbol] = size.node.hint
                    self.sources[given, axis] = self._variables[symbol].name
                    self._paths[symbol] = f"{given.code}.shape[{axis}]"
        while self._define_factor(trace):
            pass
        # How many elements each spans, and its strides but the last.
        self.layouts = {given.ref: self._layout(given) for given in trace.inputs if given.ref in trace.spaced}

    def _layout(self, given: Given) -> list[Variable]:
        lengths = (each.node.hint if isinstance(each, torch.SymInt) else each for each in given.ref.shape)
        span = 1 + sum((length - 1) * stride for length, stride in zip(lengths, given.strides, strict=True))
        hints = {"span": span} | {f"stride_{axis}": stride for axis, stride in enumerate(given.strides[:-1])}
        return [self._sizes.given([f"{given.word}_{word}"], hint) for word, hint in hints.items()]

    def _define_factor(self, trace: Trace) -> bool:
        """Gives a variable to one more of the factors that reshapes have taken out of the inputs' sizes."""
        for given in trace.inputs:
            for axis, size in enumerate(given.ref.shape):
                expression = self._expression(size)
                unknown = expression.free_symbols - self._variables.keys()
                factor = next(iter(unknown), None)
                if len(unknown) != 1 or factor not in sympy.Mul.make_args(expression):
                    continue
                rest = expression / factor
                whole = self._sizes.given(_name_wishes(given, axis), size.node.hint)
                self.sources[given, axis] = whole.name
                self._variables[factor] = self._sizes.take_apart(whole, self._size(rest))
                self._hints[factor] = self._variables[factor].hint
                self._paths[factor] = f"({given.code}.shape[{axis}] // ({self._printed(rest, self._paths)}))"
                return True
        return False

    def _expression(self, number: Any) -> Any:
        return self._env.replace(number.node.expr) if hasattr(number, "node") else sympy.sympify(number)

    def shape(self, shape: Sequence[Any]) -> Shape:
        return tuple(self._sizes.named(self._size(self._expression(size))) for size in shape)

    def number(self, value: Any) -> Any:
        """An op's argument, with a symbolic number turned into a `Size` or a `HostNumber`."""
        if not isinstance(value, torch.SymInt | torch.SymFloat):
            return bool(value) if isinstance(value, torch.SymBool) else value
        expression = self._expression(value)
        if isinstance(value, torch.SymFloat):
            return HostNumber(self.text(expression)) if expression.free_symbols else float(value.node.hint)
        size = self._size(expression)
        return size if size.literal is None else size.literal

    def _size(self, expression: Any) -> Size:
        if expression.is_Integer:
            return Size.of(int(expression))
        if expression.is_Symbol:
            return self._sizes.value(self._variables[expression])
        if expression.is_Add:
            return reduce(Size.__add__, map(self._size, expression.args))
        if expression.is_Mul and all(each.is_integer for each in expression.args):
            return product(map(self._size, expression.args))
        if expression.is_Pow and expression.exp.is_Integer and expression.exp > 0:
            return product([self._size(expression.base)] * int(expression.exp))
        if isinstance(expression, FloorDiv):
            a, b = map(self._size, expression.args)
            if a.over(b) is not None or len(a.terms) == 1:
                quotient = self._sizes.floordiv(a, b)
                self._quotients[quotient] = a, b
                return quotient
            return self._sizes.floordiv(a + b, b) - 1  # a window's count, less one, may be 0, and a variable may not
        hint = int(expression.xreplace({symbol: sympy.sympify(n) for symbol, n in self._hints.items()}))
        return self._sizes.derived(self.text(expression), hint, "size")

    def text(self, expression: Any) -> str:
        names = {symbol: variable.name for symbol, variable in self._variables.items()}
        return self._printed(expression, names | {each.symbol: name for name, each in self.numbers.items()})

    def in_entry(self, number: Any) -> str:
        """Code for a symbolic number that the entry returns or stores."""
        text = self._printed(self._expression(number), self._paths)
        return f"float({text})" if isinstance(number, torch.SymFloat) and "." not in text else text

    def _printed(self, expression: Any, names: dict[Any, str]) -> str:
        printer = _Printer()
        printer.names = names
        # torch's printer puts every operand in parentheses.
        text = ast.unparse(ast.parse(printer.doprint(expression).replace("(-1)*", "-").replace(MARK, _MARK_IN_NAMES)))
        text = text.replace("+ -", "- ").replace(_MARK_IN_NAMES, MARK)
        return (
            text.replace("torch.sym_float", "float")
            .replace("torch._sym_sqrt", "torch.sym_sqrt")
            .replace("math.", use("math") + ".")
            .replace("torch.", use("torch") + ".")
        )

    def learn(self, conditions: Sequence[Any]) -> None:
        """Requires the conditions of every call. One that says a size is a multiple takes that size apart."""
        self._sizes.rounds = {self.counters[loop.counter]: self.shape([loop.count])[0] for loop in self._loops}
        for name, each in self.numbers.items():
            if (meaning := self._env.replace(each.symbol)) != each.symbol:  # torch has found that sizes give it
                self._sizes.require(f"{name} == {self.text(meaning)}")
        for condition in (each for whole in conditions for each in sympy.And.make_args(self._env.replace(whole))):
            # torch's strides allow for empty tensors, and no size here is 0.
            condition = condition.replace(
                lambda each: isinstance(each, Max) and each.args[:-1] == (1,), lambda each: each.args[-1]
            )
            if condition.free_symbols and not self._absorb(condition):
                self._sizes.require(self.text(condition))

    def _absorb(self, condition: Any) -> bool:
        """Hands a comparison of sizes to `HostSizes`, which may learn from it. False for any other condition."""
        is_comparison = isinstance(condition, sympy.core.relational.Relational)
        if not is_comparison or not all(side.is_integer for side in condition.args):
            return False
        if condition.rel_op == "==" and condition.rhs == 0 and type(condition.lhs).__name__ in ("Mod", "PythonMod"):
            a, b = map(self._size, condition.lhs.args)
            if not len(a.terms) == len(b.terms) == 1:
                return False
            self._sizes.exact(a, b, f"{self._sizes.word(a)}_part")
            return True
        if any(each.atoms(sympy.Function) - each.atoms(FloorDiv) for each in condition.args):
            return False
        left, right = self._size(condition.lhs), self._size(condition.rhs)
        if condition.rel_op == "==":
            self.align([left], [right])
            self._sizes.equate(left, right)
        elif condition.rel_op == "!=":
            if len(left.terms) > 2:  # it reads better as a product of sums
                self._sizes.require(f"{self.text(sympy.factor(condition.lhs))} != {right}")
            elif (left - right).literal is None:
                self._sizes.require(f"{left} != {right}")
        else:
            low, high = (left, right) if "<" in condition.rel_op else (right, left)
            self._sizes.at_most(low if "=" in condition.rel_op else low + 1, high)
        return True

    def align(self, a: Sequence[Size], b: Sequence[Size]) -> None:
        """Two shapes have as many elements. Where their text does not show it, a quotient in them is whole."""
        for factors, _ in (product(a) - product(b)).ordered_terms():
            for factor in map(Size.of, factors):
                if factor not in self._quotients:
                    continue
                dividend, divisor = self._quotients[factor]
                if len(dividend.terms) == len(divisor.terms) == 1 and not dividend.hint % divisor.hint:
                    self._sizes.exact(dividend, divisor, f"{self._sizes.word(dividend)}_part")

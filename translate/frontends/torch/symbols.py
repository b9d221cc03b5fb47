"""Turns torch's symbolic numbers into sizes and host code."""

import re
from collections.abc import Sequence
from functools import reduce
from typing import Any

import sympy
import torch
from torch.utils._sympy.functions import FloorDiv, Max
from torch.utils._sympy.printers import PythonPrinter

from translate.frontends.host_code import use
from translate.frontends.torch.graph import HostNumber
from translate.frontends.torch.sizes import Shape, Size, Sizes, Variable, product
from translate.frontends.torch.tracing.steps import Given

_AXES = {1: "size", 2: "rows columns", 3: "batch length width", 4: "batch channels height width"}
_AXES |= {5: "batch channels depth height width"}


class _Printer(PythonPrinter):
    names: dict[Any, str]

    def _print_Symbol(self, expr: Any) -> str:
        return self.names[expr]

    def _print_Float(self, expr: Any) -> str:
        return repr(float(expr))


class Symbols:
    def __init__(self, env: Any, sizes: Sizes, inputs: Sequence[Given]) -> None:
        self._env, self._sizes = env, sizes
        self._variables: dict[Any, Variable] = {}
        self._hints: dict[Any, int] = {}
        self._quotients: dict[Size, tuple[Size, Size]] = {}
        self.sources: dict[tuple[Given, int], str] = {}  # the variable that an input's axis gives
        for given in inputs:
            rank = len(given.ref.shape)
            words = (
                ["outputs", "inputs", *_AXES[3].split()] if given.is_state and rank > 1 else _AXES.get(rank, "").split()
            )
            for axis, size in enumerate(given.ref.shape):
                if (symbol := self._expression(size)).is_Symbol and symbol not in self._variables:
                    word = [*words, *["size"] * rank][axis]
                    wishes = [word] * (not given.is_state) + [f"{given.word.removesuffix('_weight')}_{word}"]
                    self._variables[symbol] = sizes.given(wishes, size.node.hint)
                    self._hints[symbol], self.sources[given, axis] = size.node.hint, self._variables[symbol].name

    def _expression(self, number: Any) -> Any:
        return self._env.replace(number.node.expr) if hasattr(number, "node") else sympy.sympify(number)

    def shape(self, shape: Sequence[Any]) -> Shape:
        return tuple(self._sizes.named(self._size(self._expression(size))) for size in shape)

    def number(self, value: Any) -> Any:
        """An op's argument."""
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
                self._quotients[quotient := self._sizes.floordiv(a, b)] = a, b
                return quotient
            return self._sizes.floordiv(a + b, b) - 1  # a window's count, less one, may be 0, and a variable may not
        hint = int(expression.xreplace({symbol: sympy.Integer(n) for symbol, n in self._hints.items()}))
        return self._sizes.derived(self.text(expression), hint, "size")

    def text(self, expression: Any) -> str:
        printer = _Printer()
        printer.names = {symbol: variable.name for symbol, variable in self._variables.items()}
        text = re.sub(r"(?<=[\w)])\*(?=[\w(])", " * ", printer.doprint(expression))
        return (
            text.replace("torch.sym_float", "float")
            .replace("math.", use("math") + ".")
            .replace("torch.", use("torch") + ".")
        )

    def learn(self, conditions: Sequence[Any]) -> None:
        """Requires them. One that says a size is a multiple takes that size apart."""
        for condition in map(self._env.replace, conditions):
            # torch's strides allow for empty tensors, and no size here is 0.
            condition = condition.replace(
                lambda each: isinstance(each, Max) and each.args[:-1] == (1,), lambda each: each.args[-1]
            )
            if condition.free_symbols and not self._is_known(condition):
                self._sizes.require(self.text(condition))

    def _is_known(self, condition: Any) -> bool:
        if not isinstance(condition, sympy.core.relational.Relational) or not all(
            each.is_integer for each in condition.args
        ):
            return False
        if condition.rel_op == "==" and condition.rhs == 0 and type(condition.lhs).__name__ in ("Mod", "PythonMod"):
            a, b = map(self._size, condition.lhs.args)
            return len(a.terms) == len(b.terms) == 1 and bool(self._sizes.exact(a, b, f"{self._sizes.word(a)}_part"))
        if any(each.atoms(sympy.Function) - each.atoms(FloorDiv) for each in condition.args):
            return False
        left, right = self._size(condition.lhs), self._size(condition.rhs)
        if condition.rel_op == "==":
            self.align([left], [right])
            self._sizes.equate(left, right)
        elif condition.rel_op == "!=":
            self._sizes.require(*[f"{left} != {right}"] * ((left - right).literal is None))
        else:
            low, high = (left, right) if "<" in condition.rel_op else (right, left)
            self._sizes.at_most(low + int("=" not in condition.rel_op), high)
        return True

    def align(self, a: Sequence[Size], b: Sequence[Size]) -> None:
        """Two shapes have as many elements. Where their text does not show it, a quotient in them is whole."""
        if product(a) != product(b):
            for factors, _ in (product(a) - product(b)).terms:
                for dividend, divisor in (
                    self._quotients[each] for each in map(Size.of, factors) if each in self._quotients
                ):
                    if len(dividend.terms) == len(divisor.terms) == 1 and not dividend.hint % divisor.hint:
                        self._sizes.exact(dividend, divisor, f"{self._sizes.word(dividend)}_part")

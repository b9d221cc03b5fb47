"""Evaluates an --example, among its module's names and those that make tensors."""

import ast
import linecache
import zlib
from types import ModuleType
from typing import Any

import torch

from translate.workers import definitions
from translate.workers.examples_scope import MAKERS
from translate.workers.statements import names_read


class _Maker:
    """`f16[1024, 1000]` is a seeded random tensor: normal floats, or integers from 0 to 9."""

    def __init__(self, dtype: str, made: list[torch.Tensor]) -> None:
        self._dtype, self._made = getattr(torch, dtype), made

    def __getitem__(self, shape: int | tuple[int, ...]) -> torch.Tensor:
        sizes = shape if isinstance(shape, tuple) else (shape,)
        generator = torch.Generator().manual_seed(len(self._made))
        if self._dtype.is_floating_point:
            values = torch.randn(sizes, generator=generator)
        else:
            values = torch.randint(0, 2 if self._dtype == torch.bool else 10, sizes, generator=generator)
        self._made.append(values.to(self._dtype).to("cuda"))
        return self._made[-1]


def evaluate(module: ModuleType, expression: str, made: list[torch.Tensor]) -> Any:
    """The tensors that it makes are added to `made`."""
    tree = ast.parse(expression, "--example", "eval")
    definitions.demand(module, names_read(tree))
    makers = {name: _Maker(dtype, made) for name, dtype in MAKERS.items()}
    scope = {"torch": torch, **makers, **vars(module), "device": "cuda"}
    # Its text can be looked up, as a file's can: a translation of torch checks a lambda by its source.
    name = f"<example {zlib.crc32(expression.encode()):08x}>"
    linecache.cache[name] = len(expression), None, expression.splitlines(keepends=True), name
    return eval(compile(tree, name, "eval"), scope)

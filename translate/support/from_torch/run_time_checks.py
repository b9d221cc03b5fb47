"""Makes a check part of a graph, where what it tests is not known until the graph runs."""

from collections.abc import Callable
from typing import Any

import torch

from translate.support.shared.graphs import op_name


def as_check_op(check: Callable[[list[torch.Tensor], int], None]) -> Any:
    """The op raises, or returns True as a tensor. A graph keeps it only if that is used."""

    def run(tensors: list[torch.Tensor], count: int) -> torch.Tensor:
        check(tensors, count)
        return torch.ones((), dtype=torch.bool, device=tensors[0].device)

    schema = "(Tensor[] tensors, int count) -> Tensor"
    op = torch.library.custom_op(op_name(check.__name__.strip("_")), run, mutates_args=(), schema=schema)
    op.register_fake(lambda tensors, count: tensors[0].new_empty((), dtype=torch.bool))
    return op

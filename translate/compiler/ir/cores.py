"""Lowered code for a chip with a few cores, each of which has a scalar unit, a vector unit and a matrix unit."""

from collections.abc import Iterable
from dataclasses import dataclass

from translate.compiler.ir import buffers, static
from translate.compiler.ir import nodes as ir


@dataclass(frozen=True)
class VectorRegion(ir.If):
    """Statements that the vector unit's threads run. To other passes it is a flag that always holds."""


@dataclass(frozen=True)
class CoreLaunch(buffers.FactoryLaunch):
    """A launch on every core, each of which takes one of the grid's blocks after another."""

    core: str = ""  # the name of a core's index
    cores: str = ""  # and of their number
    with_cube: bool = False  # it uses the matrix unit


def vector_region(body: Iterable[ir.Stmt]) -> VectorRegion:
    return VectorRegion(static.TRUE, tuple(body))

"""Gives each access an array of its own shape: the host makes a view with one axis for each part of the offset.

So a kernel reads boxes, however its tensors were reshaped, sliced or transposed on the way.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from translate.compiler.graph.index import Atom, Axis, Index, checked
from translate.compiler.graph.sizes import LONGEST, ONE, ZERO, HostSizes, Shape, Size, product
from translate.compiler.graph.terms import Buffer
from translate.compiler.ir.host_code import use


class Merger:
    """Joins neighbouring axes that every index steps through as one."""

    def __init__(self, indices: Iterable[Index]) -> None:
        outer = list(indices)
        inner = (part.inner for index in outer for part in index.parts() if isinstance(part.inner, Index))
        self._indices = {*outer, *inner}
        self._innermost: dict[Atom, Axis] = {}  # what each merged axis has become
        self._gone: set[Atom] = set()

    def merge(self, axes: Sequence[Axis]) -> list[Axis]:
        runs: list[list[Axis]] = []
        for axis in axes:
            fits = runs and product(each.size for each in (*runs[-1], axis)).hint < LONGEST
            if fits and all(index.step(runs[-1][-1]) == index.step(axis) * axis.size for index in self._indices):
                runs[-1].append(axis)
            else:
                runs.append([axis])
        for run in runs:
            self._gone.update(run[:-1])
            self._innermost[run[-1]] = Axis(run[-1].key, product(each.size for each in run))
        return [self._innermost[run[-1]] for run in runs]

    def terms(self, index: Index) -> list[tuple[Atom, Size]]:
        """The index's terms, in the merged axes."""
        return [(self._innermost.get(atom, atom), step) for atom, step in index.terms if atom not in self._gone]


@dataclass(frozen=True)
class Window:
    """A view of a buffer, with its longest strides first."""

    buffer: Buffer
    shape: Shape
    strides: Shape
    start: Size

    @property
    def is_packed(self) -> bool:
        return self.strides == tuple(product(self.shape[axis + 1 :]) for axis in range(len(self.shape)))

    def text(self, sizes: HostSizes) -> str:
        """The host code that makes it."""
        name = self.buffer.name
        listed = ", ".join(map(sizes.text, self.shape))
        if self.start == ZERO and self.is_packed and product(self.shape) == product(self.buffer.shape):
            return name if self.shape == self.buffer.shape else f"{name}.view({listed})"
        arguments = [name, f"[{listed}]", f"[{', '.join(map(sizes.text, self.strides))}]"]
        if self.start != ZERO:
            arguments.append(sizes.text(self.start))
        return f"{use('window')}({', '.join(arguments)})"


def window_for(buffer: Buffer, offset: Index, merger: Merger) -> tuple[Window, list[Atom | None]]:
    """The window that an access goes through, and the atom of the offset that indexes each of its axes."""
    terms = sorted(merger.terms(offset), key=lambda term: -term[1].hint)
    if not all(step.is_natural for _, step in terms):  # torch has no negative strides
        ((atom, _),) = checked(offset, product(buffer.shape), always=True).terms
        return Window(buffer, (atom.size,), (ONE,), ZERO), [atom]
    if not terms:
        return Window(buffer, (ONE,), (ONE,), offset.start), [None]
    shape = tuple(atom.size for atom, _ in terms)
    strides = tuple(step for _, step in terms)
    return Window(buffer, shape, strides, offset.start), [atom for atom, _ in terms]

"""Runs a file's kernels and their translations, with the gate's own workers."""

import functools
import os
from dataclasses import replace

import ml_dtypes
import numpy as np

from translate.checking.judging import job_for
from translate.compiler.convert import convert
from translate.gate import checker, validation
from translate.gate.case import ArrayInput, Case, map_arrays, named_arrays
from translate.gate.pool import WorkerPool

bfloat16, float8 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn
TARGET = os.environ.get("TEST_TARGET", "triton")  # to put the kernels of these tests through another back end
ARCH = os.environ.get("TEST_ARCH")  # or for another card


@functools.cache
def has_gpu():
    import torch

    return torch.cuda.is_available()


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


class Pair:
    def __init__(self, path, folder, edit=lambda text: text, target=TARGET, arch=ARCH, source="cutile", **options):
        """`edit` changes the translation, to plant a fault in it."""
        draft = convert(path, source, target, arch=arch)
        self.text = edit(draft.text)
        self.job = job_for(
            path, source, target, replace(draft, text=self.text), folder / path.name, arch=arch, **options
        )
        self._pool = WorkerPool(self.job, self._kind.modules(self.job))
        try:
            with self.job.explaining():
                self.sides = self._kind.start(self._pool)
        except BaseException:
            self.close()
            raise

    @property
    def _kind(self):
        return checker.launch_finder_for(self.job)

    def close(self):
        self._pool.close()

    def evaluate(self, expression, side="target"):
        """The tensors that an expression gives. The pair needs `examples`, so that its files are loaded whole."""
        found = (getattr(self.sides, f"real_{side}") or getattr(self.sides, side)).example(expression)
        return [array for name, array in found.items() if name.startswith("the result")]

    def finder(self, name, place=0):
        facts = [facts for facts in self.job.kernels if facts.name == name][place]
        return self._kind(self._pool, self.job, facts, self.sides)

    def validate(self, name, place=0):
        validation.validate(self.finder(name, place))

    def run(self, kernel, grid, *args, approximate=False):
        """Checks that both sides agree and that the translation compiles, and leaves its results in `args`.

        Where there is a GPU, both sides run there too, and the results are the GPU's.
        """
        finder = self.finder(kernel if isinstance(kernel, str) else kernel._pyfunc.__name__)
        named = {parameter.name: value for parameter, value in zip(finder.facts.parameters, args, strict=True)}
        case = Case(
            finder.facts.name, 0, (*np.atleast_1d(grid).tolist(), 1, 1)[:3], map_arrays(named, np.ndarray, _as_input)
        )
        validation.check(finder, self.sides.source.replay(finder.facts, case))
        assert approximate or finder.verdict.simulator_disagreements == 0
        if not self.sides.real_target:
            assert self.sides.target.build(case).launches[0].binary
        found = (self.sides.real_target or self.sides.target).run(case)
        for name, array in named_arrays(named, np.ndarray):
            array[...] = found.values.get(name, array)


def _as_input(name, array):
    strides = tuple(stride // array.itemsize for stride in array.strides)
    start = array.base.ctypes.data if isinstance(array.base, np.ndarray) else array.ctypes.data
    return ArrayInput(array.dtype.name, array.shape, strides, np.array(array), (array.ctypes.data - start) % 16)

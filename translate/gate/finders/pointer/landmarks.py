"""Fills arrays with the numbers that a kernel compares them with, so that its choices between values go both ways."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from translate.core.facts import KernelFacts
from translate.gate.case import Array, Case, is_float, numpy_dtype

_MOST_RUNS = 3
_LARGEST = 2**15  # of a mark to spread values around, which float16 still holds
_LARGEST_BYTE = 64  # of a mark for integers, which any of their dtypes then holds
_TIED, _RUN = 0.3, 0.6  # shares of an array


def cases_like(case: Case, facts: KernelFacts) -> Iterator[Case]:
    """With values at and around the marks. Then with a long run of each extreme one, which takes in whole rows."""
    arrays = case.arrays()
    data = [each for each in facts.parameters if each.name in arrays and not (each.holds or each.polled)]
    marks = {each.name: [mark for mark in each.landmarks if not math.isnan(mark)] for each in data}
    integers = [name for name in marks if not is_float(arrays[name].dtype)]
    marks |= {name: [mark for mark in marks[name] if abs(mark) < _LARGEST_BYTE] for name in integers}
    if compared := [name for name, own in marks.items() if own]:
        random = np.random.default_rng(0)
        yield _changed(case, compared, lambda name, values: _around(random, marks[name], values))
    marks = {name: own for name, own in marks.items() if name not in integers}
    infinities = sorted({mark for own in marks.values() for mark in own if math.isinf(mark)})
    for mark in (0.0, *infinities)[: _MOST_RUNS if marks else 0]:
        holders = [name for name, own in marks.items() if mark in own or not mark]
        yield _changed(case, holders, functools.partial(_with_run, mark))


def with_empty_rows(case: Case) -> Iterator[Case]:
    """A long run of -inf in one array, or of NaN or zeros in all. A branch may be there for such a row's maximum."""
    floats = [name for name, each in case.arrays().items() if is_float(each.dtype)]
    runs = [(-math.inf, [name]) for name in floats[:_MOST_RUNS]] + [(math.nan, floats), (0.0, floats)]
    for share, (mark, names) in itertools.product((_RUN, _RUN / 3), runs):  # enough results have to stay finite
        yield replace(_changed(case, names, functools.partial(_with_run, mark, share=share)), is_probe=False)


def _around(random: np.random.Generator, marks: list[float], values: Array) -> Array:
    near = [mark for mark in marks if 0 < abs(mark) <= _LARGEST]
    spread = random.choice(near, values.shape) * random.uniform(-2, 2, values.shape) if near else values
    return np.where(random.random(values.shape) < _TIED / len(marks), random.choice(marks, values.shape), spread)


def _with_run(mark: float, name: str, values: Array, share: float = _RUN) -> Array:
    is_early = np.arange(values.size).reshape(values.shape) < share * values.size
    return np.where(is_early, mark, values)


def _changed(case: Case, names: list[str], change: Callable[[str, Array], Array]) -> Case:
    arguments = dict(case.arguments)
    for name in names:
        array = case.arrays()[name]
        if arguments.get(name) is array and array.storage is None and not array.dtype.startswith("float8"):
            values = change(name, np.asarray(array.values, np.float64))
            arguments[name] = replace(array, values=values.astype(numpy_dtype(array.dtype)))
    return replace(case, arguments=arguments, is_probe=True)

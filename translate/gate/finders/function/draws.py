"""Gives eager torch the random numbers that the kernels draw, as docs/from-torch.md defines them."""

import itertools
import math
from typing import Any

import numpy as np
import torch

RANDOM_OPS = (
    *("bernoulli", "bernoulli_", "rand", "rand_like", "uniform_"),
    *("randn", "randn_like", "normal_", "randint", "randint_like"),
)


def seed_for(draw: int) -> np.ndarray[Any, Any]:
    """The two words that both sides take for their n-th draw."""
    return np.random.default_rng(draw).integers(0, 2**31, 2, dtype=np.int32)


class Seeds:
    """Stands in for the seeds that a translation's host code draws, so that its random numbers are the source's."""

    def __init__(self) -> None:
        self._draws = itertools.count()

    @staticmethod
    def is_drawn_by(op: str, args: Any) -> bool:
        return op == "random_" and args[0].numel() == 2

    def draw(self, into: torch.Tensor) -> torch.Tensor:
        return into.copy_(torch.from_numpy(seed_for(next(self._draws))))


def uniform(seed: np.ndarray[Any, Any], count: int) -> np.ndarray[Any, Any]:
    bits = np.arange(count, dtype=np.uint32)
    for word in seed.astype(np.uint32):
        bits ^= word
        bits = (bits ^ bits >> 15) * np.uint32(0x2C1B3C6D)
        bits = (bits ^ bits >> 12) * np.uint32(0x297A2D39)
        bits ^= bits >> 15
    return (bits >> 8) / 2**24


def kept(seed: np.ndarray[Any, Any], count: int, probability: float) -> np.ndarray[Any, Any]:
    return uniform(seed, count) < round(probability * 2**24) / 2**24


class Draws:
    def __init__(self) -> None:
        self.count = 0

    def _next(self, like: torch.Tensor) -> torch.Tensor:
        self.count += 1
        return torch.from_numpy(uniform(seed_for(self.count - 1), like.numel())).view(like.shape)

    def values(self, name: str, args: Any, result: torch.Tensor) -> torch.Tensor:
        """In place of the `result` that torch's own generator gave."""
        numbers = [each for each in args if isinstance(each, int | float)]
        unit = self._next(result)
        if name.startswith("bernoulli"):
            is_each = name == "bernoulli" and not numbers
            return unit < (args[0] if is_each else round((*numbers, 0.5)[0] * 2**24) / 2**24)
        if name.startswith("randint"):
            low, high = (0, *numbers)[-2:]
            return (unit * (high - low)).floor().long() + low
        if name in ("randn", "randn_like", "normal_"):
            mean, deviation = numbers + [0.0, 1.0][len(numbers) :]
            return (-2 * (1 - unit).log()).sqrt() * (2 * math.pi * self._next(result)).cos() * deviation + mean
        low, high = numbers + [0.0, 1.0][len(numbers) :]
        return unit.clamp_max(1 - torch.finfo(result.dtype).eps / 2) * (high - low) + low

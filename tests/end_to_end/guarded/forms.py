"""torch programs that depend on more than their tensors. `EXAMPLES` has the call that each is translated for."""

import collections
import dataclasses
import enum
import functools
import os
import types

import knobs
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

EXAMPLES = {
    "Layers": "Layers()(f32[4, 8])",
    "Settings": "Settings()(f32[4, 8])",
    "Trained": "Trained()(f32[4, 8])",
    "cached": "cached(f32[2, 1, 8], {'k': f32[2, 5, 8], 'old': None, 'gone': 1}, [])",
    "updated": "updated(f32[4, 8], f32[4, 8], f32[8])",
    "viewed": "viewed(f32[4, 8], f32[4, 8])",
    "flattened": "flattened(f32[4, 8])",
    "moded": "moded(f32[4, 8], f32[4, 8])",
    "sized": "sized(f32[4, 8])",
    "normed": "normed(f16[4, 32, 8], f16[8])",
}
GAIN = 1.5
vars = (2.0, 3.0)  # it hides a builtin that tracing stands in for
TABLE = {"bias": 0.25, "unread": "a"}
Pair = collections.namedtuple("Pair", "low high")


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = 2.0

    def forward(self, x):
        return x * self.scale


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.unused = nn.Linear(8, 8), nn.Linear(8, 8)
        self.stack = nn.Sequential(nn.LeakyReLU(0.2), Block())
        self.first = self.second = Block()
        self.hooked = nn.Identity()
        self.hooked.register_forward_hook(lambda layer, given, result: result + 1)

    def finish(self, x):
        return x - 1

    def forward(self, x):
        return self.finish(self.hooked(self.second(self.first(self.stack(self.up(x)))))).abs()


class Mode(enum.Enum):
    ADD = 1.0
    DOUBLE = 2.0


@dataclasses.dataclass(slots=True)
class Config:
    cap: float = 3.0
    unread: int = 0

    @property
    def floor(self):
        return -self.cap * GAIN


def scaled(x, factor=0.5):
    return x * factor


@functools.cache
def shared_config():
    return types.SimpleNamespace(shift=0.125)


class Settings(nn.Module):
    POWER = 2.0

    def __init__(self, slope=0.1, width=4.0, squares=False):
        super().__init__()
        self.config, self.mode, self.pair = Config(), Mode.ADD, Pair(1.0, 2.0)
        self.options = [types.SimpleNamespace(gain=1.0, unread=1)]
        self.act = functools.partial(F.leaky_relu, negative_slope=slope)
        self.shrink = (lambda t: t * t) if squares else (lambda t: t / width)
        self.eps, self.weights = np.float32(0.5), np.array([1.0, 2.0])
        self.zero, self._private = 0.0, 1.0

    def forward(self, x, unread=None):
        from knobs import IMPORTED_LATE

        x = self.shrink(self.act(x.clamp(self.config.floor, self.config.cap))) / knobs.TEMPERATURE
        x = scaled(knobs.shifted(x)) * self.mode.value + self.pair.high + TABLE["bias"] + shared_config().shift
        x = x * self.options[0].gain * type(self).POWER * getattr(self, "extra", 1.0) * self._private
        x = x / vars[0]
        x = x + float(self.eps) + float(self.weights[1]) + IMPORTED_LATE + float(os.environ.get("FORMS_SHIFT", "0"))
        return x + torch.arange(x.shape[1], device=x.device) / 3, x * self.zero


class Trained(nn.Module):
    def __init__(self):
        super().__init__()
        self.act, self.extra_head = nn.Sigmoid(), nn.Parameter(torch.ones(8))
        self.register_buffer("gain", torch.full((8,), 2.0))

    def forward(self, x):
        y = self.act(x) * self.gain
        return y, y[:, 0], x.abs().sqrt() * self.extra_head


def cached(k, cache, log):
    cache["old"] = cache["k"]
    cache["k"] = torch.cat([cache["k"], k], 1)
    cache["gone"] = None
    log.append(k * 2)
    return cache["k"].sum(1), cache


def updated(y, residual, average):
    residual += y
    average += y.detach().mean(0)
    return residual * 2 + y


def viewed(x, y):
    doubled = x * 2
    return doubled, doubled[:, 1::2].t(), y, y.reshape(-1)[2:], y.contiguous()


def flattened(x):
    flat = x.reshape(-1)
    flat += 1
    return x * 2


def moded(x, y):
    if torch.is_grad_enabled():
        x = x + 1
    if y.requires_grad:
        x = x * 2
    return x if x is y else x * y


def sized(x):
    return F.batch_norm(x, None, None, training=True) * int(x.shape[1] > 1)


def normed(x, w):
    if not x.is_contiguous() and torch.is_grad_enabled():
        x = x.contiguous()
    y = x.to(torch.float32)
    y = y * torch.rsqrt(y.pow(2).mean(-1, keepdim=True) + 1e-6)
    return w * y.to(x.dtype)

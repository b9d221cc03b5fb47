"""Device helpers with globals of their own."""

import app_config
import cuda.tile as ct
from app_config import OFFSET

SLOPE = 0.5
EPSILON = 1.0
DTYPE = ct.float32
PAD = ct.PaddingMode.ZERO


def leaky(v):
    return ct.where(v > 0, v, v * SLOPE)


def shifted(v):
    return v + EPSILON + OFFSET + app_config.BASE


def double(v):
    return v * 2


def triple(v):
    return v * 3


ACTIVATION = double

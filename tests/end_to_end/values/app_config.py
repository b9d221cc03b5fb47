"""Settings that a program changes before it launches a kernel."""

SCALE = 1
TILE = 8
USE_BIAS = False
MODE = "plain"
LIMIT = None
AXIS = 0
SHAPE = (2, 8)
BASE = 1.0
OFFSET = 5.0


class Layer:
    GAIN = 2.0

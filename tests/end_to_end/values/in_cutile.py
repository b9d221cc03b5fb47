"""Each `check_` function holds for cuTile itself, and raises if a translation differs. Each `guard_` is to raise."""

import copy
import importlib
import pickle

import app_config
import cuda.tile as ct
import tile_helpers
import torch
from tile_helpers import leaky, shifted

FACTOR = 1.0
EPSILON = 100.0
STEP = 1.0
SLANT = 1.0
DEBUG = False
ZERO = ct.PaddingMode.ZERO


def ran(kernel, x, *args):
    out = torch.zeros(16, device="cuda")
    ct.launch(torch.cuda.current_stream(), (1,), kernel, (torch.tensor(x, device="cuda"), out, *args))
    return out.tolist()


def helpers():
    return importlib.import_module("tile_helpers")


@ct.kernel
def own_global(x, out, N: ct.Constant[int]):
    ct.store(out, (0,), ct.load(x, (0,), (N,), padding_mode=ZERO) * FACTOR)


def check_a_global_is_read_once_at_the_first_launch():
    globals()["FACTOR"] = 3.0
    assert ran(own_global, [1.0], 8)[0] == 3
    globals()["FACTOR"] = 4.0
    assert ran(own_global, [1.0] * 3, 16)[0] == 3


@ct.kernel
def attribute(x, out, N: ct.Constant[int]):
    ct.store(out, (0,), (ct.load(x, (0,), (N,), padding_mode=ZERO) * app_config.SCALE).astype(ct.float32))


def check_an_attribute_is_read_for_each_specialisation():
    app_config.SCALE = 2.5  # an integer in its file
    assert ran(attribute, [1, 1, 1], 8)[0] == 2.5
    app_config.SCALE = 4
    assert ran(attribute, [1, 1, 1, 1, 1], 8)[0] == 2.5
    assert ran(attribute, [1, 1, 1], 16)[0] == 4


@ct.kernel
def settings(x, out):
    t = ct.load(x, (0,), (app_config.TILE,), padding_mode=ZERO) * app_config.Layer.GAIN
    if app_config.USE_BIAS:
        t = t + 1
    if app_config.MODE == "negated":
        t = -t
    if app_config.LIMIT is not None:
        t = ct.maximum(t, app_config.LIMIT)
    if DEBUG:
        t = t * 0
    ct.store(out, (0,), t + app_config.SHAPE[0] * app_config.SHAPE[1])


def check_sizes_flags_and_classes():
    app_config.TILE, app_config.USE_BIAS, app_config.MODE, app_config.LIMIT = 16, True, "negated", -9.0
    app_config.Layer.GAIN, app_config.SHAPE = 3.0, (4, 8)
    assert ran(settings, [1.0] * 15 + [5.0])[14:] == [28, 23]


@ct.kernel
def foreign_helpers(x, out):
    ct.store(out, (0,), shifted(leaky(ct.load(x, (0,), (8,), padding_mode=ZERO))) + EPSILON)


def check_the_globals_of_other_modules():
    helpers().SLOPE, helpers().EPSILON, app_config.BASE = 0.25, 2.0, 10.0
    app_config.OFFSET = 7.0  # too late: the helpers have imported it
    assert ran(foreign_helpers, [-4.0])[0] == -1 + 2 + 5 + 10 + 100


@ct.kernel
def typed(x, out):
    t = ct.load(x, (0,), (8,), padding_mode=tile_helpers.PAD)
    ct.store(out, (0,), ct.where(t < -99, -7.0, t).astype(tile_helpers.DTYPE).astype(ct.float32))


def check_a_dtype_and_a_padding_mode():
    helpers().DTYPE, helpers().PAD = torch.int32, importlib.import_module("cuda" + ".tile").PaddingMode.NEG_INF
    assert ran(typed, [1.5])[:2] == [1, -7]


def stepped(v, slant=SLANT):
    return v * slant + STEP


@ct.kernel
def first_user(x, out):
    ct.store(out, (0,), stepped(ct.load(x, (0,), (8,), padding_mode=ZERO)))


@ct.kernel
def second_user(x, out):
    ct.store(out, (0,), -stepped(ct.load(x, (0,), (8,), padding_mode=ZERO)))


def check_a_helper_keeps_what_it_first_saw():
    globals().update(STEP=2.0, SLANT=9.0)
    assert ran(first_user, [1.0])[0] == 3
    globals().update(STEP=5.0)
    assert ran(second_user, [1.0])[0] == -3


def make(gain):
    @ct.kernel
    def enclosed(x, out, N: ct.Constant[int]):
        ct.store(out, (0,), ct.load(x, (0,), (N,), padding_mode=ZERO) * gain)

    def change(value):
        nonlocal gain
        gain = value

    return enclosed, change


ENCLOSED, change_gain = make(1.0)


def check_a_closure():
    change_gain(2.0)
    assert ran(ENCLOSED, [1.0], 8)[0] == 2
    change_gain(3.0)
    assert ran(ENCLOSED, [1.0], 16)[0] == 2


@ct.kernel
def summed(x, out):
    ct.store(out, (0,), ct.sum(ct.load(x, (0,), (4,), padding_mode=ZERO).reshape((2, 2)), app_config.AXIS))


def guard_an_axis():
    app_config.AXIS = 1
    ran(summed, [1.0, 2.0])


@ct.kernel
def activated(x, out):
    ct.store(out, (0,), tile_helpers.ACTIVATION(ct.load(x, (0,), (8,), padding_mode=ZERO)))


def guard_a_function():
    helpers().ACTIVATION = helpers().triple
    ran(activated, [1.0])


def check_members_and_dtypes():
    modes = ct.PaddingMode
    assert len({modes.ZERO, modes.NEG_ZERO, modes.UNDETERMINED}) == 3
    assert modes.NAN == ct.PaddingMode.NAN and ZERO is ct.PaddingMode.ZERO and ZERO != 0
    assert ct.PaddingMode("neg_inf") is ct.PaddingMode["NEG_INF"] and isinstance(ZERO, ct.PaddingMode)
    assert (ZERO.name, ct.RoundingMode.RN.value, str(ZERO)) == ("ZERO", "nearest_even", "PaddingMode.ZERO")
    assert ct.MemoryScope.CLUSTER is not ct.MemoryScope.DEVICE and ct.MemoryOrder.WEAK != "weak"
    assert (ct.float16.name, ct.bool_.bitwidth, str(ct.bfloat16)) == ("float16", 8, "bfloat16")
    assert isinstance(ct.int8, ct.DType) and ct.float32 != torch.float32 and ct.float32 != "float32"
    assert copy.deepcopy(ct.int8) is ct.int8 and pickle.loads(pickle.dumps(ZERO)) is ZERO
    assert [ct.cdiv(a, b) for a, b in ((7, 2), (7, -2), (-7, -2), (6, -2))] == [4, -3, 4, -3]
    real = importlib.import_module("cuda" + ".tile")
    assert real.PaddingMode.ZERO is ZERO and real.float16 == ct.float16 and real.float16 is not ct.float32
    assert {ZERO: 1}[real.PaddingMode.ZERO] == 1


@ct.kernel
def by_mode(x, out, PAD: ct.Constant):
    t = ct.load(x, (0,), (8,), padding_mode=PAD)
    t = ct.where(ct.isnan(t), 5.0, t)
    ct.store(out, (0,), t + (10 if PAD == ct.PaddingMode.NAN else 0) + (20 if PAD != ct.PaddingMode.ZERO else 0))


def check_a_member_as_an_argument():
    assert ran(by_mode, [1.0], ct.PaddingMode.NAN)[:2] == [31, 35]
    assert ran(by_mode, [1.0], ct.PaddingMode.NEG_ZERO)[:2] == [21, 20]
    assert ran(by_mode, [1.0], ct.PaddingMode.ZERO)[:2] == [1, 0]

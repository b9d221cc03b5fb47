"""Uses of forms.py. Each is made of the source and of a translation, and how that went is printed as JSON.

It is run in a folder with the translations, each named after its entry. With no GPU, Triton's interpreter runs them.
"""

import contextlib
import functools
import importlib
import json
import os
import sys
import warnings
from unittest import mock

import knobs
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

USES = {}


def use(entry, error=""):
    """With an `error`, the translation has to warn that it falls back for that cause, or raise it."""

    def register(function):
        USES[function.__name__] = entry, function, error
        return function

    return register


def change(entry, name, make, error=""):
    """A use of a module after a change, which may give a context to make the call in."""

    def function(forms):
        model = getattr(forms, entry)()
        context = make(forms, model)
        with context if hasattr(context, "__enter__") else contextlib.nullcontext():
            return model(matrix())

    USES[name] = entry, function, error


def matrix():
    return torch.randn(4, 8)


@contextlib.contextmanager
def put(owner, name, value):
    old = getattr(owner, name, None)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, old)


class Linear(nn.Linear):
    def forward(self, x):
        return super().forward(x) + 1


class Block(nn.Module):
    scale = 2.0

    def forward(self, x):
        return x + self.scale


class Shifting(torch.Tensor):
    pass


class Doubling(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        return result * 2 if func is F.linear else result


class Negating(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        if func is torch.ops.aten.addmm.default:
            result.neg_()
        return result


class Counting(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.count += 1
        return func(*args, **(kwargs or {}))


def quantised():
    return torch.ao.nn.qat.Linear(8, 8, qconfig=torch.ao.quantization.default_qat_qconfig)


@contextlib.contextmanager
def autocast():
    torch.set_autocast_enabled("cuda", True)
    try:
        yield
    finally:
        torch.set_autocast_enabled("cuda", False)


@contextlib.contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def plus_one(layer, given, result):
    return result + 1


layers = functools.partial(change, "Layers")
layers("layers_as_made", lambda forms, m: None)
layers("unused_layer_replaced", lambda forms, m: put(m, "unused", nn.ReLU()))
layers("unused_layer_hooked", lambda forms, m: m.unused.register_forward_hook(plus_one))
layers("own_hook", lambda forms, m: m.register_forward_hook(plus_one))
layers("observing_mode", lambda forms, m: Counting())
layers("inference_mode", lambda forms, m: torch.inference_mode())
layers("adapter", lambda forms, m: setattr(m, "up", Linear(8, 8)), "self.up is of class Linear")
layers("quantised", lambda forms, m: setattr(m, "up", quantised()), "torch.ao.nn.qat")
layers("same_name", lambda forms, m: m.stack.__setitem__(1, Block()), "self.stack[1].forward is not")
layers("appended", lambda forms, m: m.stack.append(nn.ReLU()), "len(self.stack) is 3")
layers("unshared", lambda forms, m: setattr(m, "second", forms.Block()), "self.second is self.first")
layers("slope", lambda forms, m: put(m.stack[0], "negative_slope", 0.5))
layers("bias_removed", lambda forms, m: setattr(m.up, "bias", None), "self.up.bias has to be")
layers("forward_hook", lambda forms, m: m.up.register_forward_hook(plus_one), "self.up has hooks")
layers("second_hook", lambda forms, m: m.hooked.register_forward_hook(plus_one), "hooks(self.hooked)")
layers("global_hook", lambda forms, m: nn.modules.module.register_module_forward_hook(plus_one), "global_hooks")
layers("pruned", lambda forms, m: prune.l1_unstructured(m.up, "weight", 0.5), "self.up has hooks")
layers("weight_norm", lambda forms, m: parametrizations.weight_norm(m.up), "ParametrizedLinear")
layers("instance_forward", lambda forms, m: put(m.up, "forward", torch.sin), "has been replaced")
layers("class_forward", lambda forms, m: put(nn.Linear, "forward", lambda self, x: x), "has been replaced")
layers("own_method", lambda forms, m: put(forms.Layers, "finish", lambda self, x: x), "self.finish")
layers("torch_function", lambda forms, m: put(F, "linear", lambda x, *_: x), "functional.linear")
layers("tensor_method", lambda forms, m: put(torch.Tensor, "abs", lambda x: x), "torch.Tensor.abs")
layers("function_mode", lambda forms, m: Doubling(), "Doubling may change")
layers("dispatch_mode", lambda forms, m: Negating(), "Negating may change")
layers("autocast_of_a_product", lambda forms, m: autocast(), "autocast would change")

settings = functools.partial(change, "Settings")
settings("settings_as_made", lambda forms, m: None)
settings("unread_field", lambda forms, m: put(m.config, "unread", 5))
settings("unread_namespace_field", lambda forms, m: put(m.options[0], "unread", 5))
settings("unread_key", lambda forms, m: mock.patch.dict(forms.TABLE, unread="b", more=1))
settings("unread_constant", lambda forms, m: put(knobs, "UNREAD", 5))
settings("needless_autocast", lambda forms, m: autocast())
settings("slot", lambda forms, m: put(m.config, "cap", 1.0))
settings("behind_property", lambda forms, m: put(forms, "GAIN", 0.1), "GAIN is 0.1")
settings("hidden_builtin", lambda forms, m: put(forms, "vars", (5.0, 3.0)), "vars is")
settings("property", lambda forms, m: put(forms.Config, "floor", property(lambda _: 0)), "floor.fget")
settings("partial", lambda forms, m: put(m, "act", forms.Settings(slope=0.5).act), "self.act.keywords")
settings("closure", lambda forms, m: put(m, "shrink", forms.Settings(width=8.0).shrink), "'width') is 8.0")
settings("other_lambda", lambda forms, m: put(m, "shrink", forms.Settings(squares=True).shrink), "self.shrink")
settings("default_argument", lambda forms, m: put(forms.scaled, "__defaults__", (2.0,)), "scaled.__defaults__")
settings("other_module", lambda forms, m: put(knobs, "TEMPERATURE", 9.0), "TEMPERATURE is 9.0")
settings("other_modules_global", lambda forms, m: put(knobs, "OFFSET", 9.0), "['OFFSET'] is 9.0")
settings("other_modules_function", lambda forms, m: put(knobs, "shifted", torch.cos), ".shifted is not")
settings("late_import", lambda forms, m: put(knobs, "IMPORTED_LATE", 9.0), "IMPORTED_LATE is 9.0")
settings("enum", lambda forms, m: put(m, "mode", forms.Mode.DOUBLE), "self.mode")
settings("named_tuple", lambda forms, m: put(m, "pair", forms.Pair(1.0, 5.0)), "self.pair")
settings("key", lambda forms, m: mock.patch.dict(forms.TABLE, bias=1.0), "TABLE['bias'] is 1.0")
settings("cached_object", lambda forms, m: put(forms.shared_config(), "shift", 1.0), "shared_config().shift")
settings("in_a_list", lambda forms, m: put(m.options[0], "gain", 5.0), "self.options[0].gain")
settings("class_attribute", lambda forms, m: put(forms.Settings, "POWER", 3.0), "type(self).POWER")
settings("new_attribute", lambda forms, m: put(m, "extra", 3.0), "hasattr(self, 'extra')")
settings("private", lambda forms, m: put(m, "_private", 3.0))
settings("numpy_scalar", lambda forms, m: put(m, "eps", np.float32(2)), "self.eps")
settings("numpy_array", lambda forms, m: m.weights.fill(7), "self.weights")
settings("tensor_for_number", lambda forms, m: put(m, "_private", torch.tensor(2.0)), "self._private")
settings("negative_zero", lambda forms, m: put(m, "zero", -0.0))
settings("environment", lambda forms, m: mock.patch.dict(os.environ, FORMS_SHIFT="4"), "FORMS_SHIFT")
settings("default_dtype", lambda forms, m: default_dtype(torch.float64), "get_default_dtype")


@use("Settings")
def unread_argument(forms):
    return forms.Settings()(matrix(), unread="anything")


@use("Layers", "plain, dense tensor")
def tensor_subclass(forms):
    return forms.Layers()(matrix().as_subclass(Shifting))


@use("Trained")
def gradient_with_a_result_unused(forms):
    model, x = forms.Trained(), matrix().relu().requires_grad_()  # a square root's slope is infinite at 0
    y, column, _ = model(x)
    (y.sum() + column.square().sum()).backward()
    return x.grad, model.extra_head.grad


@use("Trained", "create_graph")
def gradient_penalty(forms):
    x = matrix().requires_grad_()
    (slope,) = torch.autograd.grad(forms.Trained()(x)[0].sum(), x, create_graph=True)
    return torch.autograd.grad(x.sum() + slope.square().sum(), x)


@use("Trained", "self.gain.requires_grad")
def gradient_of_a_buffer(forms):
    model = forms.Trained()
    model.gain.requires_grad_()
    model(matrix())[0].sum().backward()
    return model.gain.grad


@use("Trained", "self.act has hooks")
def backward_hook(forms):
    model, x = forms.Trained(), matrix().requires_grad_()
    model.act.register_full_backward_hook(lambda layer, gradients, _: (gradients[0] * 2,))
    return torch.autograd.grad(model(x)[0].sum(), x)


@use("cached")
def stores(forms):
    cache, log = {"k": torch.randn(2, 5, 8), "old": None, "gone": 1}, []
    steps = [forms.cached(torch.randn(2, 1, 8), cache, log) for _ in range(3)]
    assert all(returned is cache for _, returned in steps)
    return [total for total, _ in steps], cache, log


@use("updated")
def in_place(forms):
    y, residual, average = matrix().requires_grad_(), matrix(), torch.zeros(8)
    result = forms.updated(y, residual, average)
    return result, residual, average, residual.requires_grad, average.requires_grad


@use("updated", "changed this tensor in place")
def gradient_in_place(forms):
    y, residual = matrix().requires_grad_(), matrix().requires_grad_() * 1
    forms.updated(y, residual, torch.zeros(8))
    return torch.autograd.grad(residual.sum(), y)


@use("updated", "overlaps another input")
def same_tensor_twice(forms):
    x = matrix()
    return forms.updated(x, x, torch.zeros(8))


@use("updated")
def halves_of_one_tensor(forms):
    x = torch.randn(4, 16)
    return forms.updated(*x.chunk(2, 1), torch.zeros(8)), x


@use("viewed")
def views(forms):
    found = []
    for y in (matrix(), torch.randn(8, 4).t()):
        results = forms.viewed(matrix(), y)
        assert results[2] is y
        results[0].add_(1)
        y.add_(1)
        found += results
    return found


@use("flattened")
def write_through_reshape(forms):
    x = matrix()
    return forms.flattened(x), x


@use("flattened", "has to be contiguous")
def write_into_a_copy(forms):
    return forms.flattened(torch.randn(8, 4).t())


@use("moded")
def modes_as_made(forms):
    return forms.moded(matrix(), matrix())


@use("moded", "is_grad_enabled")
def grad_mode(forms):
    with torch.no_grad():
        return forms.moded(matrix(), matrix())


@use("moded", "y.requires_grad")
def requires_grad(forms):
    return forms.moded(matrix(), matrix().requires_grad_())


@use("moded", "count_distinct(x, y) is 1")
def identity(forms):
    x = matrix()
    return forms.moded(x, x)


@use("sized", "columns >= 2")
def size_turned_into_a_number(forms):
    return forms.sized(torch.randn(4, 1))


@use("sized", "rows != 1")
def one_row_in_training(forms):
    with contextlib.suppress(ValueError):
        return forms.sized(torch.randn(1, 8))


@use("normed")
def sizes_of_one(forms):
    shapes = (4, 1, 8), (1, 5, 8), (1, 1, 8), (3, 2, 1)
    return [forms.normed(torch.randn(shape).half(), torch.randn(shape[-1]).half()) for shape in shapes]


@use("normed")
def questions_that_change_nothing(forms):
    with torch.no_grad():
        return forms.normed(torch.randn(4, 8, 5).half().mT, torch.randn(8).half())


@use("normed", "x has to be torch.float16")
def autocast_does_not_narrow(forms):
    with autocast():
        return forms.normed(torch.full((2, 2, 8), 1e5), torch.ones(8).half())


def outcome(entry, function):
    torch.manual_seed(0)
    expected = function(importlib.import_module("forms"))
    torch.manual_seed(0)
    output = importlib.import_module(f"{entry}_triton")
    output.HAVE_WARNED.clear()
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            found = function(output)
    except Exception as error:
        return f"raised {error}"
    try:
        torch.testing.assert_close(found, expected, rtol=2e-3, atol=2e-3)
    except AssertionError as error:
        return f"differed: {error}"
    causes = [str(each.message) for each in caught if each.category is output.FallbackWarning]
    return f"agreed, and warned {causes[0]}" if causes else "agreed"


if __name__ == "__main__":
    if torch.cuda.is_available():
        torch.set_default_device("cuda")
    else:
        os.environ["TRITON_INTERPRET"] = "1"
        torch.cuda.current_stream = lambda device=None: None
        torch.Tensor.is_cuda = property(lambda tensor: True)
    sys.path.append(os.getcwd())
    print(json.dumps({name: (outcome(entry, function), error) for name, (entry, function, error) in USES.items()}))

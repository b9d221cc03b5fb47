"""What the tables, front ends and templates take for granted about the installed toolkits."""

import enum
import functools
import importlib
import importlib.metadata
import inspect
import pkgutil
import re
import tomllib
from pathlib import Path

import cuda.tile as ct
import pytest
import tilelang
import tilelang.language as T
import torch
import triton
import triton.language as tl
from packaging.requirements import Requirement
from packaging.version import Version
from tilelang.profiler import Profiler, do_bench
from tilelang.utils.tensor import torch_assert_close
from triton.language.semantic import TritonSemantic

from translate.compiler.frontends.cutile import api as cutile_api
from translate.compiler.frontends.tilelang import allocation, arithmetic, iterables
from translate.compiler.frontends.tilelang import api as tilelang_api
from translate.compiler.frontends.torch import lowering  # noqa: F401 (it fills the tables)
from translate.compiler.frontends.torch.lowering.table import INVERSES, LOWERINGS
from translate.compiler.ir import nodes as ir
from translate.core.resources import rules
from translate.gate.toolkits.tilelang import compiler as tilelang_compiler
from translate.support.from_cutile.host import exhaustive_search
from translate.support.from_tilelang import profiler, programs
from translate.workers.fake_cuda import Event

ROOT = Path(__file__).parents[2]
TILELANG_API = allocation.API | arithmetic.API | iterables.API | tilelang_api.API


def defaults(function):
    parameters = inspect.signature(function).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def positional(function):
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]


def plain(value):
    return value.value if isinstance(value, ir.Const | enum.Enum) else value


def exists(dotted, imports):
    first, *rest = dotted.split(".")
    module, *path = (*imports[first].split("."), *rest)
    owner = importlib.import_module(module)
    try:
        for name in path:
            owner = (
                getattr(owner, name) if hasattr(owner, name) else importlib.import_module(f"{owner.__name__}.{name}")
            )
    except (ImportError, AttributeError):
        return False
    return True


@pytest.mark.parametrize("package", rules("toolkits")["packages"])
def test_the_installed_version_is_a_tested_one_and_may_be_installed(package):
    first, beyond = rules("toolkits")["packages"][package]["tested"]
    assert Version(first) <= Version(importlib.metadata.version(package)) < Version(beyond)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    required = map(Requirement, project["dependencies"] + project["optional-dependencies"]["tilelang"])
    assert first in next(each.specifier for each in required if each.name == package)


@pytest.mark.parametrize("target", ["triton", "cutile", "tilelang"])
def test_every_name_that_output_can_use_exists(target):
    imports = rules(f"to_{target}")["imports"] | {"libdevice": "triton.language.extra.libdevice"}
    files = [ROOT / f"rules/to_{target}.toml", *(ROOT / "translate/support" / target).glob("*.py")]
    files += (ROOT / "translate/support/shared").glob("*.py")
    if target == "triton":
        files.append(ROOT / "rules/ops.toml")
    text = re.sub(r"(?m)^(from|import) .*", "", "\n".join(file.read_text() for file in files))
    names = set(re.findall(r"(?<![\w./])(?:tl|libdevice|triton|ct|T|tilelang|torch)(?:\.\w+)+", text))
    names -= set(re.findall(r"(\S+) =", text))  # the tables' own dotted keys
    names = {name.partition(".active")[0] for name in names}  # only a GPU has an active driver
    assert [name for name in sorted(names) if name.split(".")[0] in imports and not exists(name, imports)] == []


# cuTile


@pytest.mark.parametrize("name", sorted(cutile_api.TOOLKIT))
def test_cutile_defaults(name):
    ours = defaults(cutile_api.TOOLKIT[name])
    for keyword, theirs in defaults(getattr(ct, name)).items():
        is_unset = theirs is ct.PaddingMode.UNDETERMINED or theirs is ct.MemoryScope.NONE
        assert plain(ours[keyword]) == (None if is_unset else plain(theirs)), keyword


def test_cutile_dtypes_have_torchs_names_and_widths():
    for name, ours in rules("cutile")["dtypes"].items():
        assert str(getattr(ct, name)) == name  # the launcher finds them by that
        if ours not in ("tfloat32", "float4_e2m1fn"):  # torch has only pairs of the second
            assert getattr(ct, name).bitwidth == 8 * getattr(torch, ours).itemsize


def test_cutile_kernels_keep_their_function_and_hints():
    def body(x):
        pass

    kernel = ct.kernel(body).replace_hints(occupancy=2, num_worker_warps=8)
    assert kernel._pyfunc is body
    assert (kernel._compiler_options.occupancy, kernel._compiler_options.num_worker_warps) == (2, 8)
    assert "Constant" in str(ct.Constant[int])


def test_cutile_search_takes_the_same_arguments():
    theirs = positional(ct.tune.exhaustive_search)
    assert positional(exhaustive_search) == theirs


# TileLang


def test_every_tilelang_name_that_is_read_exists():
    table = rules("tilelang")
    on_host = [name[2:] for name in table["host"] if name.startswith("T.")]
    dtypes = table["dtypes"].keys() - {"uint4"}  # which TileLang has only as a string
    assert [name for name in (*TILELANG_API, *dtypes, *on_host) if not hasattr(T, name)] == []
    dialects = (T, importlib.import_module("tilelang.ascend.language"))
    for hint in table["hints"]:
        assert pkgutil.resolve_name(hint) if "." in hint else any(hasattr(each, hint) for each in dialects), hint


@pytest.mark.parametrize("name", sorted(tilelang_api.API | iterables.API))
def test_tilelang_defaults_and_order(name):
    ours, theirs = TILELANG_API[name], getattr(T, name)
    for keyword, value in defaults(ours).items():
        if isinstance(value, ir.Const) and keyword in defaults(theirs):
            assert value.value == defaults(theirs)[keyword], keyword
    shared = [each for each in positional(ours)[1:] if each in positional(theirs)]
    assert shared == positional(theirs)[: len(shared)]


@pytest.mark.parametrize(
    ("name", "keyword", "value"),
    [
        ("Persistent", "group_size", 8),
        ("alloc_reducer", "op", "sum"),
        ("round", "rounding_mode", "ties-to-even"),
        ("atomic_add", "return_prev", False),
        ("reduce_max", "nan_propagate", False),
        ("reduce_min", "nan_propagate", False),
        ("empty", "dtype", "float32"),
    ],
)
def test_tilelang_defaults_that_are_written_out(name, keyword, value):
    assert defaults(getattr(T, name))[keyword] == value


def test_the_launchers_pass_options_exist():
    text = (ROOT / "translate/support/tilelang/building.py").read_text()
    used = set(
        re.findall(r'"((?:tl|tirx|arith)\.\w+)": ', text)
    )  # the keys of dicts, and not the names of passes or ops
    assert used
    assert used <= set(tilelang.tvm.transform.PassContext.list_configs())


def test_what_tilelang_makes_of_scalar_ops():
    @T.prim_func
    def main(x: T.Tensor((8,), "float32"), n: T.Tensor((8,), "int32")):
        with T.Kernel(1, threads=32):
            x[0] = T.round(x[1])
            x[2] = T.max(x[3], x[4])
            x[5] = T.exp(x[6])
            n[0] = T.truncdiv(n[1], n[2])
            n[3] = T.cast(T.isnan(x[7]), "int32")
            T.atomic_add(n[4], 1)

    source = tilelang_compiler.lower(main, "sm_90").source
    for expected in "nearbyintf(x[1])", "max(x[3], x[4])", "= expf(x[6])", "n[1] / n[2]", "x[7] != x[7]":
        assert expected in source
    assert "AtomicAdd((&(n[4])), 1);" in source  # with no order, which is relaxed


@pytest.fixture(scope="module")
def host():
    """What stands in for TileLang's host API in an emitted file."""
    return vars(profiler) | vars(programs)


def test_host_functions_take_tilelangs_arguments_in_its_order(host):
    for ours, theirs in (
        (host["do_bench"], do_bench),
        (host["assert_mostly_close"], torch_assert_close),
        (host["compile_program"], tilelang.compile),
        (host["Profiler"].do_bench, Profiler.do_bench),
        (host["Profiler"].assert_allclose, Profiler.assert_allclose),
    ):
        assert positional(ours) == positional(theirs)[: len(positional(ours))]
        assert defaults(ours).items() <= defaults(theirs).items()


def test_one_quantile_is_a_number(host, monkeypatch):
    monkeypatch.setattr(torch.cuda, "Event", lambda **options: Event())
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(torch, "zeros", lambda *args, **options: None)
    time = functools.partial(host["do_bench"], lambda: None, rep=1)
    assert (time(quantiles=[0.5]), time(quantiles=[0.2, 0.8])) == (1.0, [1.0, 1.0])


def test_nan_can_be_asked_to_differ(host):
    nan = torch.tensor([torch.nan])
    for check in host["assert_mostly_close"], torch_assert_close:
        check(nan, nan)
        with pytest.raises(AssertionError):
            check(nan, nan, equal_nan=False)


# Triton


def test_triton_defaults_that_output_leaves_out():
    assert defaults(tl.maximum)["propagate_nan"] == defaults(tl.minimum)["propagate_nan"] == tl.PropagateNan.NONE
    assert defaults(tl.argmax.fn)["tie_break_left"] and defaults(tl.argmin.fn)["tie_break_left"]
    semantic = TritonSemantic(None)
    assert semantic._str_to_sem(None) == semantic._str_to_sem("acq_rel")
    assert semantic._str_to_scope(None) == semantic._str_to_scope("gpu")
    assert len({semantic._str_to_scope(scope) for scope in rules("to_triton")["scopes"].values()}) == 3


def test_triton_takes_what_helpers_pass_by_position():
    assert positional(tl.dot)[2:4] == ["acc", "input_precision"]
    assert positional(tl.atomic_cas)[3:5] == ["sem", "scope"]


def test_triton_types_of_arguments():
    values = 1, 2**31, 1.0, True, torch.zeros(1, dtype=torch.bfloat16)
    assert [triton.runtime.jit.mangle_type(value) for value in values] == ["i32", "i64", "fp32", "u1", "*bf16"]


# torch


def test_every_op_with_a_lowering_is_one_of_torchs():
    def is_known(name):
        return hasattr(torch.ops.aten, name) or hasattr(torch.ops.prims, name)

    made_by_the_tracer = ["assertion", "at_most", "batch_statistics", "constant", "draw", "keep", "library"]
    assert sorted(name for name in (*LOWERINGS, *INVERSES) if not is_known(name)) == made_by_the_tracer


# What the gate replaces. Setting a name that has gone would raise nothing, and replace nothing.


@pytest.mark.parametrize(
    "name",
    [
        "triton.compiler.code_generator.CodeGenerator.visit",
        "triton.language.target_info.current_target",
        "triton.runtime.autotuner.Autotuner._bench",
        "triton.runtime.autotuner.Autotuner.prune_configs",
        "triton.testing.do_bench_cudagraph",
        "tilelang.autotuner.tuner.AutoTuner._ensure_jit_functions",
        "tilelang.carver.arch.driver.cuda_driver.get_cuda_device_properties",
        "tilelang.cuda.backend.tilelang_callback_cuda_compile",
        "tilelang.language.eager.builder._patch_prim_func_attrs",
        "tilelang.language.eager.builder.mutate",
        "torch.cuda._lazy_init",
    ],
)
def test_a_name_that_the_gate_patches_or_calls_exists(name):
    assert pkgutil.resolve_name(name)


def test_rays_switch_for_loopback():
    constants = pytest.importorskip("ray._private.ray_constants")
    assert constants.ENABLE_RAY_CLUSTERS_ENV_VAR in (ROOT / "translate/batch/cluster.py").read_text()


def test_every_card_has_a_known_architecture():
    assert {card["arch"] for card in rules("cards").values()} <= rules("architectures").keys()

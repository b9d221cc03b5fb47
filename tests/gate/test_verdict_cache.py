"""A kernel that passed is not checked again, unless something that it depends on has changed."""

import ast
from dataclasses import replace

import pytest

from translate import translate_file
from translate.commands import pipeline
from translate.gate.pool import WorkerPool
from translate.source import output
from translate.source.slices import slice_for

KERNELS = """
import cuda.tile as ct

from sizes import TILE

SHIFT = 1


def doubled(v):
    return v * 2


@ct.kernel
def first(x, out):
    ct.store(out, (ct.bid(0),), doubled(ct.load(x, (ct.bid(0),), (TILE,))).astype(out.dtype))


@ct.kernel
def second(x, out):
    ct.store(out, (ct.bid(0),), (ct.load(x, (ct.bid(0),), (TILE,)) + 3).astype(out.dtype))


KERNELS = [first, second]
"""


def cached(path, **options):
    result = translate_file(path, overwrite=True, **{"min_speed": 0} | options)
    assert result["exit_code"] == 0, result["diagnostics"]
    return [kernel["name"] for kernel in result["kernels"] if kernel["cached"]]


def test_only_what_may_have_changed_is_checked_again(write, monkeypatch):
    write("TILE = 8", "sizes.py")
    path = write(KERNELS)
    assert cached(path) == []
    assert cached(write("# A comment moves every line.\n" + KERNELS.replace("+ 3", "+ 4"))) == ["first"]
    assert cached(write(KERNELS)) == ["first", "second"]

    convert = pipeline.convert

    def with_a_fault(*args, **kwargs):
        draft = convert(*args, **kwargs)
        return replace(draft, text=draft.text.replace("v * 2", "v * 3"))

    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "convert", with_a_fault)
        kernels = translate_file(path, overwrite=True, min_speed=0)["kernels"]
    assert [(each["passed"], each["cached"]) for each in kernels] == [(False, False), (True, True)]

    for entry in (output.cache_folder() / "verdicts").iterdir():
        entry.write_text(entry.read_text()[:20])
    assert cached(path) == []
    assert cached(path, tolerance=0.01) == []
    write("TILE = 8\nOTHER = 1", "sizes.py")
    assert cached(path) == []


ONE_KERNEL = """
import cuda.tile as ct

from sizes import TILE


@ct.kernel
def copy(x, out):
    ct.store(out, (ct.bid(0),), ct.load(x, (ct.bid(0),), (TILE,)).astype(out.dtype))
"""


class Loaded(Exception):
    pass


def is_loaded(path, **options):
    """Whether a check of it would start a worker."""

    def start(*args, **kwargs):
        raise Loaded

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(WorkerPool, "start", start)
        try:
            result = translate_file(path, overwrite=True, **{"min_speed": 0} | options)
        except Loaded:
            return True
    return not (result["exit_code"] == 0 and result["kernels"][0]["cached"])


def test_an_unchanged_file_is_not_loaded(write, monkeypatch):
    write("TILE = 8", "sizes.py")
    path = write(ONE_KERNEL)
    assert cached(path) == []
    assert not is_loaded(write("# A comment.\n" + ONE_KERNEL + "\n\ndef host(): pass\n"))
    assert is_loaded(path, tolerance=0.01)
    assert is_loaded(write(ONE_KERNEL.replace("bid(0)", "bid(1)")))
    write(ONE_KERNEL)

    with monkeypatch.context() as patch:
        patch.setenv("ANY_VARIABLE", "1")
        assert is_loaded(path)
    write("TILE = 16", "sizes.py")
    assert is_loaded(path)
    write("TILE = 8", "sizes.py")
    assert not is_loaded(path)
    write("TILE = 16", "sizes/__init__.py")  # it hides sizes.py
    assert is_loaded(path)


def test_a_file_whose_modules_do_more_than_define_is_loaded_again(write):
    size = write("8", "size.txt")
    write(f"TILE = int(open({str(size)!r}).read())", "sizes.py")
    path = write(ONE_KERNEL)
    assert cached(path) == []
    assert cached(path) == ["copy"]
    size.write_text("16")
    assert cached(path) == []


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("v * 2", "v * 3", {"first"}),
        ("+ 3", "+ 4", {"second"}),
        ("SHIFT = 1", "SHIFT = 2", {"first", "second"}),
        ("SHIFT = 1", "SHIFT = 1  # why", set()),
        ("SHIFT = 1", "SHIFT = 1\ndef unused(): pass", set()),
        ("SHIFT = 1", "SHIFT = 1\ndef doubled(v): pass", {"first"}),
    ],
)
def test_a_slice_has_what_its_kernel_may_use(old, new, changed):
    def slices(text):
        return {name: slice_for(ast.parse(text), name, {"first", "second"} - {name}) for name in ("first", "second")}

    before, after = slices(KERNELS), slices(KERNELS.replace(old, new))
    assert {name for name in before if before[name] != after[name]} == changed

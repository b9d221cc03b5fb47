"""The gate finds inputs for a Triton kernel, passes its translation, and refuses that of a kernel nearly like it."""

import contextlib
import sys

import pytest
from harness import Pair

from translate import translate_file
from translate.checking import case_format, judging
from translate.compiler.convert import convert
from translate.core.diagnostics import Refusal
from translate.core.options import Options
from translate.gate import validation

HEAD = """
import torch
import triton
import triton.language as tl

"""
ROWS = """
@triton.jit
def kernel(x, y, bias, width, x_rows, x_columns, y_rows, BLOCK: tl.constexpr, SQUARES: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + row * x_rows + columns * x_columns, mask=columns < width).to(tl.float32)
    values -= tl.sum(values) * (0.25 if SQUARES else 0.5)
    if bias is not None:
        values += tl.load(bias + columns, mask=columns < width, other=0)
    if y.dtype.element_ty == tl.int8:
        values = tl.clamp(values * 8, -100, 100)
    tl.store(y + row * y_rows + columns, values, mask=columns < width)
"""
SEQUENCES = """
@triton.jit
def kernel(x, y, starts, chunks, T, H: tl.constexpr, BT: tl.constexpr, IS_RAGGED: tl.constexpr):
    chunk, pair = tl.program_id(0), tl.program_id(1)
    if IS_RAGGED:
        sequence = tl.load(chunks + chunk * 2)
        if sequence < 0:
            return
        chunk = tl.load(chunks + chunk * 2 + 1).to(tl.int32)
        first = tl.load(starts + sequence).to(tl.int64)
        T = (tl.load(starts + sequence + 1) - first).to(tl.int32)
    else:
        first = (pair // H).to(tl.int64) * T
    times = chunk * BT + tl.arange(0, BT)
    offsets = (first + times) * H + pair % H
    tl.store(y + offsets, tl.cumsum(tl.load(x + offsets, mask=times < T, other=0).to(tl.float32)), mask=times < T)
"""
PAGES = """
@triton.jit
def kernel(rows, slots, cache, page_size, page_stride, slot_stride, PADDING: tl.constexpr, WIDTH: tl.constexpr):
    slot = tl.load(slots + tl.program_id(0))
    if slot != PADDING:
        columns = tl.arange(0, WIDTH)
        place = cache + slot // page_size * page_stride + slot % page_size * slot_stride
        tl.store(place + columns, tl.load(rows + tl.program_id(0) * WIDTH + columns))
    else:
        tl.store(rows + tl.program_id(0) * WIDTH, 7)
"""
TILES = """
@triton.jit
def kernel(x, y, scales, weights, starts, chunks, W: tl.constexpr, BT: tl.constexpr):
    sequence = tl.load(chunks + tl.program_id(0) * 2).to(tl.int64)
    chunk = tl.load(chunks + tl.program_id(0) * 2 + 1).to(tl.int64)
    first = tl.load(starts + sequence).to(tl.int64)
    length = tl.load(starts + sequence + 1) - first
    head = tl.program_id(1).to(tl.int64)
    times = chunk * BT + tl.arange(0, BT)
    scale = tl.load(scales + sequence * 6) * tl.load(weights + head * 6)
    values = tl.load(x + first * 6 + times * 6, mask=times < length)
    tl.store(y + (first * 6 + times * 6) + head * 5000, values * scale, mask=times < length)
"""
HALVES = """
@triton.jit
def kernel(x, y):
    offsets = tl.program_id(0) * 128 + tl.arange(0, 128)
    values = tl.load(x + offsets).to(tl.float32)
    tl.store(y + offsets, tl.where(values < 0, 0.01 * values, values).to(tl.float16))
"""
STEPS = """
@triton.jit
def kernel(x, y, STEP: tl.constexpr):
    total = 1.0
    for at in range(0, 2 * STEP, STEP):
        total += tl.load(x + at + 8)
    tl.store(y, total)
"""
CHOSEN = """
@triton.jit
def kernel(x, y, z):
    offsets = tl.arange(0, 64)
    is_chosen = tl.load(x + offsets) > -9
    tl.store(z + offsets, tl.where(is_chosen, tl.load(y + offsets, mask=is_chosen), 1.0))
"""
PADDED = """
@triton.jit
def kernel(x, y, z, shift, WIDTH: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, triton.next_power_of_2(WIDTH))
    values = tl.load(x + row * WIDTH + columns, mask=columns < WIDTH, other=0).to(tl.float32)
    total = tl.max(values) + shift * 0.5
    tl.store(y + row * WIDTH + columns, values * 2, mask=columns < WIDTH)
    tl.store(z + row, total)
"""
GATHERS = """
@triton.jit
def kernel(x, y, z, marks, x_rows):
    row, columns = tl.program_id(0), tl.arange(0, 32) * tl.arange(0, 32) % 31
    mark = tl.load(marks + row)
    tl.store(y + row * 4096 + tl.arange(0, 32), tl.load(x + row * x_rows + columns) + tl.load(z + 8 + mark // 4))
"""
GUARDED = """
@triton.jit
def kernel(x, y):
    offsets = tl.program_id(0) * 32 + tl.arange(0, 32)
    values = tl.load(x + offsets).to(tl.float32)
    total = tl.sum(tl.abs(values))
    values = tl.where((values > 5.5) & (values < 9), tl.exp(values * 0.25), values)
    tl.store(y + offsets, tl.where(total > 0, values / total, 1.0))
"""
LOCK = """
@triton.jit
def kernel(x, total, lock, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    part = tl.load(x + tl.program_id(0) * BLOCK + columns)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total + columns, tl.load(total + columns) + part)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)
"""
DESCRIPTORS = """
@triton.jit
def kernel(a, b, c, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, HALVES: tl.constexpr):
    row, column = tl.program_id(0) * BM, tl.program_id(1) * BN
    total = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        total = tl.dot(a.load([row, k]), b.load([column, k]).T, total)
    if HALVES:
        c.store([row, column // 2], tl.sum(total.reshape(BM, BN // 2, 2), 2))
    else:
        c.store([row, column], total)
"""
IN_PLACE = """
@triton.jit
def kernel(x, y, z, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + offsets, mask=offsets < n)
    tl.store(y + offsets, values * 2, mask=offsets < n)
    tl.store(z + offsets, values + 1, mask=offsets < n)
"""
HOST = """
def run(x):
    y, z = torch.empty_like(x), torch.empty_like(x)
    kernel[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, y, z, x.numel(), BLOCK=64, num_warps=2)
    return y, z
"""
NARROWED = "\n        offsets = offsets.to(tl.int32).to(tl.int64)"
FAULTS = {
    "a store with no mask": (ROWS, "values, mask=columns < width)", "values)"),
    "one stride for another": (ROWS, "row * y_rows", "row * x_rows"),
    "a stride that is taken to be 1": (ROWS, "columns * x_columns", "columns + 0 * x_columns"),
    "masked lanes that are not zero": (ROWS, "width).to(", "width, other=1).to("),
    "offsets in 32 bits": (ROWS, "tl.program_id(0).to(tl.int64)", "tl.program_id(0)"),
    "one side of a choice": (ROWS, "0.25 if", "0.26 if"),
    "an optional array": (ROWS, "values += tl.load", "values -= tl.load"),
    "a branch for one dtype": (ROWS, "values * 8", "values * 9"),
    "the ends of sequences": (SEQUENCES, "- first).to", "- first - 1).to"),
    "a far sequence in 32 bits": (SEQUENCES, "* H + pair % H", "* H + pair % H\n    if IS_RAGGED:" + NARROWED),
    "a far batch in 32 bits": (SEQUENCES, "* H + pair % H", "* H + pair % H\n    if not IS_RAGGED:" + NARROWED),
    "a far tile of a sequence in 32 bits": (TILES, "+ 1).to(tl.int64)", "+ 1)"),
    "a far index from a table in 32 bits": (TILES, "* 2).to(tl.int64)", "* 2)"),
    "a far head in 32 bits": (TILES, "(1).to(tl.int64)", "(1)"),
    "a constant that is slightly off": (HALVES, "0.01", "0.010002"),
    "an index that keeps its high bits": (SEQUENCES, "* 2 + 1).to(tl.int32)", "* 2 + 1)"),
    "a read past the last that is needed": (CHOSEN, ", mask=is_chosen", ""),
    "a padded size with no mask": (PADDED, ", mask=columns < WIDTH)\n    tl.store(z", ")\n    tl.store(z"),
    "one flushed element a block": (PADDED, "+ row, total)", "+ row, tl.where(tl.abs(total) < 2**-126, 0, total))"),
    "a row across 2**31 in 32 bits": (GATHERS, "x + row * x_rows + columns", "x + (row * x_rows + columns)"),
    "a quotient that rounds down": (GATHERS, "mark // 4", "(mark >> 2)"),
    "a choice that usual values never make": (GUARDED, "tl.exp(values * 0.25), values", "values, values"),
    "a guard against an empty sum": (GUARDED, "total > 0", "total >= 0"),
    "a constant with too few digits": (GUARDED, "5.5", "5.5001"),
    "a chunk that is to be skipped": (SEQUENCES, "sequence < 0", "sequence < -9"),
    "a padded slot": (PAGES, "WIDTH, 7)", "WIDTH, 8)"),
    "a lock that does not wait": (LOCK, "== 1:", "== 2:"),
    "a descriptor's other block": (DESCRIPTORS, "tl.sum(", "tl.max("),
    "one tensor passed twice": (IN_PLACE, "values + 1", "tl.load(x + offsets, mask=offsets < n) + 1"),
}


def validate(write, source, translated=None, target="cutile", edit=lambda text: text):
    """Checks the translation of one text against another."""
    path = write(HEAD + source)
    draft = convert(write(HEAD + (translated or source), "other/kernels.py"), "triton", target).text
    (path.parent / "draft").mkdir()
    with contextlib.closing(Pair(path, path.parent / "draft", lambda _: edit(draft), target, source="triton")) as pair:
        finder = pair.finder("kernel")
        validation.validate(finder)
        return finder.verdict


@pytest.mark.parametrize("source", [ROWS, SEQUENCES, PAGES, LOCK, DESCRIPTORS, TILES], ids=range(6))
def test_a_right_translation_passes(write, source):
    verdict = validate(write, source)
    assert verdict.cases > 5
    assert not [each.message for each in verdict.diagnostics]


@pytest.mark.parametrize("name", FAULTS)
def test_a_wrong_one_is_refused(write, name):
    source, old, new = FAULTS[name]
    assert source.count(old) == 1
    with pytest.raises(Refusal) as caught:
        validate(write, source, source.replace(old, new))
    assert caught.value.diagnostics[0].code == "G202"


def test_a_view_that_ends_too_soon_is_refused(write):
    whole = "value.untyped_storage().nbytes() // value.itemsize - value.storage_offset()"
    with pytest.raises(Refusal) as caught:
        validate(write, IN_PLACE, edit=lambda text: text.replace(whole, "value.numel()"))
    assert "past the view" in caught.value.diagnostics[0].message


def test_a_path_that_triton_rejects_is_named(write):
    broken = IN_PLACE.replace("constexpr)", "constexpr, WIDE: tl.constexpr)")
    broken += "    if WIDE:\n        tl.store(z + offsets, tl.exp(offsets), mask=offsets < n)\n"
    (warning,) = validate(write, broken).diagnostics
    assert (warning.code, "WIDE=True" in warning.message) == ("W412", True)


def test_a_call_that_only_the_translation_rejects_is_named(write):
    (warning,) = validate(write, STEPS).diagnostics
    assert (warning.code, "a step of the other sign" in warning.message) == ("W435", True)


def test_a_line_that_no_input_reaches_is_inconclusive(write):
    with pytest.raises(Refusal) as caught:
        validate(write, IN_PLACE + "    if n * n == 2:\n        tl.store(z, 0)\n", target="triton")
    assert caught.value.diagnostics[0].code == "G203"


def test_an_example_is_checked_and_a_pass_is_remembered(write, tmp_path):
    path = write(HEAD + IN_PLACE + HOST)
    options = {"source": "triton", "target": "triton", "examples": ["run(f16[100])"], "min_speed": 0}
    first, second = (translate_file(path, output=tmp_path / f"{name}.py", **options) for name in ("a", "b"))
    assert (first["exit_code"], first["checked"]["host_code_run"]) == (0, True)
    assert (first["kernels"][0]["example_cases"], second["kernels"][0]["cached"]) == (1, True)


def test_the_launches_of_a_command_are_checked(write, tmp_path):
    path = write(HEAD + IN_PLACE + HOST)
    script = write("import torch, kernels\nassert kernels.run(torch.ones(70, device='cuda'))[0].sum() == 140", "s.py")
    run = f"{sys.executable} {script}"
    result = translate_file(path, output=tmp_path / "out.py", source="triton", target="cutile", run=run, min_speed=0)
    assert (result["exit_code"], result["diagnostics"], result["kernels"][0]["example_cases"]) == (0, [], 1)


def test_the_case_of_a_mismatch_is_saved_whole(write, tmp_path):
    path, options = write(HEAD + DESCRIPTORS), Options("triton", "cutile")
    other = write(HEAD + DESCRIPTORS.replace("column], total", "column], -total"), "other/kernels.py")
    wrong = convert(other, "triton", "cutile")
    case = judging.judge(path, wrong, options, saves_mismatch=True)["mismatch"]
    again = case_format.case_from(case_format.encoded(case), case_format.FORMAT)
    assert str(again) == str(case)
    assert all((again.inputs()[name] == values).all() for name, values in case.inputs().items())

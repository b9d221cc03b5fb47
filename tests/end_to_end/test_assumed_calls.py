"""Output that was translated with `--assume` is right on the calls that it allows, and raises on the others."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from harness import has_gpu

from translate import translate_file, translate_folder
from translate.compiler.convert import convert
from translate.core.diagnostics import Refusal

MATMUL = Path(__file__).parents[2] / "examples" / "matmul.py"
CUTILE = """
import cuda.tile as ct


@ct.kernel
def shift(x, grid, out, TILE: ct.Constant[int]):
    index = ct.bid(0), ct.bid(1), ct.bid(2)
    tile = ct.load(x, index, (1, 4, TILE), padding_mode=ct.PaddingMode.ZERO)
    if grid is not None:
        tile += ct.load(grid, (ct.bid(2),), (TILE,), padding_mode=ct.PaddingMode.ZERO)
    ct.store(out, index, tile + 1)


@ct.kernel
def last(a, b):
    ct.store(b, (0, 0, 0), ct.load(a, (a.shape[0] - 1, 0, 0), (1, 1, 16)))
"""
TILELANG = """
import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[-1])
def double(N, block=32):
    M = T.dynamic("M")

    @T.prim_func
    def main(X: T.Tensor((M, N), "float32"), Y: T.Tensor((M, N), "float32")):
        with T.Kernel(T.ceildiv(M, 4), T.ceildiv(N, block), threads=32) as (row, column):
            tile = T.alloc_fragment((4, block), "float32")
            T.copy(X[row * 4, column * block], tile)
            for i, j in T.Parallel(4, block):
                tile[i, j] *= 2
            T.copy(tile, Y[row * 4, column * block])

    return main
"""
TORCH = """
import torch


class Scale(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(width))

    def forward(self, x):
        rows, _ = x.shape
        return (x * self.weight).sum(-1)
"""
EXAMPLE = "Scale(64)(f32[12, 64])"
OF_TORCH = ["contiguous", "aligned", "rows % 2 == 0", "width % 8 == 0"]
WHOLE_ROWS = ["x.shape[2] % TILE == 0", "out.size(-1) == x.shape[2]", "len(grid) == x.shape[2]"]
PRELUDE = """
import pytest, torch, output
torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
torch.set_grad_enabled(False)
torch.manual_seed(0)

def raises(pattern, function, *arguments):
    with pytest.raises(ValueError, match=pattern):
        function(*arguments)
"""


@pytest.fixture
def draft(write):
    def draft(text, source, assume, target="triton", **options):
        return convert(write(text, "source.py"), source, target, assume=tuple(assume), **options)

    return draft


@pytest.fixture
def use(write, tmp_path):
    """Runs a script beside the translation: on a GPU, or under Triton's interpreter."""

    def use(draft, script):
        write(draft.text, "output.py")
        environment = os.environ | {"DISABLE_AUTOTUNE": "1"} | ({} if has_gpu() else {"TRITON_INTERPRET": "1"})
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr[-3000:]

    return use


def test_a_kernel_takes_the_calls_that_are_assumed_and_no_others(draft, use):
    made = draft(CUTILE, "cutile", ["contiguous", "aligned", *WHOLE_ROWS])
    kernel = made.text[made.text.index("def _shift(") : made.text.index("def shift(")]
    assert "< x_shape[1]" in kernel
    assert not any(mask in kernel for mask in ("< x_shape[2]", "< out_shape[2]", "< grid__shape[0]"))
    script = """
        def shift(x, bias=None, width=32):
            out = torch.zeros(2, 7, width)
            output.shift(None, (2, 2, 2), x, bias, out, 16)
            return out

        x, bias = torch.randn(2, 7, 32), torch.randn(32)
        assert torch.equal(shift(x), x + 1) and torch.equal(shift(x, bias), x + bias + 1)
        raises("'contiguous'.*`x`", shift, torch.randn(2, 32, 7).mT)
        raises("'aligned'.*`x` starts 4 bytes", shift, torch.randn(449)[1:].view(2, 7, 32))
        raises("'aligned'.*`x` has rows", shift, torch.randn(2, 7, 30))
        raises("% TILE == 0'.*`x` has the shape .2, 7, 28., `TILE` is 16", shift, torch.randn(2, 7, 28))
        raises("% TILE == 0'", shift, torch.randn(7, 32))
        raises("`out` has the shape .2, 7, 28.", shift, x, bias, 28)
        raises("`grid` has the shape .20,.", shift, x, bias[:20])

        huge, out = torch.empty(3, 2**15, 2**15, dtype=torch.int8), torch.zeros(1, 1, 16, dtype=torch.int8)
        huge[2, 0, :16] = torch.arange(16)
        output.last(None, (1,), huge, out)
        assert out.flatten().tolist() == list(range(16))
    """
    use(made, script)


@pytest.mark.parametrize(
    ("assume", "is_masked"),
    [
        (["x.shape[1] % 8 == 0"], False),
        (["not x.size(-2) % 4"], False),
        (["x.shape[1] == 12 and TILE > 1"], False),
        (["x.shape[1] % 6 == 0"], True),
        (["x.shape[1] % 4 == 0 or TILE == 1"], True),
        (["x.shape[1] % TILE == 0"], True),
        (["x.shape[1] % TILE == 0", "TILE % 4 == 0"], False),
        (["x.shape[1] == len(grid)", "len(grid) % 4 == 0"], True),  # neither is checked if `grid` is None
        (["out.shape[1] % 4 == 0"], True),
    ],
)
def test_a_mask_goes_only_where_it_is_proven_idle(draft, assume, is_masked):
    assert ("< x_shape[1]" in draft(CUTILE, "cutile", assume).text) == is_masked


def test_a_box_at_the_start_of_an_array_that_may_be_empty_keeps_its_mask(draft):
    source = TILELANG.replace("X[row * 4, column * block]", "X[row * 4, 0]")
    assert "< X_shape[1]" in draft(source, "tilelang", ["N % block == 0"]).text
    assert "< X_shape[1]" not in draft(source, "tilelang", ["N == block"]).text


def test_a_factory_checks_its_sizes(draft, use):
    assume = ["contiguous", "N % block == 0", "M % 4 == 0"]
    made = draft(TILELANG, "tilelang", assume)
    assert "mask=" not in made.text
    assert "padding_mode" not in draft(TILELANG, "tilelang", assume, "cutile").text
    script = """
        x = torch.randn(8, 64)
        assert torch.equal(output.double(64)(x), 2 * x)
        raises("'N % block == 0'.*`N` is 40", output.double(40), torch.randn(8, 40))
        raises("'M % 4 == 0'.*`M` is 6", output.double(64), torch.randn(6, 64))
    """
    use(made, script)


def test_a_module_checks_its_calls_and_needs_no_copies(draft, use):
    made = draft(TORCH, "torch", OF_TORCH, examples=[EXAMPLE])
    assert "def copy_kernel" not in made.text
    script = """
        model, x = output.Scale(24), torch.randn(6, 24)
        for function in (model, torch.compile(model, fullgraph=True, backend="eager")):
            torch.testing.assert_close(function(x), (x * model.weight).sum(-1))
        raises("'contiguous'.*`x`", model, torch.randn(24, 6).T)
        raises("'aligned'.*`x`", model, torch.randn(145)[1:].view(6, 24))
        raises("`rows` is 5", model, x[:5])
        raises("`width` is 20", output.Scale, 20)
    """
    use(made, script)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CUTILE, {"source": "cutile", "assume": ["contiguous", "aligned", *WHOLE_ROWS]}),
        (TILELANG, {"source": "tilelang", "assume": ["contiguous", "aligned", "N % block == 0"]}),
        (TORCH, {"source": "torch", "assume": OF_TORCH, "examples": [EXAMPLE]}),
    ],
    ids=["cutile", "tilelang", "torch"],
)
def test_the_gate_passes_it(write, text, options):
    assert translate_file(write(text), min_speed=0, **options)["diagnostics"] == []


@pytest.mark.parametrize("rows", [[], ["len(x) % TILE_M == 0"]])
def test_a_product_loads_whole_tiles_without_their_masks(tmp_path, rows):
    assume = ["contiguous", "x.shape[1] % TILE_K == 0", "weight.shape[1] == x.shape[1]", *rows]
    assert translate_file(MATMUL, output=tmp_path / "out.py", min_speed=0, assume=assume)["diagnostics"] == []
    text = (tmp_path / "out.py").read_text()
    assert (text.count("whole=(-1,)"), text.count("masked=False")) == ((1, 1) if rows else (2, 0))


def test_a_condition_that_nothing_can_check_is_reported(draft):
    for text, source in ((CUTILE, "cutile"), (TILELANG, "tilelang")):
        made = draft(text, source, ["depth % 4 == 0", "x.__class__ == 1"])
        assert [each.code for each in made.warnings] == ["W421", "W421"]
    with pytest.raises(Refusal, match="cannot check"):
        draft(TORCH, "torch", ["width == rows"], examples=[EXAMPLE])


def test_only_what_was_parsed_is_printed(draft):
    assert "remark" not in draft(CUTILE, "cutile", ['TILE>1 # remark """']).text


def test_a_folder_is_stale_under_other_assumptions(write, tmp_path):
    write("import cuda.tile as ct\n\n\n" + CUTILE[CUTILE.rindex("@ct.kernel") :], "in/kernels.py")
    given = {"output": tmp_path / "out", "min_speed": 0}
    assert translate_folder(tmp_path / "in", assume=["contiguous"], **given)["exit_code"] == 0
    assert "require_contiguous(a=a, b=b)" in (tmp_path / "out" / "kernels.py").read_text()
    assert translate_folder(tmp_path / "in", assume=["contiguous"], check=True, **given)["exit_code"] == 0
    assert [each["code"] for each in translate_folder(tmp_path / "in", check=True, **given)["diagnostics"]] == ["T008"]

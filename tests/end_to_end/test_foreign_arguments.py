"""A launch takes every array, stream and number that the source's did."""

import ctypes
import enum
import runpy
import textwrap
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from translate import translate_file
from translate.compiler.convert import convert

SOURCES = {
    "cutile": """
        import cuda.tile as ct

        @ct.kernel
        def add(x, out, shift):
            ct.store(out, (0,), (ct.load(x, (0,), (64,)) + shift).astype(out.dtype))

        @ct.kernel
        def scale(x, FACTOR: ct.Constant[int]):
            ct.store(x, (0,), (ct.load(x, (0,), (64,)) * FACTOR).astype(x.dtype))

        @ct.kernel
        def add_all(arrays, out):
            for n in range(len(arrays)):
                ct.store(out, (0,), ct.load(out, (0,), (64,)) + ct.load(arrays[n], (0,), (64,)))

        def run(x, out, shift, stream):
            ct.launch(stream, (1,), add, (x, out, shift))
    """,
    "tilelang": """
        import tilelang
        import tilelang.language as T

        @tilelang.jit
        def add(size):
            @T.prim_func
            def main(X: T.Tensor((size,), "float32"), Y: T.Tensor((size,), "float32"), shift: T.int32):
                with T.Kernel(1, threads=32):
                    for i in T.Parallel(64):
                        Y[i] = X[i] + shift

            return main

        def run(x, out, shift, stream):
            add(64)(x, out, shift)
    """,
}
DIRECTIONS = [("cutile", "triton"), ("cutile", "tilelang"), ("tilelang", "triton"), ("tilelang", "cutile")]


class Capsule:
    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


def interface(tensor, **changes):
    return SimpleNamespace(__cuda_array_interface__=tensor.__cuda_array_interface__ | changes, owner=tensor)


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    made = {}

    def output(source="cutile", target="triton"):
        if (source, target) not in made:
            path = tmp_path_factory.mktemp("output") / "kernels.py"
            path.write_text(textwrap.dedent(SOURCES[source]))
            path.write_text(convert(path, source, target).text)
            made[source, target] = runpy.run_path(str(path))
        return made[source, target]

    return output


def test_arguments_become_tensors_on_the_same_memory_and_plain_numbers(output):
    x, level = torch.zeros(4, 6)[:, 1::2], enum.IntEnum("Level", "LOW HIGH").HIGH
    (tensor,), numbers = output()["as_argument"](([Capsule(x)], (np.float64(0.5), np.int64(3), np.True_, level)))
    assert (tensor.data_ptr(), tensor.shape, tensor.stride()) == (x.data_ptr(), x.shape, x.stride())
    assert [(type(n), n) for n in numbers] == [(float, 0.5), (int, 3), (bool, True), (int, 2)]


def test_what_no_kernel_can_take_is_an_error(output):
    with pytest.raises(ValueError, match="negative"):
        output()["as_argument"](np.zeros(4)[::-1])
    with pytest.raises(TypeError, match="one dtype"):
        output()["add_all"](None, (1,), (torch.zeros(64), torch.zeros(64, dtype=torch.half)), torch.zeros(64))


def test_tilelang_output_truncates_no_constant(output):
    kernel, args = output("cutile", "tilelang")["scale"], (torch.zeros(64, dtype=torch.int32), 2.5)
    with pytest.raises(TypeError, match="marked"):
        kernel(None, (1,), *args)


@pytest.mark.gpu
@pytest.mark.parametrize("direction", DIRECTIONS, ids="-to-".join)
def test_other_libraries_arrays(output, direction):
    x, stream = torch.arange(64.0, device="cuda"), torch.cuda.current_stream()
    for wrap in (Capsule, interface):
        out = torch.zeros_like(x)
        output(*direction)["run"](wrap(x), wrap(out), np.int32(2), stream)
        assert torch.equal(out, x + 2)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.bool, torch.uint16, torch.uint8], ids=str)
def test_interfaces_that_torch_rejects(output, dtype):
    x, out = (torch.arange(128, device="cuda") % 2).to(dtype)[1::2], torch.zeros(64, device="cuda")
    read_only = interface(x, data=(x.data_ptr(), True))
    output()["run"](read_only, out, 1.0, torch.cuda.current_stream())
    assert out.tolist() == [2] * 64


@pytest.mark.gpu
def test_a_list_of_other_libraries_arrays(output):
    x, out = torch.arange(64.0, device="cuda"), torch.zeros(64, device="cuda")
    output()["add_all"](0, (1,), [Capsule(x), interface(x), x], out)
    assert torch.equal(out, 3 * x)


@pytest.mark.gpu
@pytest.mark.parametrize("target", ["triton", "tilelang"])
def test_other_libraries_streams(output, target):
    stream, run = torch.cuda.Stream(), output("cutile", target)["run"]
    handle = stream.cuda_stream
    forms = [handle, SimpleNamespace(ptr=handle), SimpleNamespace(handle=ctypes.c_void_p(handle))]
    for given in [stream, *forms, SimpleNamespace(__cuda_stream__=lambda: (0, handle))]:
        x, out = torch.zeros(64, device="cuda"), torch.zeros(64, device="cuda")
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(50_000_000)
            x += 1
        run(x, out, 1, given)
        torch.cuda.synchronize()
        assert out.tolist() == [2] * 64


def test_the_gate_takes_them_in_examples(write):
    wrappers = """
        import types

        def wrapped(t):
            return types.SimpleNamespace(__cuda_array_interface__=t.__cuda_array_interface__, owner=t)

        def example(x):
            import torch

            out = torch.zeros_like(x)
            capsule = types.SimpleNamespace(__dlpack__=out.__dlpack__, __dlpack_device__=out.__dlpack_device__)
            run(wrapped(x), capsule, 1, 0)
            return out
    """
    result = translate_file(
        write(SOURCES["cutile"].rstrip() + "\n" + wrappers), examples=["example(bf16[64])"], min_speed=0
    )
    assert (result["exit_code"], result["kernels"][0]["example_cases"]) == (0, 1), result["diagnostics"]

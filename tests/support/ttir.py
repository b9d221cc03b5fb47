"""Runs a Triton kernel on NumPy arrays in this process, through its TTIR."""

import functools

import numpy as np
import torch
from harness import has_gpu
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime.jit import mangle_type

from translate.gate.toolkits import Mode, execute
from translate.simulators.memory import Memory
from translate.simulators.triton import TritonProgram

_TARGET = GPUTarget("cuda", 90, 32)


@functools.cache
def _compiler():
    backend, context = make_backend(_TARGET), ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    return backend, context


def _as_tensor(array):
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


def program_of(kernel, args, constants):
    backend, context = _compiler()
    kinds = [mangle_type(_as_tensor(each) if isinstance(each, np.ndarray) else each) for each in args]
    signature = dict(zip(kernel.arg_names, kinds, strict=False)) | dict.fromkeys(constants, "constexpr")
    options = backend.parse_options({"sanitize_overflow": False})
    functions = backend.get_codegen_implementation(options)
    module = ASTSource(kernel, signature, constants).make_ir(
        _TARGET, options, functions, backend.get_module_map(), context
    )
    return TritonProgram(str(backend.make_ttir(module, {}, options, _TARGET.arch)), kernel.fn.__code__.co_filename)


def simulate(kernel, *args, blocks=1, mode=None, **constants):
    """Leaves the results in `args`, and gives the run."""
    program = program_of(kernel, args, constants)
    arrays = {name: each for name, each in zip(kernel.arg_names, args, strict=False) if isinstance(each, np.ndarray)}
    bound = program.bind([each.ctypes.data if isinstance(each, np.ndarray) else each for each in args])
    return execute(program, Memory(arrays, virtual=False), (blocks, 1, 1), bound, mode or Mode())


def run(kernel, *args, blocks=1, tolerance=0.0, **constants):
    """As `simulate`. Where there is a GPU, it has to give the same results."""
    on_gpu = [_as_tensor(each).cuda() if isinstance(each, np.ndarray) and has_gpu() else each for each in args]
    simulate(kernel, *args, blocks=blocks, **constants)
    if has_gpu():
        kernel[(blocks,)](*on_gpu, **constants)
        for simulated, real in zip(args, on_gpu, strict=True):
            if isinstance(simulated, np.ndarray):
                found = real.cpu().view(torch.uint8).numpy().view(simulated.dtype)
                _require_same(found, simulated, tolerance)


def _require_same(real, simulated, tolerance):
    if simulated.dtype.kind in "biu":
        np.testing.assert_array_equal(real, simulated)
    else:
        np.testing.assert_allclose(real.astype(float), simulated.astype(float), rtol=tolerance, atol=tolerance)

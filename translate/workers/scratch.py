"""The folders that a worker may write to: one of its own, and the compilers' caches."""

import contextlib
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

# Workers have caches of their own, since the user's variables may name any folder, even the project's.
_CACHES = {
    "TRITON_CACHE_DIR": "triton",
    "TILELANG_CACHE_DIR": "tilelang",
    "TVM_FFI_CACHE_DIR": "tvm-ffi",
    "CUDA_TILE_CACHE_DIR": "cutile",
    "CUDA_CACHE_PATH": "cuda",
    "CCACHE_DIR": "ccache",
    "CUPY_CACHE_DIR": "cupy",
    "NUMBA_CACHE_DIR": "numba",
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "TORCH_EXTENSIONS_DIR": "torch-extensions",
}
_REMOVAL_TRIES = 20


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.path.abspath(home), "tile-translate-compilers")


def cache_variables() -> dict[str, str]:
    """For a process that is about to import the toolkits. Empty if the caches cannot be kept."""
    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return {}
    return _variables_for(folder) if os.access(folder, os.W_OK) else {}


def _variables_for(folder: Path) -> dict[str, str]:
    return {variable: str(folder / name) for variable, name in _CACHES.items()}


def make() -> Path:
    return Path(tempfile.mkdtemp(prefix="translate-"))


def use(folder: Path) -> list[Path]:
    """Points this process's temporary files and caches at their places, and returns those."""
    kept = cache_variables()
    os.environ.update(kept or _variables_for(folder))
    os.environ["TMPDIR"] = os.environ["CUDA_TILE_TEMP_DIR"] = tempfile.tempdir = str(folder)
    os.environ["TILE_TRANSLATE_TUNING_DIR"] = str(folder / "tuning")  # an output's winners, apart from the user's
    if cutile := sys.modules.get("cuda.tile._cext"):  # it has read its variables already
        config = cutile.default_tile_context.config
        config.temp_dir = str(folder)
        config.cache_dir = os.environ["CUDA_TILE_CACHE_DIR"]
    return [folder, cache_folder()] if kept else [folder]


def remove(folder: Path) -> None:
    """A process that has just been killed may still add a file, and one may have made a folder that cannot be read."""
    for _ in range(_REMOVAL_TRIES):
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.lexists(folder):
            return
        for parent, names, _ in os.walk(folder):
            for inner in (Path(parent, name) for name in names):
                with contextlib.suppress(OSError):
                    if not inner.is_symlink():
                        inner.chmod(0o700)
        time.sleep(0.02)

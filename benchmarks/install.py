"""Installs the project into empty environments outside the checkout, and translates a file in each.

Usage: install.py [--python PROGRAM] [--cuda-torch VERSION] [CHECK...]

wheel, sdist, git   Each is installed with constraints.txt and no extra, and a file goes through the gate.
readme              `make demo` and `make test`, in a new clone.
python              Under --python, the dependencies of every extra resolve, and a draft needs none of the toolkits.
cuda-torch          A CUDA build of torch is installed first, and has to stay as it is.
nvcc                nvcc 13.0 and TileLang 0.1.12 are installed first, as by vLLM. They stay, and torch is translated.
triton              The examples go through the gate with each release of Triton, which compiles what is emitted.

What is installed is the last commit.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
URL = f"git+{ROOT.as_uri()}"
WITH_EXTRAS = f"tile-translate[all] @ {URL}"
SERVING_PINS = ("cuda-toolkit[nvcc,cccl]==13.0.*", "tilelang==0.1.12", "apache-tvm-ffi==0.1.11")
TRAVELS = "import translate, pathlib; assert (pathlib.Path(translate.__file__).parent / 'py.typed').is_file()"
FOR_DRAFTS = ("click", "jinja2", "libcst", "packaging", "pathspec", "rich")
TRITONS = ("3.6", "3.7", "3.8", "3.9")
TO_TRITON = [
    ["cutile-to-triton", "matmul.py", "--example", "linear_relu(f16[300, 200], f16[150, 200], f16[150])"],
    ["cutile-to-triton", "softmax.py"],
    ["tilelang-to-triton", "in_tilelang.py"],
    ["torch-to-triton", "gated_norm.py", "--backward"],
]


def run(*command: object, cwd: Path, **environment: str) -> str:
    words = list(map(str, command))
    done = subprocess.run(words, cwd=cwd, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(words)}\n{done.stdout}{done.stderr}")
    return done.stdout


def empty_environment(folder: Path, python: str = sys.executable) -> Path:
    """Returns the folder of its programs."""
    run(python, "-m", "venv", "env", cwd=folder)
    return folder / "env" / "bin"


def try_out(programs: Path, folder: Path) -> str:
    """Returns what the written file's header says was checked."""
    run(programs / "python", "-c", TRAVELS, cwd=folder)
    for arguments in (["doctor"], ["install-skill"], ["cutile-to-triton", "vector_add.py", "--report", "page.html"]):
        run(programs / "translate", *arguments, cwd=folder)
    return (folder / "vector_add_triton.py").read_text().splitlines()[1]


def from_package(way: str, folder: Path) -> str:
    programs = empty_environment(folder)
    package: object = URL
    if way != "git":
        run("git", "clone", ROOT, "clone", cwd=folder)
        run(programs / "pip", "install", "build", cwd=folder)
        run(programs / "python", "-m", "build", f"--{way}", "--outdir", "built", "clone", cwd=folder)
        (package,) = (folder / "built").iterdir()
    run(programs / "pip", "install", "--constraint", ROOT / "constraints.txt", package, cwd=folder)
    return try_out(programs, folder)


def as_the_readme_says(folder: Path) -> str:
    run("git", "clone", ROOT, "clone", cwd=folder)
    run("make", "demo", cwd=folder / "clone")
    return run("make", "test", cwd=folder / "clone").splitlines()[-1]


def under_python(python: str, folder: Path) -> str:
    programs = empty_environment(folder, python)
    run(programs / "pip", "install", "--upgrade", "pip", cwd=folder)  # older ones download what they only resolve
    report = run(programs / "pip", "install", "--dry-run", "--quiet", "--report", "-", WITH_EXTRAS, cwd=folder)
    plan = json.loads(report)
    run(programs / "pip", "install", *FOR_DRAFTS, cwd=folder)
    run(programs / "pip", "install", "--no-deps", URL, cwd=folder)
    draft = run(programs / "translate", "cutile-to-triton", "matmul.py", "--draft", cwd=folder)
    version = plan["environment"]["python_full_version"]
    return f"{len(plan['install'])} packages resolve under {version}; a draft has {len(draft.splitlines())} lines"


def beside_cuda_torch(version: str, folder: Path) -> str:
    programs = empty_environment(folder)
    run(programs / "pip", "install", f"torch=={version}", cwd=folder)
    cuda = run(programs / "python", "-c", "import torch; print(torch.version.cuda or '')", cwd=folder).strip()
    if not cuda:
        sys.exit(f"torch {version} is no CUDA build")
    kept = install_beside(programs, WITH_EXTRAS, folder)
    return f"torch {version} for CUDA {cuda} and its {kept - 1} packages stay; {try_out(programs, folder)}"


def beside_older_nvcc(folder: Path) -> str:
    programs = empty_environment(folder)
    run(programs / "pip", "install", "torch==2.13.0", *SERVING_PINS, cwd=folder)
    kept = install_beside(programs, URL, folder)
    run(programs / "translate", "torch-to-triton", "gated_norm.py", cwd=folder)
    return f"{kept} packages stay; {(folder / 'gated_norm_triton.py').read_text().splitlines()[1]}"


def install_beside(programs: Path, package: str, folder: Path) -> int:
    """Returns how many packages were there before, all of which have to stay."""
    before = set(run(programs / "pip", "freeze", cwd=folder).splitlines())
    run(programs / "pip", "install", package, cwd=folder)
    if changed := before - set(run(programs / "pip", "freeze", cwd=folder).splitlines()):
        sys.exit(f"installing replaced {', '.join(sorted(changed))}")
    return len(before)


def with_each_triton(folder: Path) -> str:
    shutil.copy(ROOT / "benchmarks" / "untuned" / "in_tilelang.py", folder)
    for version in TRITONS:
        run(
            sys.executable, "-m", "pip", "install", "--no-deps", "--target", version, f"triton~={version}.0", cwd=folder
        )
        for arguments in TO_TRITON:
            command = [sys.executable, "-m", "translate", *arguments, "--overwrite"]
            run(*command, cwd=folder, PYTHONPATH=str(folder / version))
    return f"{len(TO_TRITON)} files pass with each of {', '.join(TRITONS)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="*")
    parser.add_argument("--python", default="python3.12")
    parser.add_argument("--cuda-torch", default="2.14.1")
    args = parser.parse_args()
    checks = {way: partial(from_package, way) for way in ("wheel", "sdist", "git")} | {
        "readme": as_the_readme_says,
        "python": partial(under_python, args.python),
        "cuda-torch": partial(beside_cuda_torch, args.cuda_torch),
        "nvcc": beside_older_nvcc,
        "triton": with_each_triton,
    }
    if unknown := set(args.checks) - set(checks):
        parser.error(f"there is no check {unknown.pop()}")
    for name in args.checks or checks:
        with tempfile.TemporaryDirectory() as scratch:
            folder = shutil.copytree(ROOT / "examples", Path(scratch, "work"))
            print(f"{name}: {checks[name](folder)}", flush=True)


if __name__ == "__main__":
    main()

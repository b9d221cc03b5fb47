"""Installs the project into empty environments outside the checkout, and translates a file through the gate in each.

Usage: install.py [wheel] [sdist] [git]

What is installed is the last commit, with the versions of constraints.txt.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TRAVELS = "import translate, pathlib; assert (pathlib.Path(translate.__file__).parent / 'py.typed').is_file()"


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(done.args)}\n{done.stdout}{done.stderr}")


def check(way, folder):
    run(sys.executable, "-m", "venv", "env", cwd=folder)
    programs, package = folder / "env" / "bin", f"git+{ROOT.as_uri()}"
    if way != "git":
        run("git", "clone", ROOT, "clone", cwd=folder)
        run(programs / "pip", "install", "build", cwd=folder)
        run(programs / "python", "-m", "build", f"--{way}", "--outdir", "built", "clone", cwd=folder)
        (package,) = (folder / "built").iterdir()
    run(programs / "pip", "install", "--constraint", ROOT / "constraints.txt", package, cwd=folder)
    (folder / "add.py").write_bytes((ROOT / "examples" / "vector_add.py").read_bytes())
    run(programs / "python", "-c", TRAVELS, cwd=folder)
    for arguments in (["doctor"], ["install-skill"], ["cutile-to-triton", "add.py", "--report", "page.html"]):
        run(programs / "translate", *arguments, cwd=folder)
    return (folder / "add_triton.py").read_text().splitlines()[1]


if __name__ == "__main__":
    for way in sys.argv[1:] or ["wheel", "sdist", "git"]:
        with tempfile.TemporaryDirectory() as folder:
            print(way, check(way, Path(folder)), flush=True)

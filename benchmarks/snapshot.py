"""Stores what the translator makes of some files, so that two commits can be compared with `diff -r`.

Usage: snapshot.py {drafts,verdicts} OUT PATH... [--direction SOURCE-to-TARGET] [--arch NAME] [--every N] [--jobs N]

`drafts` stores each draft or refusal as text, and `verdicts` stores what the gate says as JSON. There is one file for
each source and direction, under OUT/DIRECTION/. Only the public API is used, so PYTHONPATH picks the commit.

A file's language is read from its text. A torch file needs `get_inputs()`, or `run` and `cases(device)`.
"""

import argparse
import json
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import translate

TARGETS = {
    "cutile": ("triton", "tilelang"),
    "tilelang": ("triton", "cutile"),
    "torch": ("triton", "cutile", "tilelang"),
}
MARKS = {  # the first that matches gives the language
    "cutile": r"^\s*@[\w.]*\bkernel\b",
    "tilelang": r"^\s*@[\w.]*\bprim_func\b|^\s*with [^#\n]*\bKernel\(",
    "torch": r"^def (get_inputs|cases)\(",
}
CASES = "[run(*c) for c in cases(device)]"


@dataclass(frozen=True)
class Task:
    mode: str
    file: Path
    root: Path  # paths are stored relative to this
    source: str
    target: str
    arch: str | None
    out: Path


def language_of(file: Path) -> str | None:
    text = file.read_text(errors="replace")
    return next((name for name, mark in MARKS.items() if re.search(mark, text, re.MULTILINE)), None)


def options_for(file: Path, source: str) -> dict[str, Any]:
    """Kernels need no example. A torch file with `get_inputs()` brings its own."""
    if source == "torch" and "def get_inputs(" not in file.read_text():
        return {"entry": "run", "examples": [CASES]}
    return {}


def draft_text(result: dict[str, Any]) -> str:
    lines = [f"# status: {result['status']}"]
    lines += [f"# {each['code']} line {each['line']}: {each['message']}" for each in result["diagnostics"]]
    return "\n".join([*lines, result["text"] or ""])


def verdict_text(result: dict[str, Any]) -> str:
    verdict = {
        "status": result["status"],
        "codes": sorted(f"{each['code']} line {each['line']}" for each in result["diagnostics"]),
        "kernels": [
            {key: kernel[key] for key in ("name", "passed", "cases", "example_cases")} for kernel in result["kernels"]
        ],
    }
    return json.dumps(verdict, indent=1) + "\n"


def store(task: Task) -> str:
    options = {"source": task.source, "target": task.target, "arch": task.arch} | options_for(task.file, task.source)
    with tempfile.TemporaryDirectory() as scratch:
        if task.mode == "drafts":
            result = translate.translate_file(task.file, draft=True, **options)
            text, suffix = draft_text(result), ".txt"
        else:
            result = translate.translate_file(task.file, output=Path(scratch, "out.py"), **options)
            text, suffix = verdict_text(result), ".json"
    text = text.replace(f"{task.root}/", "").replace(str(Path(translate.__file__).parent), "translate")
    text = re.sub(re.escape(tempfile.gettempdir()) + r"/[\w.-]+", "TEMPORARY", text)
    name = Path(f"{task.source}-to-{task.target}", task.file.relative_to(task.root)).with_suffix(suffix)
    (task.out / name).parent.mkdir(parents=True, exist_ok=True)
    (task.out / name).write_bytes(text.encode())
    return f"{result['status']:15} {name}"


def tasks_for(path: Path, args: argparse.Namespace) -> list[Task]:
    files = sorted(path.rglob("*.py")) if path.is_dir() else [path]
    sources = [(file, language) for file in files if (language := language_of(file))]
    return [
        Task(args.mode, file, path.parent, source, target, args.arch, args.out)
        for file, source in sources[:: args.every]
        for target in TARGETS[source]
        if not args.direction or f"{source}-to-{target}" in args.direction
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mode", choices=["drafts", "verdicts"])
    parser.add_argument("out", type=Path)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--direction", action="append", help="only this one; it may be repeated")
    parser.add_argument("--arch")
    parser.add_argument("--every", type=int, default=1, help="take every Nth file of each path")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    tasks = [task for path in args.paths for task in tasks_for(path.resolve(), args)]
    with ProcessPoolExecutor(args.jobs) as pool:
        for line in pool.map(store, tasks):
            print(line, flush=True)


if __name__ == "__main__":
    main()

"""Measures translations as their owner meets them: length, support code, lint findings and the cost of a draft.

Usage: output.py PATH...
"""

import ast
import json
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from corpus import kernel_files

from translate.source.emitted import support_in, without_support


def timed_draft(file: Path) -> tuple[str, float, float]:
    """The text, the seconds and the peak megabytes."""
    start = time.monotonic()
    command = [sys.executable, "-m", "translate", "cutile-to-triton", str(file), "--draft"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    assert process.stdout
    text = process.stdout.read()
    seconds = time.monotonic() - start
    # The peak of a child counts its parent's memory too, so read the child's own.
    probe = "import sys; from translate import translate_file as t; t(sys.argv[1], draft=True); "
    probe += "print([line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line][0])"
    process.wait()
    return text, seconds, int(subprocess.check_output([sys.executable, "-c", probe, str(file)])) / 1024


def function_lengths(text: str) -> dict[str, int]:
    functions = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef))
    return {f.name: f.end_lineno - min(n.lineno for n in (f, *f.decorator_list)) + 1 for f in functions}


def findings(text: str, file: Path) -> Counter[str]:
    """ruff's default rules, run from the folder that holds the file's package."""
    root = next(folder for folder in file.resolve().parents if not (folder / "__init__.py").exists())
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--output-format=json", "-"]
    done = subprocess.run(command, input=text, capture_output=True, text=True, cwd=root)
    return Counter(entry["code"] for entry in json.loads(done.stdout))


def main() -> None:
    print(f"{os.cpu_count()} cores\n| file | longest function | support lines | new lint | draft s | draft MB |")
    for file in kernel_files([Path(path) for path in sys.argv[1:]]):
        source, (text, seconds, megabytes) = file.read_text(), timed_draft(file)
        before, after = function_lengths(source), function_lengths(without_support(text))
        growth = max(after[name] / length for name, length in before.items() if name in after)
        support = len(support_in(text.splitlines()))
        new = ", ".join(findings(text, file) - findings(source, file)) or "none"
        print(f"| {file.name} | {growth:.2f}x | {support} | {new} | {seconds:.2f} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()

"""Times checks through the command line, under this checkout and beside it under another.

Usage: gate_time.py [--beside CHECKOUT] [--rounds N] [--reruns] DIRECTION:FILE...

A check starts with empty caches. With --reruns two more follow it, and keep its caches: one after a comment is added to
the file, and one after the operands of a product or a sum are swapped in its first kernel. Both edit a copy.

The checkouts take turns, and each figure is the least of its rounds. CPU time counts every process that a check starts,
so it holds on a busy machine, where the wall clock does not.
"""

import argparse
import ast
import compileall
import ctypes
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
_SET_CHILD_SUBREAPER = 36
_STEPS = ("empty caches", "a comment added", "a kernel edited")


@dataclass
class Timed:
    wall: float
    cpu: float
    verdict: str
    kernel_lines: tuple[int, ...] = ()


def cpu_of_children() -> float:
    """Waits for all that are left, since only then do they count."""
    while True:
        try:
            os.wait()
        except ChildProcessError:
            usage = resource.getrusage(resource.RUSAGE_CHILDREN)
            return usage.ru_utime + usage.ru_stime


def timed(checkout: Path, direction: str, file: Path, folder: Path) -> Timed:
    """`folder` has the caches, and gets the output."""
    environment = os.environ | {"PYTHONPATH": str(checkout), "XDG_CACHE_HOME": str(folder / "cache")}
    command = [sys.executable, "-m", "translate", direction, str(file), "-o", "out.py", "--overwrite", "--json"]
    cpu, began = cpu_of_children(), time.monotonic()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    wall = time.monotonic() - began
    cpu = cpu_of_children() - cpu
    if done.returncode > 1 or not done.stdout:  # a check that broke off would look quick
        sys.exit(f"{' '.join(command)}\n{done.stdout}{done.stderr}")
    result = json.loads(done.stdout)
    cases = sum(kernel["cases"] for kernel in result["kernels"])
    return Timed(wall, cpu, f"{result['status']}, {cases} cases", tuple(each["line"] for each in result["kernels"]))


def copy_of(file: Path, folder: Path) -> Path:
    """With its package, or else with the files beside it."""
    top = file.parent
    while (top.parent / "__init__.py").is_file():
        top = top.parent
    shutil.copytree(top, folder / top.name)
    return folder / file.relative_to(top.parent)


def swap_operands(file: Path, kernel_lines: tuple[int, ...]) -> None:
    """Changes the code of one kernel, and not its results."""
    text = file.read_bytes()
    definitions = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef | ast.ClassDef))
    kernels = sorted((node for node in definitions if node.lineno in kernel_lines), key=lambda node: node.lineno)
    nodes = (node for kernel in kernels for statement in kernel.body for node in ast.walk(statement))
    found = next((node for node in nodes if isinstance(node, ast.BinOp) and commutes(node)), None)
    if not found:
        sys.exit(f"no kernel of {file.name} has a product or a sum to edit")
    swapped = ast.unparse(ast.BinOp(found.right, found.op, found.left))
    lines = text.splitlines(keepends=True)
    line = lines[found.lineno - 1]
    lines[found.lineno - 1] = line[: found.col_offset] + f"({swapped})".encode() + line[found.end_col_offset :]
    file.write_bytes(b"".join(lines))


def commutes(node: ast.BinOp) -> bool:
    """Whether it is on one line, and its operands differ and can be swapped."""
    operands = node.left, node.right
    if node.lineno != node.end_lineno or any(isinstance(each, ast.Tuple | ast.List) for each in operands):
        return False
    return isinstance(node.op, ast.Mult | ast.Add) and ast.dump(node.left) != ast.dump(node.right)


def one_round(checkout: Path, direction: str, file: Path, reruns: bool) -> list[Timed]:
    """A figure for each step."""
    with tempfile.TemporaryDirectory(prefix="gate-time-") as name:
        folder = Path(name)
        if not reruns:
            return [timed(checkout, direction, file, folder)]
        copy = copy_of(file, folder / "source")
        first = timed(checkout, direction, copy, folder)
        copy.write_bytes(b"# A comment.\n" + copy.read_bytes())
        second = timed(checkout, direction, copy, folder)
        swap_operands(copy, second.kernel_lines)
        return [first, second, timed(checkout, direction, copy, folder)]


def least(rounds: list[Timed]) -> Timed:
    return Timed(min(each.wall for each in rounds), min(each.cpu for each in rounds), rounds[0].verdict)


def total(figures: tuple[Timed, ...]) -> Timed:
    return Timed(sum(each.wall for each in figures), sum(each.cpu for each in figures), "")


def show(name: str, figures: list[Timed]) -> None:
    columns = [f"{each.wall:6.1f} s {each.cpu:6.1f} s CPU  {each.verdict:26}" for each in figures]
    if len(figures) == 2:
        ours, theirs = figures
        columns.append(f"{ours.wall / theirs.wall:.2f}x  {ours.cpu / theirs.cpu:.2f}x CPU")
    print(f"{name:64}", " | ".join(columns), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="+", metavar="DIRECTION:FILE")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--reruns", action="store_true")
    options = parser.parse_args()
    checkouts = [ROOT, *([options.beside.resolve()] if options.beside else [])]
    # The workers outlive the command by a moment. This makes them our children then.
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1)
    for checkout in checkouts:  # as pip does when it installs one
        compileall.compile_dir(checkout / "translate", quiet=1)
    rows: dict[str, list[list[Timed]]] = {step: [] for step in (_STEPS if options.reruns else _STEPS[:1])}
    for check in options.checks:
        direction, _, name = check.partition(":")
        file = Path(name).resolve()
        rounds: dict[Path, list[list[Timed]]] = {checkout: [] for checkout in checkouts}
        for checkout in checkouts * options.rounds:
            rounds[checkout].append(one_round(checkout, direction, file, options.reruns))
        for number, step in enumerate(rows):
            rows[step].append([least([each[number] for each in rounds[checkout]]) for checkout in checkouts])
            show(f"{direction} {file.name}, {step}", rows[step][-1])
    for step, figures in rows.items():
        show(f"all, {step}", [total(column) for column in zip(*figures, strict=True)])


if __name__ == "__main__":
    main()

"""Counts the kernels of a Triton library that pass the gate with no options, and lists the rest by cause.

Usage: triton_corpus.py [--target cutile] [--every N] [--sample N] [--exclude TEXT] [--draft] [--jobs N]
                        [--json FILE [--again]] [--seconds N] [--list] PATH...

A kernel is a `triton.jit` function that writes memory, itself or through helpers, and that the host launches or no
other such function calls. They are counted from the syntax, so one that the translator overlooks counts as failed.
A kernel passes even where another keeps its file from being written, as in a folder's migration.

Files are taken in a fixed random order, so a run that is cut short is a fair sample. With --json, each result is saved
as it comes, and a run goes on from the results in that file. No GPU is used without --gpu.
"""

import argparse
import ast
import contextlib
import json
import multiprocessing
import os
import random
import re
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from corpus import saved

from translate.batch import reading
from translate.checking import judging
from translate.compiler.ir.module import Surroundings
from translate.core.options import Options
from translate.source.scanning import last_name

Json = dict[str, Any]
_WRITES = re.compile(r"store\w*|scatter|atomic_\w+")
_EXAMPLES_SHOWN = 2


@dataclass(frozen=True)
class Task:
    file: Path
    kernels: dict[int, str]  # by line
    target: str
    is_draft: bool
    passed: list[Json]  # in an earlier run


def jitted(tree: ast.Module) -> list[ast.FunctionDef]:
    def is_tritons(decorator: ast.expr) -> bool:
        return ast.unparse(decorator).partition("(")[0] in ("triton.jit", "jit")

    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    return [function for function in functions if any(map(is_tritons, function.decorator_list))]


def called_by(function: ast.FunctionDef) -> set[str]:
    calls = (node for statement in function.body for node in ast.walk(statement) if isinstance(node, ast.Call))
    return set(map(last_name, calls))


def census(files: list[Path]) -> dict[Path, dict[int, str]]:
    """The kernels of each file that has any, by line. A helper is looked for in the same file first."""
    texts = {file: text for file in files if re.search(rb"@(triton\.)?jit\b", text := file.read_bytes())}
    functions = {file: jitted(ast.parse(text)) for file, text in texts.items()}
    calls = {function: called_by(function) for own in functions.values() for function in own}
    by_name = defaultdict[str, list[ast.FunctionDef]](list)
    for function in calls:
        by_name[function.name].append(function)
    callees = {
        function: [each for name in calls[function] for each in [f for f in own if f.name == name] or by_name[name]]
        for own in functions.values()
        for function in own
    }
    writers = {function for function in calls if any(map(_WRITES.fullmatch, calls[function]))}
    while more := {function for function in calls.keys() - writers if writers.intersection(callees[function])}:
        writers |= more
    helpers = {each for found in callees.values() for each in found}

    def is_kernel(file: Path, function: ast.FunctionDef) -> bool:
        return function in writers and (function not in helpers or f"{function.name}[".encode() in texts[file])

    kernels = {file: {f.lineno: f.name for f in own if is_kernel(file, f)} for file, own in functions.items()}
    return {file: found for file, found in kernels.items() if found}


def first_error(diagnostics: list[Json]) -> Json | None:
    return next((each for each in diagnostics if each["severity"] == "error"), None)


def errors_of(task: Task) -> dict[int, Json | None]:
    """For each kernel's line, what refuses it."""
    options = Options(source="triton", target=task.target)
    found = reading.read(task.file, options, Surroundings(), keeps_code=True)
    errors: dict[int, Json | None] = {
        kernel.location.line: kernel.problems[0].to_json() for kernel in found.kernels if kernel.problems
    }
    if errors and len(errors) < len(found.kernels):
        found = reading.read(task.file, options, Surroundings(left=dict.fromkeys(errors, "refused")), keeps_code=True)
    rest = first_error([each.to_json() for each in found.problems])
    done = {kernel["line"] for kernel in task.passed}
    wanted = [each for each in (found.draft.kernels if found.draft else ()) if each.location.line not in done]
    if task.is_draft:
        errors |= dict.fromkeys(each.location.line for each in wanted)
    elif found.draft and wanted:
        verdict = judging.judge(task.file, replace(found.draft, kernels=wanted), options, at_once=1)
        errors |= dict.fromkeys(kernel["line"] for kernel in verdict["kernels"])
        errors |= {each["line"]: each["error"] for each in verdict["refusals"]}
        if not verdict["refusals"] and (rest := first_error(verdict["diagnostics"])):  # it is the whole file's
            errors |= {each.location.line: rest for each in wanted}
    errors |= dict.fromkeys(done)
    overlooked = {"code": "none", "message": "it was not taken for a kernel", "line": 0}
    return {line: errors.get(line, rest or overlooked) for line in task.kernels}


def run(task: Task) -> Json:
    start = time.monotonic()
    kernels = [
        {"name": task.kernels[line], "line": line, "passed": not error, "error": error}
        for line, error in errors_of(task).items()
    ]
    return {"source": str(task.file), "kernels": kernels, "seconds": round(time.monotonic() - start, 1)}


def cause_of(error: Json) -> str:
    """Its code and its message, less what is particular to one kernel."""
    text = error["message"].partition("\n")[0]
    if error["code"].startswith("G"):
        text = re.sub(r"`[^`]*`", "`_`", text)
        text = re.sub(r"( differ|no input reached the [a-z -]+ on).*", r"\1", text)
    return f"{error['code']} {re.sub(r'(?<![A-Za-z_.])[0-9]+', 'N', text)[:150]}"


def report(results: list[Json], total: int, word: str, is_listed: bool) -> None:
    causes = defaultdict[str, list[str]](list)
    for result in results:
        for kernel in (each for each in result["kernels"] if not each["passed"]):
            error = kernel["error"]
            place = f"{result['source']}:{kernel['line']} {kernel['name']}"
            causes[cause_of(error)].append(f"{place}: line {error['line']}: {error['message']}" if is_listed else place)
    for cause, places in sorted(causes.items(), key=lambda item: -len(item[1])):
        print(f"{len(places):4} {cause}")
        for place in places if is_listed else places[:_EXAMPLES_SHOWN]:
            print(f"       {place[:900]}")
    codes = Counter(cause.partition(" ")[0] for cause, places in causes.items() for _ in places)
    print("by code:", ", ".join(f"{count} {code}" for code, count in codes.most_common()) or "none")
    tried = sum(len(result["kernels"]) for result in results)
    passed, seconds = tried - codes.total(), sum(result["seconds"] for result in results)
    unfinished = f"; {total - tried} more were not reached" if total > tried else ""
    share = f"{passed / max(tried, 1):.0%}"
    print(f"{passed} of {tried} kernels {word} ({share}), in {len(results)} files and {seconds:.0f} s{unfinished}")


def chosen_files(args: argparse.Namespace) -> dict[Path, dict[int, str]]:
    found = (file for path in args.paths for file in (path.rglob("*.py") if path.is_dir() else [path]))
    kernels = census([file for file in found if not any(text in str(file) for text in args.exclude)])
    files = sorted(kernels, key=str)[:: args.every]
    random.Random(0).shuffle(files)
    return {file: kernels[file] for file in files[: args.sample]}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--target", default="cutile", choices=("cutile", "tilelang", "triton"))
    parser.add_argument("--every", type=int, default=1, help="take every Nth kernel file, in sorted order")
    parser.add_argument("--sample", type=int, help="take a fixed sample of so many of those files")
    parser.add_argument("--exclude", action="append", default=[], help="leave out the paths that contain this")
    parser.add_argument("--draft", action="store_true", help="count the kernels that translate, with no gate")
    parser.add_argument("--gpu", action="store_true", help="let the gate use a GPU")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--json", type=Path, help="append each file's result to this file")
    parser.add_argument("--again", action="store_true", help="check anew the kernels that have not passed")
    parser.add_argument("--seconds", type=float, default=10**6, help="stop after so long; 0 only reports")
    parser.add_argument("--list", action="store_true", help="print every failed kernel's error")
    return parser.parse_args()


def main() -> None:
    args = arguments()
    deadline = time.monotonic() + args.seconds
    if not args.gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    files, results = chosen_files(args), saved(args.json)
    tasks = []
    for file, kernels in files.items():
        passed = [each for each in results.get(str(file), {}).get("kernels", ()) if each["passed"]]
        if str(file) not in results or (args.again and len(passed) < len(kernels)):
            tasks.append(Task(file, kernels, args.target, args.draft, passed))
    with multiprocessing.Pool(args.jobs) as pool, contextlib.suppress(multiprocessing.TimeoutError):
        finished = pool.imap_unordered(run, tasks)
        for _ in tasks:
            result = finished.next(max(deadline - time.monotonic(), 0))
            results[result["source"]] = result
            if args.json:
                with args.json.open("a") as log:
                    print(json.dumps(result), file=log)
    own = [results[str(file)] for file in files if str(file) in results]
    report(own, sum(map(len, files.values())), "translate" if args.draft else "pass", args.list)


if __name__ == "__main__":
    main()

"""Puts together the pytest file of one output."""

import json
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from translate.compiler.convert import dialect_of
from translate.core.diagnostics import Diagnostic, Location
from translate.core.options import Options
from translate.core.resources import render, rules
from translate.core.results import Json
from translate.source import output


def file_for(kernels: list[Json], path: Path, tested: Path, roots: Iterable[Path], options: Options) -> bytes:
    """`kernels` are a verdict's `tests`. The file goes to `path`, and `tested` imports others from `roots`."""

    def relative(each: Path) -> str:
        return json.dumps(Path(os.path.relpath(each, path.parent)).as_posix(), ensure_ascii=False)

    counts = Counter[str]()
    tests: list[Json] = []
    for kernel in kernels:
        for body in kernel["bodies"] or [None]:
            name = kernel["name"].strip("_")
            counts[name] += 1
            tests.append({"name": f"{name}_{counts[name]}", "body": body})
    device = rules(f"to_{dialect_of(options.target, options.arch)}").get("device", "cuda")
    text = render(
        "tests.py.jinja",
        tested=relative(tested),
        roots=", ".join(map(relative, roots)),
        device=device,
        has_interpreter=options.target == "triton",
        has_tuners=options.source == "triton",
        has_state=any("set_state(" in line for test in tests for line in test["body"] or ()),
        has_descriptors=any("descriptor(" in line for test in tests for line in test["body"] or ()),
        tests=tests,
    )
    return output.with_header(text, [output.OWN_FILE], "\n").encode()


def warnings_for(kernels: list[Json], source: Path) -> list[Diagnostic]:
    return [
        Diagnostic(
            "W433", f"no case of `{each['name']}` can be written as a test", Location(str(source), each["line"], 1)
        )
        for each in kernels
        if not each["bodies"]
    ]

"""`translate doctor`: what is installed here, which directions work, and what would mend the rest."""

import contextlib
import re
import sys

from translate import installed, results
from translate.convert import DIRECTIONS, TRACED
from translate.diagnostics import Diagnostic
from translate.gate import environment
from translate.resources import rules
from translate.results import Json
from translate.workers.failure import Failure
from translate.workers.worker import Worker


def doctor() -> Json:
    found: list[Diagnostic] = []
    table = rules("toolkits")
    toolkits = [_toolkit(name, entry, found) for name, entry in table["packages"].items()]
    compilers = [_compiler(name, entry, found) for name, entry in table["compilers"].items()]
    lacking = {each["name"] for each in (*toolkits, *compilers) if not each["works"]}
    where = environment.find(None, False) if "torch" not in lacking else None
    gpu, directions = where and where.gpu, []
    on_gpu = {
        each
        for each in ("triton", "cutile", "tilelang")
        if where and (each == "triton" or environment.toolkit_runs(each, where))
    }
    for source, target in DIRECTIONS:
        missing = [name for part in ("torch", source, target) for name in table["needs"][part] if name in lacking]
        checked = "simulated and compiled"
        if missing:
            checked = "not at all" if source == TRACED and "torch" in missing else "draft only"
        elif gpu and target in on_gpu:
            checked = "run and timed" if source in (*on_gpu, TRACED) else "run, against a simulated source"
        directions.append(
            {"name": f"{source}-to-{target}", "checked": checked, "missing": list(dict.fromkeys(missing))}
        )
    result: Json = {"schema": results.SCHEMA, "status": "healthy", "python": sys.version.split()[0]}
    result |= {"toolkits": toolkits, "compilers": compilers, "gpu": gpu, "arch": where and where.arch}
    return results.concluded(result | {"directions": directions}, found)


def _toolkit(name: str, entry: Json, found: list[Diagnostic]) -> Json:
    version, fix = installed.version(name), f"Run: pip install {entry['install']}"
    problem = _import_error(entry["module"]) if version else "it is not installed"
    low, own, high = (
        tuple(map(int, re.findall(r"\d+", each)[:3]))
        for each in (entry["tested"][0], version or "", entry["tested"][1])
    )
    if problem:
        found.append(Diagnostic("E301", f"{name} cannot be used: {problem}", None, fix))
    elif not low <= own < high:
        message = f"{name} is {version}, and was tested from {entry['tested'][0]} to before {entry['tested'][1]}"
        found.append(
            Diagnostic(
                "W417",
                message,
                None,
                f"If it misbehaves, run: pip install '{name}>={entry['tested'][0]},<{entry['tested'][1]}'",
            )
        )
    return {"name": name, "version": version, "works": not problem}


def _import_error(module: str) -> str:
    with contextlib.closing(Worker(module="translate.installed")) as worker:
        try:
            return worker.call("import_error", module)
        except Failure as failure:
            return failure.message


def _compiler(name: str, entry: Json, found: list[Diagnostic]) -> Json:
    if not (path := installed.program(name, entry.get("package"))):
        found.append(Diagnostic("E301", f"`{name}` was not found", None, f"Run: {entry['fix']}"))
    return {"name": name, "path": path, "works": bool(path)}

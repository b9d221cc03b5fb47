"""`translate doctor`: what is installed here, which directions work, and what would mend the rest."""

import contextlib
import sys

from translate.core import extras, installed, results, rocm, user_environment
from translate.core.diagnostics import Diagnostic, Refusal
from translate.core.failure import Failure
from translate.core.languages import DIRECTIONS, LANGUAGES, TRACED
from translate.core.resources import rules
from translate.core.results import Json
from translate.gate import environment, toolchain
from translate.gate.job import Verdict
from translate.gate.toolkits import DEFAULT_ARCH, runs_on
from translate.workers import remote, sandbox
from translate.workers.worker import Worker


def doctor() -> Json:
    """Returns what `translate doctor --json` prints."""
    found: list[Diagnostic] = []
    table = rules("toolkits")
    user_environment.select("")
    optional = [_extra(name) for name in table["extras"]]
    # Nothing is amiss where an extra is left out, or what only that extra needs.
    unwanted = {part for each in optional if each["problem"] for part in table["needs"].get(each["name"], ())}
    toolkits = [_toolkit(name, entry, name not in unwanted, found) for name, entry in table["packages"].items()]
    compilers = [_compiler(name, entry, name not in unwanted, found) for name, entry in table["compilers"].items()]
    lacking = {each["name"] for each in (*toolkits, *compilers) if not each["works"]}
    where = None if "torch" in lacking else environment.find(rocm.local_arch(), False)
    languages = [_language(name, where, lacking, found) for name in table["broken"]]
    lacking |= {_compiler_of(each["name"]) for each in languages if each["problem"] and not each["compiles"]}
    on_gpu = {each["name"] for each in languages if each["runs"]}
    if where and where.gpu:
        on_gpu.add(TRACED)
    sandbox = _sandbox(found)
    result: Json = {
        "schema": results.SCHEMA,
        "status": "healthy",
        "python": sys.version.split()[0],
        "toolkits": toolkits,
        "extras": optional,
        "environment": _user_environment(),
        "compilers": compilers,
        "card_compilers": [_card_compiler(name, entry) for name, entry in table["card_compilers"].items()],
        "languages": languages,
        "sandbox": sandbox,
        "gpu": where and where.gpu,
        "arch": where and where.arch,
        "directions": [_direction(source, target, lacking, on_gpu) for source, target in DIRECTIONS],
    }
    return results.concluded(result, found)


def _language(name: str, where: Verdict | None, lacking: set[str], found: list[Diagnostic]) -> Json:
    """Whether the simplest kernel compiles, and runs. It is not tried if a part is known to be missing."""
    if not where or lacking.intersection(_needs("torch", name)):
        return {"name": name, "compiles": False, "runs": False, "problem": None}
    if mixed := toolchain.mixed_releases(name):
        found.append(mixed)
        return {"name": name, "compiles": False, "runs": False, "problem": mixed.message}
    is_for_gpu = runs_on(name, where.arch)  # else it can still be a source, which is compiled for another card
    if problem := toolchain.problem(name, where.arch if is_for_gpu else DEFAULT_ARCH):
        found.append(toolchain.diagnostic(name, problem))
        return {"name": name, "compiles": False, "runs": False, "problem": problem}
    if not is_for_gpu:
        return {"name": name, "compiles": True, "runs": False, "problem": f"it has no back end for {where.arch}"}
    problem = toolchain.problem(name, where.arch, on_gpu=True) if where.gpu else ""
    return {"name": name, "compiles": True, "runs": bool(where.gpu) and not problem, "problem": problem or None}


def _sandbox(found: list[Diagnostic]) -> bool:
    with contextlib.closing(Worker(module="translate.workers.sandbox")) as worker:
        obstacle = remote.call(worker, sandbox.obstacle)
    if obstacle:
        found.append(Diagnostic("W418", f"there is no sandbox for your code: {obstacle}"))
    return not obstacle


def _needs(*languages: str) -> list[str]:
    return [name for language in languages for name in (*rules("toolkits")["needs"][language], _compiler_of(language))]


def _compiler_of(language: str) -> str:
    return f"a working {LANGUAGES[language].title} compiler"


def _direction(source: str, target: str, lacking: set[str], on_gpu: set[str]) -> Json:
    """How far it is checked here. `on_gpu` has the languages that run on this GPU."""
    missing = [name for name in dict.fromkeys(_needs("torch", source, target)) if name in lacking]
    if source == TRACED and "torch" in missing:
        checked = "not at all"
    elif missing:
        checked = "draft only"
    elif target not in on_gpu:
        checked = "simulated and compiled"
    elif source not in on_gpu:
        checked = "run, against a simulated source"
    else:
        checked = "run and timed"
    return {"name": f"{source}-to-{target}", "checked": checked, "missing": missing}


def _toolkit(name: str, entry: Json, is_wanted: bool, found: list[Diagnostic]) -> Json:
    version, requirement = installed.version(name), entry["requires"]
    low, high = entry["tested"]
    is_tested = bool(version and installed.satisfies(version, f"{name}>={low},<{high}"))
    if not is_wanted:
        return {"name": name, "version": version, "works": False, "tested": is_tested}
    problem = _import_error(entry["module"]) if version else "it is not installed"
    command = installed.install_command(requirement)
    if problem:
        found.append(Diagnostic("E301", f"{name} cannot be used: {problem}", None, f"Run: {command}"))
    elif version and not installed.satisfies(version, requirement):
        message = f"{name} is {version}, and tile-translate works with {requirement}"
        found.append(Diagnostic("W417", message, None, f"If it misbehaves, run: {command}"))
    return {"name": name, "version": version, "works": not problem, "tested": is_tested}


def _extra(name: str) -> Json:
    problem = extras.problem(name) or None
    return {"name": name, "version": installed.version(name), "problem": problem, "install": extras.command(name)}


def _user_environment() -> Json | None:
    """The active one, unless that is ours."""
    try:
        theirs = user_environment.find("")
    except Refusal as refusal:
        return {"path": user_environment.active(), "problem": refusal.diagnostics[0].message}
    return {"path": str(theirs.prefix), "problem": None} if theirs else None


def _import_error(module: str) -> str:
    with contextlib.closing(Worker(module="translate.core.installed")) as worker:
        try:
            return remote.call(worker, installed.import_error, module)
        except Failure as failure:
            return failure.message


def _compiler(name: str, entry: Json, is_wanted: bool, found: list[Diagnostic]) -> Json:
    path = installed.program(name, entry.get("package"))
    if is_wanted and not path:
        command = entry["fix"].format(pip=installed.install_command())
        found.append(Diagnostic("E301", f"`{name}` was not found", None, f"Run: {command}"))
    return {"name": name, "path": path, "works": bool(path)}


def _card_compiler(name: str, entry: Json) -> Json:
    """Nothing is amiss without it: checks for its cards then stop at source code, and say so."""
    cards = [arch for arch, card in rules("architectures").items() if card.get("vendor") == entry["vendor"]]
    found = {arch: path for arch in cards if (path := toolchain.own_compiler(arch, entry["language"]))}
    lacking = [arch for arch in cards if arch not in found]
    return {"name": name, "path": next(iter(found.values()), None), "lacking": lacking, "advice": entry["advice"]}

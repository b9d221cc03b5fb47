"""Finds the kernels that the examples launch, and the form that each one's settings take."""

import ast
from collections.abc import Iterator, Sequence

from translate.gate.observation import Launched
from translate.source.scanning import last_name, names_in
from translate.tuning.editing import Text
from translate.tuning.forms import Form, Untunable
from translate.tuning.launch_form import CuTileForm, LauncherForm
from translate.tuning.tilelang_form import TileLangForm
from translate.tuning.triton_form import TritonForm

_FORMS: dict[str, type[Form]] = {"triton": TritonForm, "cutile": CuTileForm, "tilelang": TileLangForm}


def launched(text: Text, launches: Sequence[Launched], support: range) -> Iterator[tuple[ast.FunctionDef, Launched]]:
    """Each with its first launch."""
    first = {each.factory or each.name: each for each in reversed(launches)}
    functions = (each for each in ast.walk(text.tree) if isinstance(each, ast.FunctionDef))
    return ((each, first[each.name]) for each in functions if each.name in first and each.lineno not in support)


def form_of(text: Text, function: ast.FunctionDef, launch: Launched) -> Form:
    decorators = [last_name(each) for each in function.decorator_list]
    calls = (each for each in ast.walk(text.tree) if isinstance(each, ast.Call) and function.name in names_in(each))
    is_searched = any(last_name(each).lower().rstrip("_").endswith("search") for each in calls)
    if is_searched or any(each.startswith(("autotune", "tuned", "pinned")) for each in decorators):
        raise Untunable("it tunes itself, and that code has none of the usual mistakes")
    is_ours = any(each.startswith("launcher") for each in decorators)
    return (LauncherForm if is_ours else _FORMS[launch.language])(text, function, launch)

"""Finds the kernels that the examples launch, and the form that each one's settings take."""

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence

from translate.gate.observation import Launched
from translate.source.emitted import kernels_in, usual_name
from translate.source.scanning import last_name, names_in
from translate.tuning.editing import Text
from translate.tuning.forms import Form, Untunable
from translate.tuning.launch_form import CuTileForm, LauncherForm
from translate.tuning.tilelang_form import FactoryForm, TileLangForm, runs_in
from translate.tuning.tiles_form import TilesForm, tile_choices
from translate.tuning.triton_form import GridLauncherForm, TritonForm

_FORMS: dict[str, type[Form]] = {"triton": TritonForm, "cutile": CuTileForm, "tilelang": TileLangForm}


def launched(
    text: Text, launches: Sequence[Launched], support: frozenset[int]
) -> Iterator[tuple[ast.FunctionDef, Launched]]:
    """Each with its first launch."""
    first = {each.factory or each.name: each for each in reversed(launches)}
    functions = (each for each in ast.walk(text.tree) if isinstance(each, ast.FunctionDef))
    launch_functions = {kernel: function for function, kernel in kernels_in(text.tree)}
    found = (each for each in functions if each.name in first and each.lineno not in support)
    return ((launch_functions.get(each, each), first[each.name]) for each in found)


def forms_of(
    text: Text, function: ast.FunctionDef, launch: Launched, picked: Callable[[], Mapping[int, Sequence[int]]]
) -> list[Form]:
    """`picked` gives the tiles that output from torch takes, by line."""
    _refuse_searched(text, function)
    if not any(last_name(each).startswith("launcher") for each in function.decorator_list):
        return [_FORMS[launch.language](text, function, launch)]
    if any(isinstance(text.parents[each], ast.Subscript) for each in text.uses(function.name, text.tree)):
        return [GridLauncherForm(text, function, launch)]
    forms: list[Form] = []
    groups = tile_choices(text, function.name)
    for choices in groups:
        forms.append(TilesForm(text, function, launch, choices, picked()))
        if len(groups) > 1:
            forms[-1].name += f" at line {choices[0].lineno}"
    for factory in _factories(text, function.name):
        _refuse_searched(text, factory)
        forms.append(FactoryForm(text, factory, launch))
    return forms or [LauncherForm(text, function, launch)]


def _refuse_searched(text: Text, function: ast.FunctionDef) -> None:
    decorators = [usual_name(last_name(each)) for each in function.decorator_list]
    calls = (each for each in ast.walk(text.tree) if isinstance(each, ast.Call) and function.name in names_in(each))
    is_searched = any(last_name(each).lower().rstrip("_").endswith("search") for each in calls)
    if is_searched or any(each.startswith(("autotune", "tuned", "pinned")) for each in decorators):
        raise Untunable("it tunes itself, and that code has none of the usual mistakes")


def _factories(text: Text, kernel: str) -> Iterator[ast.FunctionDef]:
    """The top-level functions of output from TileLang that run this kernel."""
    for function in (each for each in text.tree.body if isinstance(each, ast.FunctionDef)):
        if any(kernel in names_in(call.args[0]) for call in runs_in(function)):
            yield function

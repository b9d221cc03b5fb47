"""A TileLang factory or eager function, with its calls."""

import ast

from translate.gate.observation import Launched
from translate.source.emitted import usual_name
from translate.source.scanning import last_name, names_in
from translate.tuning.editing import Edit, Text
from translate.tuning.forms import ByArch, Constant, Form, Untunable, as_keywords, listed
from translate.tuning.scopes import defaults_of
from translate.tuning.space import Knob, Settings

_HINTS = {  # for each role, the function that takes it and its keyword there
    "threads": ("Kernel", "threads"),
    "stages": ("Pipelined", "num_stages"),
    "swizzle": ("use_swizzle", "panel_size"),
}


class TileLangForm(Form):
    template = "tilelang"
    imports = ("import os", "import tilelang", "import torch")

    def __init__(self, text: Text, function: ast.FunctionDef, launch: Launched) -> None:
        super().__init__(text, function, launch)
        uses = [(each, text.parents[each]) for each in text.uses(self.name, text.tree)]
        self._calls = [call for name, call in uses if isinstance(call, ast.Call) and call.func is name]
        if len(self._calls) != len(uses) or function.args.vararg or function.args.kwarg or function.args.kwonlyargs:
            raise Untunable("it is used otherwise than by plain calls")
        self._defaults = defaults_of(function.args)
        self._places: dict[str, list[ast.expr]] = {}  # where each setting's value is written
        self._literals: set[str] = set()  # the settings that have no name yet
        self._unswizzled: ast.With | None = None
        self._find_constants()
        self._find_hints()
        self._offer_swizzle()
        if not any(last_name(each) == "jit" for each in function.decorator_list[:1]):
            self.cannot_search = "`tilelang.autotune` needs a function under `@tilelang.jit`"
        elif (
            launch.takes_integers or launch.numbers or {"dynamic", "symbolic"} & {*map(last_name, self._inner_calls())}
        ):
            self.cannot_search = (
                "TileLang's tuner makes its own inputs, and cannot for indices, scalars or dynamic sizes"
            )

    def _inner_calls(self) -> list[ast.Call]:
        return [each for each in ast.walk(self.function) if isinstance(each, ast.Call)]

    def _given(self, call: ast.Call, name: str) -> ast.expr | None:
        """A call's argument for this parameter, or the starred argument that may hold it."""
        position = self.parameters.index(name)
        if keyword := next((each.value for each in call.keywords if each.arg in (name, None)), None):
            return keyword
        if stars := [each for each in call.args[: position + 1] if isinstance(each, ast.Starred)]:
            return None if name in self._defaults else stars[0]
        return call.args[position] if position < len(call.args) else None

    def _find_constants(self) -> None:
        text = self.text
        for name in self.parameters:
            given = [self._given(call, name) for call in self._calls] or [None]
            places = list(dict.fromkeys(each or self._defaults.get(name) for each in given))
            values = {text.constant(each) for each in places}
            if len(values) == 1 and (value := values.pop()) is not None:
                self.constants[name] = Constant(value, None)
                self._places[name] = [each for each in places if each]
        for statement in (each for each in self.function.body if isinstance(each, ast.Assign)):
            for target in (each for each in ast.walk(statement.targets[0]) if isinstance(each, ast.Name)):
                if isinstance(literal := text.definition(target), ast.Constant) and type(literal.value) is int:
                    self.constants[target.id] = Constant(literal.value, target)
                    self._places[target.id] = [literal]

    def _find_hints(self) -> None:
        for role, (callee, keyword) in _HINTS.items():
            calls = [each for each in self._inner_calls() if last_name(each) == callee]
            nodes = [each.value for call in calls for each in call.keywords if each.arg == keyword]
            nodes += [call.args[0] for call in calls if call.args and role == "swizzle"]
            if len({ast.unparse(each) for each in nodes}) != 1:
                continue
            if (name := getattr(nodes[0], "id", "")) in self.constants:
                self.hints.append(Knob(name, self.constants.pop(name).value, role))
            elif (value := self.text.constant(nodes[0])) is not None and not name:
                name = self._new_name(keyword)
                self.hints.append(Knob(name, value, role))
                self._places[name] = nodes
                self._literals.add(name)

    def _offer_swizzle(self) -> None:
        """A lone kernel with a grid of two axes may get a `use_swizzle` that it lacks."""
        kernels = [
            each
            for each in ast.walk(self.function)
            if isinstance(each, ast.With) and last_name(each.items[0].context_expr) == "Kernel"
        ]
        names = {*map(last_name, self._inner_calls())}
        if (
            len(kernels) == 1
            and len(getattr(kernels[0].items[0].context_expr, "args", ())) == 2
            and "use_swizzle" not in names
        ):
            self._unswizzled = kernels[0]
            self.hints.append(Knob(self._new_name("panel_size"), 1, "swizzle"))

    def _new_name(self, name: str) -> str:
        taken = {
            getattr(each, "id", None) or getattr(each, "arg", None)
            for each in ast.walk(self.function)
            if not isinstance(each, ast.keyword)
        }
        return self._new_name(f"{name}_") if name in taken else name

    def _swizzling(self, size: str) -> Edit:
        assert self._unswizzled
        owner = ast.unparse(self._unswizzled.items[0].context_expr.func).removesuffix("Kernel")  # type: ignore[attr-defined]
        enable = "" if size.isdigit() else f", enable={size} > 1"
        return self.text.above(self._unswizzled.body[0], f"{owner}use_swizzle(panel_size={size}{enable})")

    def pinned(self, settings: Settings, is_final: bool = False) -> list[Edit]:
        edits = [
            self.text.replacing(node, str(n)) for name, n in settings.items() for node in self._places.get(name, ())
        ]
        return edits + [self._swizzling(str(n)) for name, n in settings.items() if name not in self._places and n > 1]

    def searching(self, support: str, fixed: Settings, by_arch: ByArch) -> list[Edit]:
        text = self.text
        edits = [text.above(self.function, "\n".join([f"@{support}(", *listed(fixed, by_arch), ")"]))]
        edits += [edit for call in self._calls for edit in text.without(call, self.parameters, fixed)]
        # The tuner passes settings as keywords, so each has to be a parameter with a default.
        edits += self._with_defaults(fixed)
        added = [name for name in fixed if name not in self.parameters]
        edits.append(self._with_parameters({name: fixed[name] for name in added}))
        for name in added:
            if name not in self._places:
                edits.append(self._swizzling(name))
            elif name in self._literals:
                edits += [text.replacing(node, name) for node in self._places[name]]
        return edits + self._without_locals({name for name in added if name in self._places} - self._literals)

    def _with_defaults(self, fixed: Settings) -> list[Edit]:
        edits: list[Edit] = []
        for parameter in (each for each in self.function.args.args if each.arg not in self._defaults):
            if parameter.arg in fixed:
                equals = " = " if parameter.annotation else "="
                edits.append(self.text.after(parameter, f"{equals}{fixed[parameter.arg]}"))
            elif edits:
                raise Untunable(f"`{parameter.arg}` has no default, and comes after a tile size")
        return edits

    def _with_parameters(self, added: Settings) -> Edit:
        text, signature = self.text, self.function.args
        after_bracket = text.text.index("(", text.start(self.function)) + 1
        end = max(map(text.end, (*signature.args, *signature.defaults)), default=after_bracket)
        comma = ", " if signature.args and added else ""
        return end, end, comma + as_keywords(added)

    def _without_locals(self, names: set[str]) -> list[Edit]:
        text, edits = self.text, list[Edit]()
        for statement in (each for each in self.function.body if isinstance(each, ast.Assign)):
            targets = getattr(statement.targets[0], "elts", statement.targets)
            dropped = [at for at, each in enumerate(targets) if getattr(each, "id", "") in names]
            if len(dropped) == len(targets):
                edits += text.removing(statement)
            elif dropped:
                for items in (targets, getattr(statement.value, "elts", ())):
                    edits += text.dropping(items, [items[at] for at in dropped])
        return edits


class FactoryForm(TileLangForm):
    """A factory in output from TileLang. It is host code there, and still holds the tile sizes of its kernels."""

    def __init__(self, text: Text, function: ast.FunctionDef, launch: Launched) -> None:
        super().__init__(text, function, launch)
        self.cannot_search = "its tile sizes are a factory's"
        runs = runs_in(function)
        in_grids = {name for call in runs for name in names_in(call.args[1])}
        passed = {name for call in runs for each in call.args[2:] for name in names_in(each)}
        # Local constants of one value reach a kernel as one argument, so they have to change together.
        local = {name: each.value for name, each in self.constants.items() if each.node}
        for name in sorted(local.keys() & (in_grids - passed)):
            if twin := next((each for each in local if each in passed and local[each] == local[name]), None):
                self._places[twin] += self._places.pop(name)
                del self.constants[name]


def runs_in(function: ast.FunctionDef) -> list[ast.Call]:
    """Its calls of `run_kernel(kernel, grid, *arguments)`."""
    calls = (each for each in ast.walk(function) if isinstance(each, ast.Call) and len(each.args) > 1)
    return [each for each in calls if usual_name(last_name(each)) == "run_kernel"]

"""A kernel in output from torch, where the host code asks `Tiles` for its tile sizes just before each launch."""

import ast
import itertools
from collections.abc import Mapping, Sequence

from translate.gate.observation import Launched
from translate.source.emitted import usual_name
from translate.tuning.editing import Edit, Text
from translate.tuning.forms import Form
from translate.tuning.space import Knob, Settings

_ROLES = {"product": ("block", "block", "step"), "attention": ("block", "step")}  # of the sizes that each rule picks
_LEAST_TILE = 16  # that the targets multiply


def _rule_of(node: ast.expr) -> str:
    """The method of `Tiles` that this calls, or ""."""
    match node:
        case ast.Call(ast.Attribute(ast.Name(owner), method)) if usual_name(owner) == "Tiles":
            return method
    return ""


def tile_choices(text: Text, kernel: str) -> list[list[ast.Assign]]:
    """The statements that pick a kernel's tiles. Those that read alike are tuned together."""
    groups: dict[str, list[ast.Assign]] = {}
    for node in ast.walk(text.tree):
        block = getattr(node, "body", None)
        for pair in itertools.pairwise(block) if isinstance(block, list) else ():
            match pair:
                case ast.Assign([ast.Tuple()], value) as choice, ast.Expr(ast.Call(ast.Name(callee))):
                    if callee == kernel and _rule_of(getattr(value, "elts", [value])[0]):
                        groups.setdefault(ast.unparse(choice), []).append(choice)
    return list(groups.values())


class TilesForm(Form):
    """Its settings are the largest tiles, or the most elements of a block. A short axis still gets a smaller tile."""

    cannot_search = "its host code picks its tiles by a rule"

    def __init__(
        self,
        text: Text,
        function: ast.FunctionDef,
        launch: Launched,
        choices: Sequence[ast.Assign],
        picked: Mapping[int, Sequence[int]],
    ) -> None:
        """`picked` has the tiles that the rule on each line gives at the largest example's sizes."""
        super().__init__(text, function, launch)
        self._values = [each.value for each in choices]
        value = self._values[0]
        names = [ast.unparse(each) for each in getattr(choices[0].targets[0], "elts", ())]
        self._rule = _rule_of(value)
        if self._rule in _ROLES:
            sizes: Sequence[int | None] = next((picked[n.lineno] for n in self._values if n.lineno in picked), ())
            roles: Sequence[str] = _ROLES[self._rule]
        else:
            sizes = [text.constant(each) for each in _limits(value)]
            roles = _ROLES["product" if len(sizes) == 3 else "attention"]
        if self._rule == "fit":
            names = ["elements"]
        self.hints = [Knob(name, size, role) for name, size, role in zip(names, sizes, roles, strict=False) if size]
        self._names = names

    def pinned(self, settings: Settings, is_final: bool = False) -> list[Edit]:
        if self._rule in _ROLES:
            limits = {knob.name: knob.value for knob in self.hints} | settings
            return [self._with_limits(each, list(limits.values())) for each in self._values if settings]
        places = (pair for each in self._values for pair in zip(self._names, _limits(each), strict=False))
        return [self.text.replacing(node, str(settings[name])) for name, node in places if name in settings]

    def _with_limits(self, call: ast.expr, limits: list[int]) -> Edit:
        """In place of a rule, as a schedule writes it."""
        assert isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)
        text, owner = self.text, ast.unparse(call.func.value)
        pairs = zip(call.args, limits, strict=False)
        items = [f"{owner}.covering({ast.unparse(size)}, {most}, {_LEAST_TILE})" for size, most in pairs]
        if self._rule == "attention":  # the heads' widths are no choice
            items.append(f"*{ast.unparse(call)}[2:]")
        statement = text.parents[call]
        assert isinstance(statement, ast.Assign)
        depth = text.text[text.start(statement) - statement.col_offset : text.start(statement)]
        lines = ["(", *(f"{depth}{text.indent}{item}," for item in items), f"{depth})"]
        return text.replacing(call, text.newline.join(lines))


def _limits(value: ast.expr) -> list[ast.expr]:
    """Where they are written: the first argument of `fit`, or the second of each `covering`."""
    if isinstance(value, ast.Call):
        return value.args[:1] if _rule_of(value) == "fit" else []
    calls = (each for each in getattr(value, "elts", ()) if _rule_of(each) == "covering")
    return [each.args[1] for each in calls]

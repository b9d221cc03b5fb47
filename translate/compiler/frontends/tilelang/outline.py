"""Sorts a file's functions: programs, the factories around them, and device code."""

from collections import Counter

import libcst as cst

from translate.compiler.frontends.python.names import Resolver
from translate.compiler.frontends.tilelang import arithmetic, calls, host_text, syntax

DEVICE_NAMES = {f"T.{name}" for name in (*calls.WITH_WRITER, *arithmetic.API, "thread_return", "ws")}


class Outline:
    def __init__(self, resolver: Resolver) -> None:
        self._resolver, self._source = resolver, resolver.main
        source = resolver.main
        self.launches = [
            n for n in source.find(cst.With) if isinstance(n, cst.With) and syntax.is_launch(resolver, source, n)
        ]
        self.launches.sort(key=source.span)
        # Each function that a user calls, with the launches that it makes.
        self.programs: dict[cst.FunctionDef, list[cst.With]] = {}
        self.around: set[cst.CSTNode] = set()  # those, their launching macros, and the functions that hold any
        # A macro that launches for other files only is theirs to translate.
        self.launches = [each for each in self.launches if not self._is_for_others(each)]
        for launch in self.launches:
            self.around |= {each for each in source.ancestors(launch) if isinstance(each, cst.FunctionDef)}
            for program in self._callers(syntax.owner(source, launch), set()):
                self.programs.setdefault(program, []).append(launch)
                self.around |= {
                    each for each in (program, *source.ancestors(program)) if isinstance(each, cst.FunctionDef)
                }
        self.programs_in = Counter(self.route(program)[0] for program in self.programs)  # by the outermost name
        marks = {each: syntax.decorators(resolver, source, each) for each in self.programs}
        self.eager = {each for each in self.programs if "jit" in marks[each] and "T.prim_func" not in marks[each]}

    def _is_for_others(self, launch: cst.With) -> bool:
        function = syntax.owner(self._source, launch)
        return bool(
            function and syntax.is_macro(self._resolver, self._source, function) and not self._callers(function, set())
        )

    def leave_out(self, statements: set[cst.CSTNode]) -> None:
        """Forgets the programs and launches in these statements of the module, which stay as they are."""
        top = self._source.top_statement
        self.launches = [launch for launch in self.launches if top(launch) not in statements]
        self.programs = {each: launches for each, launches in self.programs.items() if top(each) not in statements}
        self.eager &= self.programs.keys()

    def _callers(self, function: cst.FunctionDef | None, seen: set[cst.CSTNode]) -> list[cst.FunctionDef]:
        """A launch in a macro belongs to the programs that use it."""
        if function is None or function in seen:
            return []
        if not syntax.is_macro(self._resolver, self._source, function):
            return [function]
        users = dict.fromkeys(syntax.owner(self._source, each) for each in syntax.users_of(self._source, function))
        return [each for user in users for each in self._callers(user, seen | {function})]

    def route(self, program: cst.FunctionDef) -> tuple[str, ...]:
        holders = (each for each in self._source.ancestors(program) if isinstance(each, cst.FunctionDef | cst.ClassDef))
        return tuple(each.name.value for each in (*reversed(list(holders)), program))

    def device_functions(self, inlined: set[cst.CSTNode]) -> list[cst.FunctionDef]:
        """The outermost functions that cannot run on the host."""
        source, found = self._source, set[cst.CSTNode]()
        functions = [each for each in source.find(cst.FunctionDef) if each not in self.around]
        for node, name in syntax.uses(self._resolver, source, source.module):
            is_device = (name in DEVICE_NAMES or syntax.thread_level(name)) and not host_text.counterpart(name)
            if (
                is_device
                and name != "T.const"
                and (function := syntax.owner(source, node))
                and (name[:2] == "T." or function in inlined)
            ):
                found.add(function)
        found = (found - self.around) | {each for each in functions if syntax.is_macro(self._resolver, source, each)}
        outside = (each for each in found if not {*found, *self.launches} & set(source.ancestors(each)))
        return sorted((cst.ensure_type(each, cst.FunctionDef) for each in outside), key=source.span)

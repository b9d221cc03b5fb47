"""Rewrites the host code: launches, decorators, and every other use of the toolkit."""

import json
from collections.abc import Collection

import libcst as cst

from translate.compiler.frontends.python.names import Resolver, assigned_value
from translate.compiler.frontends.tilelang import eager, host_text, syntax
from translate.compiler.frontends.tilelang.kernels import Translated
from translate.compiler.frontends.tilelang.outline import Outline
from translate.compiler.ir import host_code
from translate.compiler.ir.host_code import use
from translate.compiler.ir.module import Reference, Span
from translate.core.diagnostics import Diagnostic
from translate.source.emitted import support_in
from translate.source.python_files import lines_of

_OF_TUNER = (
    *("configs", "do_not_specialize", "supply_type", "supply_prog", "ref_prog", "manual_check_prog", "skip_check"),
    *("rtol", "atol", "max_mismatched_ratio"),
)
_KEPT_KEYWORDS = {"jit": ("out_idx",), "compile": ("func", "out_idx"), "autotune": _OF_TUNER}


class HostEditor:
    def __init__(self, resolver: Resolver, outline: Outline, untouched: Collection[Span]) -> None:
        self.resolver, self.source, self.outline, self.untouched = resolver, resolver.main, outline, untouched
        self.edits: dict[Span, str] = {}
        self.missing: list[tuple[cst.BaseExpression, str]] = []  # uses with no counterpart
        self.needs_toolkit = False

    def rewrite(self) -> None:
        source = self.source
        for node, name in syntax.uses(self.resolver, source, source.module):
            if any(each.contains(source.span(node)) for each in self.untouched):
                self.needs_toolkit = True
            else:
                self._use(node, name)
        for function in self.outline.eager:
            self.edits |= dict(eager.checks(self.resolver, function))
        for each in source.find(cst.Attribute):
            self._dtype_member(cst.ensure_type(each, cst.Attribute))

    def _dtype_member(self, node: cst.Attribute) -> None:
        """A dtype may come from a tensor or a caller, as torch's or as a plain name. Those lack TileLang's members."""
        source, owner, call = self.source, self.source.span(node.value), self.source.parents[node]
        before, is_named = Span(owner.start, owner.start), isinstance(node.value, cst.Name | cst.Attribute)
        is_dtype = "dtype" in source.code(node.value).lower()
        if any(each.contains(owner) for each in self.untouched) or syntax.name_of(self.resolver, source, node.value):
            return
        if node.attr.value == "as_torch" and isinstance(call, cst.Call) and call.func is node:
            self.edits |= {before: f"{use('torch_dtype')}(", Span(owner.end, source.span(call).end): ")"}
        elif node.attr.value == "dtype" and self._is_buffer(node.value):
            after = Span(source.span(node).end, source.span(node).end)
            if getattr(getattr(call, "attr", None), "value", "") not in ("as_torch", "bits", "bytes"):
                self.edits |= {before: f"{use('DTypeName')}(", after: ")" + self.edits.get(after, "")}
        elif node.attr.value in ("bits", "bytes") and is_named and is_dtype:
            self.edits |= {before: f"{use('DTypeName')}(", Span(owner.end, owner.end): ")"}

    def _is_buffer(self, node: cst.BaseExpression) -> bool:
        """Whether it is one of a program's tensors, whose `dtype` is TileLang's in the source."""
        source, function = self.source, syntax.owner(self.source, node)
        if not (isinstance(node, cst.Name) and function and function in self.outline.programs):
            return False
        values = [assigned_value(source, each.node) for each in source.scope(node)[node.value] if hasattr(each, "node")]
        is_new = any(value and syntax.name_of(self.resolver, source, value) == "T.empty" for value in values)
        return is_new or node.value in dict(eager.declarations(self.resolver, function))

    def _use(self, node: cst.BaseExpression, name: str) -> None:
        owner = name.rpartition(".")[0]
        if isinstance(node, cst.Attribute) and not host_text.counterpart(name) and host_text.is_value(owner):
            node, name = node.value, owner  # the attribute is the stand-in's own
        source, short = self.source, syntax.short(name)
        parent, function = source.parents[node], syntax.owner(source, node)
        call = parent if isinstance(parent, cst.Call) and parent.func is node else None
        above, text = source.parents[call or node], host_text.counterpart(name)
        if short in ("T.macro", "T.inline") and isinstance(above, cst.Decorator):
            self.edits[source.lines(above)] = ""
        elif call and isinstance(above, cst.Expr) and syntax.is_hint(name):
            self.edits[source.span(above)] = "pass"
        elif call and short in ("T.const", "T.dynamic") and (sizes := self._measured(function, call)):
            self.edits[source.span(call)] = sizes
        elif not text or isinstance(parent, cst.AssignTarget):
            self.missing.append((node, name))
            self.edits[source.span(node)] = self._quoted_for(node, stand_in(f"`{name}` has no counterpart"))
        else:
            is_eager = short == "jit" and source.parents.get(above) in self.outline.eager
            self.edits[source.span(node)] = use("eager") if is_eager else self._quoted_for(node, text)
            if is_eager and (
                open_axes := eager.run_time(self.resolver, cst.ensure_type(source.parents[above], cst.FunctionDef))
            ):
                self.edits[source.span(call or node)] = f"{use('eager')}(run_time={open_axes})"
            elif call and short in _KEPT_KEYWORDS:
                self._drop_options(call, _KEPT_KEYWORDS[short], isinstance(above, cst.Decorator))
            elif call and text == use("empty_tensor") and function:
                self._give_device(call, function)

    def _quoted_for(self, node: cst.CSTNode, text: str) -> str:
        """Before Python 3.12, an f-string cannot hold its own kind of quote."""
        quotes = {each.end for each in self.source.ancestors(node) if isinstance(each, cst.FormattedString)}
        return text.replace('"', "'") if '"' in quotes else text

    def _measured(self, function: cst.FunctionDef | None, call: cst.Call) -> str:
        return eager.measured(self.resolver, function, call) if function and function in self.outline.eager else ""

    def _drop_options(self, call: cst.Call, kept: Collection[str], is_decorator: bool) -> None:
        """Those that only TileLang's compiler or tuner reads."""
        source = self.source
        stay = [arg for arg in call.args if not arg.keyword or arg.keyword.value in kept]
        if len(stay) < len(call.args) and not any(any(syntax.uses(self.resolver, source, arg)) for arg in stay):
            listed = ", ".join(source.text[source.span(arg).start : source.span(arg.value).end] for arg in stay)
            span = Span(source.span(call.func).end, source.span(call).end)
            self.edits[span] = f"({listed})" if stay or not is_decorator else ""

    def _give_device(self, call: cst.Call, function: cst.FunctionDef) -> None:
        tensors = [name for name, _ in eager.declarations(self.resolver, function)]
        if tensors and call.args:
            end = self.source.span(call.args[-1].value).end
            self.edits[Span(end, end)] = f", beside={tensors[0]}"

    def text_of(self, span: Span) -> str:
        """A part of the file, as rewritten."""
        position, parts = span.start, list[str]()
        for edit, text in self._outermost(span):
            parts += [self.source.text[position : edit.start], text]
            position = edit.end
        return "".join([*parts, self.source.text[position : span.end]])

    def _outermost(self, within: Span) -> list[tuple[Span, str]]:
        """The edits in a span, in order, without those that lie inside another. An insertion goes first."""
        found, reach = [], within.start
        for span in sorted(filter(within.contains, self.edits), key=lambda s: (s.start, s.start < s.end, -s.end)):
            if span.start >= reach:
                found.append((span, self.edits[span]))
                reach = span.end
        return found

    def launch(self, node: cst.With, kernel: Translated | str) -> None:
        """Replaces a `with T.Kernel` by a launch, or by an error that gives this reason."""
        source, indent = self.source, self.source.indent(node)
        if isinstance(kernel, str):
            self.edits[source.lines(node)] = f"{indent}{stand_in(kernel)}()\n"
            return
        sizes = [arg for arg in cst.ensure_type(node.items[0].item, cst.Call).args if not arg.keyword]
        grid = [arg.star + self.text_of(source.span(arg.value)) for arg in sizes] or ["1"]
        lines = [indent + check for check in kernel.checks]
        for function in kernel.launched:
            arguments = [function.name, host_text.tuple_of(grid), *kernel.arguments]
            lines.append(host_code.call(use("run_kernel"), arguments, indent, source.module.default_indent))
        self.edits[source.lines(node)] = "\n".join(lines) + "\n"

    def define(self, needed: dict[cst.With, dict[str, str]]) -> None:
        """Puts the globals that each launch needs above the first statement that needs them."""
        source, done = self.source, set[str]()
        for launch, definitions in needed.items():
            if lines := [f"{name} = {text}\n" for name, text in definitions.items() if name not in done]:
                start = source.lines_with_comments(source.top_statement(launch)).start
                self.edits[Span(start, start)] = "".join(lines) + "\n\n" + self.edits.get(Span(start, start), "")
            done.update(definitions)

    def references(self) -> list[Reference]:
        where = self.source.location(self.source.module)
        return [Reference(span, "text", where, text) for span, text in self._outermost(Span(0, len(self.source.text)))]

    def problems(self, references: list[Reference]) -> list[Diagnostic]:
        """A use with no counterpart refuses the file if it runs on import, or on the way to a kernel."""
        source, left, found = self.source, {each.span for each in references}, []
        support = support_in(lines_of(source.text))
        for node, name in (each for each in self.missing if source.span(each[0]) in left):
            function = syntax.owner(source, node)
            is_script = any(
                isinstance(each, cst.If) and "__name__" in source.code(each.test) for each in source.ancestors(node)
            )
            is_annotation = any(isinstance(each, cst.Annotation) for each in source.ancestors(node))
            is_needed = function in self.outline.around if function else not (is_script or is_annotation)
            reason = syntax.thread_level(name)
            error_code = "T109" if reason else "T106"
            if not is_needed and source.location(node).line in support:  # it serves only TileLang's own compiler
                continue
            code = error_code if is_needed else "W411"
            found.append(Diagnostic(code, reason or f"`{name}` has no counterpart in host code", source.location(node)))
        return found


def stand_in(reason: str) -> str:
    return f"{use('NotTranslated')}({json.dumps(reason)})"

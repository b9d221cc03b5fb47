"""Makes the launches of one variant: it lowers a trace, and schedules the graph."""

import functools
from typing import Any

from torch.utils import _pytree as pytree

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.torch import host
from translate.compiler.frontends.torch.host.checking import variables_read
from translate.compiler.frontends.torch.host.launches import launches_for, library_plans
from translate.compiler.frontends.torch.host.views import inverse
from translate.compiler.frontends.torch.host_loops import lower_loop
from translate.compiler.frontends.torch.job import Job
from translate.compiler.frontends.torch.lowering import LOWERINGS, Result, Tensors
from translate.compiler.frontends.torch.lowering.library import FASTER_IN_LIBRARY
from translate.compiler.frontends.torch.size_roles import Renamed, role_names
from translate.compiler.frontends.torch.symbols import Symbols
from translate.compiler.frontends.torch.tracing.sharing import refs_in
from translate.compiler.frontends.torch.tracing.steps import Given, Ref, Step, Trace
from translate.compiler.frontends.torch.tracing.unused_results import Results, is_used_code, partial_gradients
from translate.compiler.graph import graph
from translate.compiler.graph.builder import Builder
from translate.compiler.graph.in_place import in_place
from translate.compiler.graph.kernels.writer import RESERVED
from translate.compiler.graph.planning.scheduler import schedule
from translate.compiler.graph.reuse import reuse_memory
from translate.compiler.graph.sizes import ONE, HostSizes, Relearned, Size
from translate.compiler.graph.terms import Buffer
from translate.compiler.ir.naming import Namer
from translate.compiler.ir.schedule import Choice, Context
from translate.core.failure import Failure

# Whether a call like earlier ones only repeats their launches. Only Triton's launchers have the shortcuts for that.
REPLAY = Choice("replay", (False, True), default=False)


def variant_of(job: Job, trace: Trace, context: Context) -> host.Variant:
    try:
        return _variant_of(job, trace, context, {})
    except Renamed as renamed:
        return _variant_of(job, trace, context, renamed.wishes)


def _variant_of(job: Job, trace: Trace, context: Context, roles: dict[int, tuple[str, ...]]) -> host.Variant:
    namer = Namer({*RESERVED, *host.RESERVED})
    # A size is named after the first input that has it: arguments give the best names, and then weights.
    trace.inputs.sort(key=lambda given: (given.is_state, given.is_state and "weight" not in given.word))
    names = {given: namer.fresh(given.word, f"{given.word}_tensor") for given in trace.inputs}
    namer.taken |= {*trace.parameters, *variables_read(trace)}
    sizes = HostSizes(namer, roles)
    symbols = Symbols(trace, sizes, namer)
    while True:
        try:
            symbols.learn(trace.conditions)
            attempt = Context(schedule=job.schedule)
            program = _Lowering(job, trace, symbols, Builder(sizes, job.is_tf32, attempt), namer).run(names)
        except Relearned:
            continue
        only_launches = not (program.seeds or library_plans(program.forward) or trace.views)
        is_replayed = only_launches and attempt.choose(REPLAY, "call")
        context.offers.update(attempt.offers)
        return host.Variant(trace, program, symbols, sizes, namer, is_replayed)


class _Lowering:
    """One attempt to lower and schedule a trace. `Relearned` ends it, and the next starts afresh."""

    def __init__(self, job: Job, trace: Trace, symbols: Symbols, builder: Builder, namer: Namer) -> None:
        self.job, self.trace, self.symbols, self.g, self.namer = job, trace, symbols, builder, namer
        self.tensors = Tensors(builder)
        self.buffers: dict[graph.Node, Buffer] = {}

    def _input(self, ref: Ref, name: str) -> graph.Node:
        shape, order = self.symbols.shape(ref.shape), self.trace.orders.get(ref, range(len(ref.shape)))
        if ref in self.symbols.layouts:
            span, *strides = map(Size.of, self.symbols.layouts[ref])
            node = graph.Input((span,), ref.dtype, name=name)
            self.tensors.define(ref.number, self.g.strided(node, shape, [*strides, ONE]))
        else:
            node = graph.Input(tuple(shape[axis] for axis in order), ref.dtype, name=name)
            self.tensors.define(ref.number, self.g.permute(node, inverse(order)))
        self.buffers[node] = Buffer(name, node.shape, node.dtype)
        return node

    def _if_used(self, gradient: graph.Node, results: Results) -> graph.Node:
        """The gradient, or zeros if none of the results that it comes from was used."""
        is_used = self.g.fill((), graph.HostNumber(f"float({is_used_code(results)})"), "float32")
        return self.g.map("where", self.g.map("gt", is_used, 0.0), gradient, 0.0, dtype=gradient.dtype)

    def _step(self, step: Step, partial: dict[Ref, Results]) -> None:
        def value(each: Any) -> Any:
            if not isinstance(each, Ref):
                return self.symbols.number(each)
            node = self.tensors[each.number]
            return self._if_used(node, partial[each]) if each in partial else node

        g = self.g
        g.origin = step.origin
        args, options = pytree.tree_map(value, (step.args, step.options))
        results = [Result(self.symbols.shape(ref.shape), ref.dtype) if ref else None for ref in step.results]
        first = next(result for result in results if result)
        out = Result(first.shape, first.dtype, results[1:], is_absent=results[0] is None)
        if step.name in ("view", "_unsafe_view"):
            self.symbols.align(args[0].shape, out.shape)
        if step.kind == "view" and step.results[0]:
            self.tensors.view(step.results[0].number, step.args[0].number, step.name, out, args[1:], options)
            return
        if self.job.library_calls and step.name in FASTER_IN_LIBRARY:
            lowered = FASTER_IN_LIBRARY[step.name](g, out, *args)
        else:
            lowered = LOWERINGS[step.name](g, out, *args, **options)
        nodes = lowered if isinstance(lowered, list | tuple) else [lowered]
        assign = self.tensors.write if step.kind == "write" else self.tensors.define
        for n, (ref, node) in enumerate(zip(step.results, nodes, strict=False)):
            if ref:
                assert node
                assign(ref.number, g.expand(g.cast(node, ref.dtype), out.shape) if n == 0 else node)

    def _forward(self) -> None:
        steps, done = self.trace.forward, 0
        for loop in self.trace.loops:
            self._steps(steps[done : loop.first.start], {})
            (count,) = self.symbols.shape([loop.count])
            body = functools.partial(self._steps, steps[loop.body.start : loop.body.stop], {})
            lower_loop(self.g, self.tensors, loop, self.symbols.counters[loop.counter], count, body)
            done = loop.body.stop
        self._steps(steps[done:], {})

    def _steps(self, steps: list[Step], partial: dict[int, dict[Ref, Results]]) -> None:
        for n, step in enumerate(steps):
            try:
                self._step(step, partial.get(n, {}))
            except Unsupported as error:
                raise Failure(error.code, error.message, step.origin.line) from None

    def _result(self, ref: Ref, wish: str) -> tuple[Buffer, graph.Node]:
        """A new buffer for a tensor, and the tensor's latest value."""
        shape = self.symbols.shape(ref.shape)
        in_memory = tuple(shape[axis] for axis in self.trace.orders.get(ref, range(len(shape))))
        return Buffer(self.namer.fresh(wish), in_memory, ref.dtype), self.tensors[ref.number]

    def _gradients(self, names: dict[Given, str]) -> dict[Given, tuple[Buffer, graph.Node]]:
        """Inputs with one gradient, as the terms of a sum have, are given one tensor. So they are in torch."""
        distinct: dict[object, tuple[Buffer, graph.Node]] = {}
        found = {}
        for given, name in names.items():
            if ref := self.trace.input_gradients.get(given.ref):
                key = self.tensors[ref.number], ref.dtype, given.ref in self.trace.batched
                found[given] = distinct[key] = distinct.get(key) or self._result(ref, f"grad_{name}")
        return found

    def run(self, names: dict[Given, str]) -> host.Program:
        trace, sizes = self.trace, self.g.sizes
        inputs = {given: self._input(given.ref, name) for given, name in names.items()}
        self._forward()
        checks = list(self.g.checks)  # the backward pass would only repeat them
        given_refs = [given.ref for given in inputs]
        results = dict.fromkeys(refs_in((trace.result, [store.value for store in trace.stores])))
        # The entry returns an input itself, unless the backward kernels account for it.
        returned = [ref for ref in results if ref not in given_refs or ref in trace.output_gradients]
        viewed = dict.fromkeys(view.base for view in trace.views.values())
        hidden = [ref for ref in viewed if ref not in results and ref not in given_refs]
        values = {ref: self.tensors[ref.number] for ref in (*returned, *hidden, *given_refs)}
        incoming = {
            ref: self._input(grad, f"grad_out_{n + 1}" if n else "grad_out")
            for n, (ref, grad) in enumerate(trace.output_gradients.items())
        }
        self._steps(trace.backward, partial_gradients(trace).joined)
        # From here on nothing is learned about sizes, so names are handed out once.
        if not sizes.roles and (roles := role_names(values.values(), sizes)):
            raise Renamed(roles)
        outputs = {ref: self._result(ref, "out")[0] for ref in returned}
        bases = {ref: self._result(ref, "whole")[0] for ref in hidden}
        changed = {
            given: self._result(given.ref, f"new_{names[given]}")[0]
            for given, node in inputs.items()
            if values[given.ref] is not node and given.ref not in (*trace.orders, *trace.spaced)
        }
        gradients = self._gradients(names)
        self.buffers |= {seed: Buffer(self.namer.fresh("seed"), seed.shape, seed.dtype) for seed in self.g.seeds}
        wanted = {buffer: values[ref] for ref, buffer in (outputs | bases).items() if ref not in trace.views}
        for ref in trace.orders.keys() & outputs.keys() - trace.views.keys():
            wanted[outputs[ref]] = self.g.permute(values[ref], trace.orders[ref])
        wanted |= {buffer: values[given.ref] for given, buffer in changed.items()}
        if not (wanted or results):
            raise Failure("T107", f"`{self.job.entry}` neither returns nor changes a tensor")
        wanted |= {Buffer("is_valid", check.shape, check.dtype, check.message): check for check in checks}
        forward, backward = schedule(self.g, self.namer, self.buffers, [wanted, dict(gradients.values())])
        olds = {buffer: self.buffers[inputs[given]] for given, buffer in changed.items()}
        kept = {*wanted.keys() - olds.keys(), *(buffer for plan in backward for buffer in plan.read())}
        forward = in_place(forward, olds, kept)
        callers = {*self.buffers.values(), *wanted, *olds.values()}
        reuse_memory(backward, callers, [buffer for buffer, _ in gradients.values()], self.g.context)
        written = {buffer for plan in forward for buffer in plan.written()}
        return host.Program(
            inputs={given: self.buffers[node] for given, node in inputs.items()},
            seeds=[self.buffers[seed] for seed in self.g.seeds],
            outputs=outputs,
            bases=bases,
            changed={given: new if new in written else olds[new] for given, new in changed.items()},
            incoming={ref: self.buffers[node] for ref, node in incoming.items()},
            gradients={given: buffer for given, (buffer, _) in gradients.items()},
            forward=launches_for(forward, sizes, self.g.context),
            backward=launches_for(backward, sizes, self.g.context),
        )

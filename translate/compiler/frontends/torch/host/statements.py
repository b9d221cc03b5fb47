"""The statements that check what the kernels assume, allocate, and launch."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from translate.compiler.frontends.torch.host.kernel_names import KernelNames
from translate.compiler.frontends.torch.host.launches import Launch, LaunchLines, library_plans
from translate.compiler.frontends.torch.host.text import statement, targets, words
from translate.compiler.frontends.torch.job import Job
from translate.compiler.frontends.torch.symbols import Symbols
from translate.compiler.frontends.torch.tracing.steps import Given, Ref, Trace
from translate.compiler.graph.host_plans import LibraryPlan
from translate.compiler.graph.sizes import HostSizes
from translate.compiler.graph.terms import Buffer
from translate.compiler.ir.host_code import use
from translate.compiler.ir.naming import Namer


@dataclass
class Program:
    """The buffers and launches of the forward and backward passes."""

    inputs: dict[Given, Buffer]
    seeds: list[Buffer]
    outputs: dict[Ref, Buffer]
    bases: dict[Ref, Buffer]  # what several outputs are views of, if it is no output itself
    changed: dict[Given, Buffer]  # where the new values of inputs are, which may be where the old ones were
    incoming: dict[Ref, Buffer]  # the gradients of outputs
    gradients: dict[Given, Buffer]
    forward: Sequence[Launch]
    backward: Sequence[Launch]


@dataclass
class Variant:
    """All that is made for one kind of call."""

    trace: Trace
    program: Program
    symbols: Symbols
    sizes: HostSizes
    namer: Namer  # of its host functions' variables
    is_replayed: bool

    @property
    def packed_views(self) -> list[Ref]:
        """Those that the host code makes, and may have to pack."""
        return [ref for view in self.trace.views.values() for step in view.steps for ref in step.results if ref]

    @property
    def library_plans(self) -> list[LibraryPlan]:
        return library_plans([*self.program.forward, *self.program.backward])

    @property
    def batched(self) -> list[Given]:
        """The inputs whose leading axes, however many, are folded into the kernels' own."""
        return [given for given in self.program.inputs if given.ref in self.trace.batched]

    @property
    def permuted(self) -> dict[str, tuple[int, ...]]:
        """The arguments whose axes it takes in another order, by their code."""
        arguments = (given for given in self.trace.inputs if not given.is_state)
        return {given.code: given.order for given in arguments if given.ref in self.trace.orders}

    @property
    def rank(self) -> int:
        """The highest of any tensor that may have to be packed."""
        refs = [*(given.ref for given in self.program.inputs), *self.program.incoming, *self.packed_views]
        results = (buffer for plan in self.library_plans for buffer in plan.written())
        return max(1, *(len(each.shape) for each in refs), *(len(each.shape) for each in results))


class Statements:
    """Writes the lines of the host functions' bodies, without their indent. Its callers name it `w`."""

    def __init__(self, job: Job, variant: Variant, names: KernelNames, copying: str = "") -> None:
        """`copying` has the arguments that give `Gpu` its kernel."""
        self.program, self.sizes, self.names = variant.program, variant.sizes, names
        self.unit = job.indent
        self._job, self._orders = job, variant.trace.orders
        self.depth = 2 if job.backward else 1
        self._sources, self._copying = variant.symbols.sources, copying
        self._batched, self._symbols = variant.batched, variant.symbols
        self._numbers = variant.symbols.numbers
        self._counters = {each.name for each in variant.symbols.counters.values()}

    def opening(self, device: str) -> str:
        return f"gpu = {use('Gpu')}({device}{self._copying})"

    def call(self, before: str, arguments: Sequence[str]) -> list[str]:
        return statement(before, arguments, self.unit, self.depth)

    def dtype(self, buffer: Buffer) -> str:
        return f"{use('torch')}.{buffer.dtype}"

    def shape(self, buffer: Buffer) -> str:
        return f"[{', '.join(map(self.sizes.text, buffer.shape))}]"

    def launches(self, launches: Sequence[Launch], kept: Sequence[Buffer], is_backward: bool) -> list[str]:
        inputs = set(self.program.inputs.values())
        written = (buffer for launch in self.program.forward for buffer in launch.writes)
        saved = set(written) - inputs if is_backward else ()
        writer = LaunchLines(self._job, self.sizes, self.names, self.depth, is_backward)
        return writer.lines(launches, inputs, set(kept), saved)

    def _size_names(self, given: Given, wanted: Collection[str]) -> list[str]:
        """For each axis of an input, the variable that it gives, or `_`."""
        names = (self._sources.get((given, axis), "_") for axis in range(len(given.ref.shape)))
        return [name if name in wanted else "_" for name in names]

    def _layout_names(self, given: Given) -> list[str]:
        return [each.name for each in self._symbols.layouts.get(given.ref, ())]

    def taking(self, rest: list[str]) -> tuple[list[str], list[str]]:
        """The lines that pack the inputs and define the sizes that `rest` uses; and all the numbers that it uses."""
        lines: list[str] = []
        bound: list[str] = []
        derived = self._derived(words(rest))
        used = words([*rest, *(self.sizes.definitions[name] for name in derived)])
        for given, buffer in self.program.inputs.items():
            names = self._size_names(given, used)
            if f"{buffer.name}_given" in used:
                lines.append(f"{buffer.name}_given = {buffer.name}")
            if given in self._batched:
                lines += [f"leading = {buffer.name}.shape[:-1]"] if given is self._batched[0] else []
                lines.append(f"{buffer.name} = gpu.folded({buffer.name}, {len(buffer.shape)})")
            if set(names) - {"_"}:
                lines.append(f"{targets(names)} = {buffer.name}.shape")
            way = "writable" if self.program.changed.get(given) is buffer else "packed"
            order = self._orders.get(given.ref)
            if layout := self._layout_names(given):
                lines.append(f"{targets(layout)} = {use('span_and_strides')}({buffer.name})")
                lines.append(f"{buffer.name} = {use('memory_of')}({buffer.name}, gpu)")
            elif given not in self._batched:
                lines.append(f"{buffer.name} = gpu.{way}({buffer.name}{f'.permute{order}' if order else ''})")
            bound += [name for name in (*names, *layout) if name != "_"]
        lines += [f"{name} = {self.sizes.definitions[name]}" for name in derived]
        bound += ["leading"] if self._batched else []
        return lines, [*(name for name in self._numbers if name in used), *bound, *derived]

    def number_checks(self) -> list[str]:
        lines = []
        for name, number in self._numbers.items():
            first, *others = number.paths
            check = f"{use('expect_number')}({first}, {type(number.value).__name__})"
            lines.append(check if name == first else f"{name} = {check}")
            lines += [f"{use('expect')}({path}, {name})" for path in others]
        return lines

    def tensor_checks(self, device: str, used_sizes: Sequence[str]) -> list[str]:
        """The lines that check the inputs, and all that the kernels need of their sizes. `device` is a free name."""
        inputs = self.program.inputs
        lines = [f"{device} = {use('gpu_of')}({next(iter(inputs)).code})"]
        bound = set(self._numbers)
        required: list[str] = []
        for given, buffer in inputs.items():
            names = self._size_names(given, self._sources.values())
            expected = []
            for axis, text in enumerate(map(self.sizes.text, self._symbols.shape(given.ref.shape))):
                is_known = all(word in bound or word.isdigit() for word in words([text]))
                expected.append(text if is_known else "None")
                if not is_known and names[axis] == "_":  # it is checked once all sizes have values
                    required.append(f"{given.code}.shape[{axis}] == {text}")
            before = f"{targets(names)} = " if set(names) - {"_"} else ""
            arguments = [given.code, device, self.dtype(buffer), f"[{', '.join(expected)}]"]
            lines += statement(
                before + use("expect_rows" if given in self._batched else "expect_tensor"), arguments, self.unit, 1
            )
            if layout := self._layout_names(given):
                lines.append(f"{targets(layout)} = {use('span_and_strides')}({given.code})")
            bound.update(names)
        required += [f"{each.code}.shape[:-1] == {self._batched[0].code}.shape[:-1]" for each in self._batched[1:]]
        required += self.sizes.requirements
        limited = self.sizes.limited()
        if self._counters & words([*required, *limited, *self.sizes.definitions.values()]):
            raise NotImplementedError("a size depends on a loop's counter in a way that cannot be checked beforehand")
        derived = self._derived(words([*used_sizes, *required, *limited]))
        lines += [f"{name} = {self.sizes.definitions[name]}" for name in derived]
        lines += [f"{use('require')}({condition})" for condition in required]
        return lines + self._bound("max", limited, "< 2**31 - 2**16") + self._bound("min", derived, "> 0")

    def _bound(self, extreme: str, sizes: Sequence[str], bound: str) -> list[str]:
        if len(sizes) > 1:
            return statement(use("require"), sizes, self.unit, 1, (f"({extreme}(", f") {bound})"))
        return [f"{use('require')}({size} {bound})" for size in sizes]

    def _derived(self, used: set[str]) -> list[str]:
        """The derived sizes among these words, and those that they need, in the order of their definitions."""
        names: list[str] = []
        for name, text in reversed(self.sizes.definitions.items()):
            if name in used:
                used = used | words([text])
                names.insert(0, name)
        return names

"""The statements that check what the kernels assume, allocate, and launch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from translate.compiler.frontends.torch.host.kernel_names import KernelNames
from translate.compiler.frontends.torch.host.text import literal, statement, targets, words
from translate.compiler.frontends.torch.job import Job
from translate.compiler.frontends.torch.symbols import Symbols
from translate.compiler.frontends.torch.tracing.steps import Given, Ref
from translate.compiler.graph.plans import KernelCall, Plan
from translate.compiler.graph.sizes import HostSizes
from translate.compiler.graph.terms import Buffer
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use
from translate.compiler.ir.naming import Namer

Launches = Sequence[tuple[Plan, KernelCall]]


@dataclass
class Program:
    """The buffers and launches of the forward and backward passes."""

    inputs: dict[Given, Buffer]
    seeds: list[Buffer]
    outputs: dict[Ref, Buffer]
    bases: dict[Ref, Buffer]  # what several outputs are views of, if it is no output itself
    changed: dict[Given, Buffer]  # the new values of inputs
    incoming: dict[Ref, Buffer]  # the gradients of outputs
    gradients: dict[Given, Buffer]
    forward: Launches
    backward: Launches


class Statements:
    """Writes the lines of the host functions' bodies, without their indent. Its callers name it `w`."""

    def __init__(self, job: Job, program: Program, sizes: HostSizes, namer: Namer, views: Sequence[Ref]) -> None:
        """`views` are those that the host code makes, and may have to pack."""
        self.program, self.sizes = program, sizes
        self.names = KernelNames(job, namer)
        self.unit = job.indent
        self.is_contiguous = job.assumptions.is_contiguous
        self.depth = 2 if job.backward else 1
        self.copy = namer.fresh("copy_kernel")
        # A gradient may come in any layout, whatever is assumed of the arguments.
        self.needs_copies = bool(not self.is_contiguous or job.backward or program.changed or views)
        shapes = [buffer.shape for buffer in (*program.inputs.values(), *program.incoming.values())]
        self.rank = max(1, *map(len, shapes), *(len(ref.shape) for ref in views))

    def opening(self, device: str) -> str:
        copying = f", {self.copy}, rank={self.rank}" if self.needs_copies else ""
        return f"gpu = {use('Gpu')}({device}{copying})"

    def call(self, before: str, arguments: Sequence[str]) -> list[str]:
        return statement(before, arguments, self.unit, self.depth)

    def dtype(self, buffer: Buffer) -> str:
        return f"{use('torch')}.{buffer.dtype}"

    def shape(self, buffer: Buffer) -> str:
        return f"[{', '.join(map(self.sizes.text, buffer.shape))}]"

    def launches(self, launches: Launches, kept: Sequence[Buffer], is_backward: bool) -> list[str]:
        """Each buffer is allocated just before its first launch, and freed after its last unless it is `kept`."""
        lines: list[str] = []
        allocated: set[Buffer] = set()
        for n, (plan, launch) in enumerate(launches):
            lines.append("")
            for buffer in launch.writes:
                if buffer not in allocated:
                    allocated.add(buffer)
                    lines += self.call(f"{buffer.name} = gpu.empty", [self.shape(buffer), self.dtype(buffer)])
            if launch.tiles:
                lines.append(f"{targets(launch.tiles)} = {launch.choice}")
            name = self.names.add(plan, self._function(launch), is_backward)
            lines += self.call(name, ["gpu.stream", f"({launch.blocks},)", *launch.arguments])
            later = launches[n + 1 :]
            needed = {*kept, *(buffer for _, other in later for buffer in (*other.reads, *other.writes))}
            freed = dict.fromkeys(buffer.name for buffer in launch.reads if buffer in allocated - needed)
            if freed and later:
                lines.append(f"del {', '.join(freed)}")
        return lines

    def _function(self, launch: KernelCall) -> ir.Function:
        """Where the user has asked for no strides, it takes them only for views that have gaps."""
        packed = launch.packed if self.is_contiguous else ()
        parameters = (replace(each, is_contiguous=each.name.id in packed) for each in launch.function.parameters)
        return replace(launch.function, parameters=tuple(parameters))

    def checks(self, inputs: Sequence[Given], symbols: Symbols, rest: list[str]) -> tuple[list[str], list[str]]:
        """The lines that take the inputs and define the sizes that `rest` uses; and the sizes' names."""
        lines: list[str] = []
        bound: list[str] = []
        required: list[str] = []
        used = words(rest)
        for given in inputs:
            buffer = self.program.inputs[given]
            names = [symbols.sources.get((given, axis), "_") for axis in range(len(buffer.shape))]
            expected = []
            for axis, text in enumerate(map(self.sizes.text, buffer.shape)):
                is_known = all(word in bound or word.isdigit() for word in words([text]))
                expected.append(text if is_known else "None")
                if not is_known and names[axis] == "_":  # it is checked once all sizes have values
                    required.append(f"{buffer.name}.shape[{axis}] == {text}")
            if f"{buffer.name}_given" in used:
                lines.append(f"{buffer.name}_given = {buffer.name}")
            arguments = [buffer.name, literal(given.code), self.dtype(buffer), f"[{', '.join(expected)}]"]
            lines += self.call(f"{buffer.name} = gpu.take", arguments)
            if set(names) - {"_"}:
                lines.append(f"{targets(names)} = {buffer.name}.shape")
            bound += [name for name in names if name != "_"]
        required += [*self.sizes.requirements, *self.sizes.limit()]
        derived = self._derived(words([*rest, *required]))
        lines += [f"{name} = {self.sizes.definitions[name]}" for name in derived]
        if derived:
            required.append(f"min({', '.join(derived)}) > 0" if len(derived) > 1 else f"{derived[0]} > 0")
        lines += [f"{use('require')}({condition})" for condition in required]
        return lines, [*bound, *derived]

    def _derived(self, used: set[str]) -> list[str]:
        """The derived sizes among these words, and those that they need, in the order of their definitions."""
        names: list[str] = []
        for name, text in reversed(self.sizes.definitions.items()):
            if name in used:
                used = used | words([text])
                names.insert(0, name)
        return names

"""The statements that check what the kernels assume, allocate, and launch."""

from collections.abc import Sequence
from dataclasses import dataclass

from translate.frontends.host_code import use
from translate.frontends.torch.host.kernel_names import KernelNames
from translate.frontends.torch.host.text import literal, statement, targets, words
from translate.frontends.torch.job import Job
from translate.frontends.torch.plans import Launch, Plan
from translate.frontends.torch.sizes import Sizes
from translate.frontends.torch.symbols import Symbols
from translate.frontends.torch.terms import Buffer
from translate.frontends.torch.tracing.steps import Given, Ref
from translate.ir.naming import Namer

Launches = Sequence[tuple[Plan, Launch]]


@dataclass
class Program:
    inputs: dict[Given, Buffer]
    seeds: list[Buffer]
    outputs: dict[Ref, Buffer]
    changed: dict[Given, Buffer]  # the new values of inputs
    incoming: dict[Ref, Buffer]  # the gradients of outputs
    gradients: dict[Given, Buffer]
    forward: Launches
    backward: Launches


class Statements:
    def __init__(self, job: Job, program: Program, sizes: Sizes, namer: Namer) -> None:
        self.program, self.sizes, self.names, self.unit = program, sizes, KernelNames(job, namer), job.indent
        self.depth = 2 if job.backward else 1
        self.copy = namer.fresh("copy_kernel")
        self.rank = max(1, *(len(each.shape) for each in (*program.inputs.values(), *program.incoming.values())))

    def opening(self, buffer: Buffer) -> str:
        return f"gpu = {use('Gpu')}({buffer.name}.device, {self.copy}, rank={self.rank})"

    def call(self, before: str, arguments: Sequence[str]) -> list[str]:
        return statement(before, arguments, self.unit, self.depth)

    def dtype(self, buffer: Buffer) -> str:
        return f"{use('torch')}.{buffer.dtype}"

    def shape(self, buffer: Buffer) -> str:
        return f"[{', '.join(map(self.sizes.text, buffer.shape))}]"

    def launches(self, launches: Launches, kept: Sequence[Buffer], is_backward: bool) -> list[str]:
        lines, made = list[str](), list[Buffer]()
        for n, (plan, launch) in enumerate(launches):
            lines.append("")
            for buffer in (each for each in launch.writes if each not in made):
                made.append(buffer)
                lines += self.call(f"{buffer.name} = gpu.empty", [self.shape(buffer), self.dtype(buffer)])
            lines += [f"{targets(launch.tiles)} = {launch.choice}"] if launch.tiles else []
            name = self.names.add(plan, launch.function, is_backward)
            lines += self.call(name, ["gpu.stream", f"({launch.blocks},)", *launch.arguments])
            later = {each for _, other in launches[n + 1 :] for each in (*other.reads, *other.writes)}
            done = dict.fromkeys(each.name for each in launch.reads if each in made and each not in (*later, *kept))
            lines += [f"del {', '.join(done)}"] if done and launches[n + 1 :] else []
        return lines

    def checks(self, inputs: Sequence[Given], symbols: Symbols, rest: list[str]) -> tuple[list[str], list[str]]:
        """The lines that take the inputs and define the sizes, and the sizes' names."""
        lines, bound, required = list[str](), list[str](), list[str]()
        for given in inputs:
            buffer, expected = self.program.inputs[given], list[str]()
            names = [symbols.sources.get((given, axis), "_") for axis in range(len(buffer.shape))]
            for axis, text in enumerate(map(self.sizes.text, buffer.shape)):
                is_known = all(word in bound or word.isdigit() for word in words([text]))
                expected.append(text if is_known else "None")
                required += [] if is_known or names[axis] != "_" else [f"{buffer.name}.shape[{axis}] == {text}"]
            lines += [f"{buffer.name}_given = {buffer.name}"] * (given in self.program.changed)
            lines += self.call(
                f"{buffer.name} = gpu.take",
                [buffer.name, literal(given.code), self.dtype(buffer), f"[{', '.join(expected)}]"],
            )
            lines += [f"{targets(names)} = {buffer.name}.shape"] if set(names) - {"_"} else []
            bound += [name for name in names if name != "_"]
        required += [*self.sizes.requirements, *self.sizes.limit()]
        used, defined = words([*rest, *required]), list[str]()
        for name, text in reversed(self.sizes.definitions.items()):
            if name in used:
                used |= words([text])
                defined.insert(0, name)
        lines += [f"{name} = {self.sizes.definitions[name]}" for name in defined]
        required += [f"min({', '.join(defined)}) > 0" if defined[1:] else f"{defined[0]} > 0"] if defined else []
        return [*lines, *(f"{use('require')}({each})" for each in required)], [*bound, *defined]

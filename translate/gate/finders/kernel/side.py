"""A file of kernels in a worker: a source on the GPU, or a translation."""

import contextlib
import gc
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from translate.core.failure import Failure
from translate.gate import simulation, tensors
from translate.gate.case import Array, Case
from translate.gate.finders.kernel import closures, settings
from translate.gate.observation import CallLog, Observation, Prepared
from translate.gate.side import EXAMPLE_MODE, LaunchSide
from translate.gate.toolkits import Mode, Runner
from translate.gate.toolkits.launchers import LauncherRunner
from translate.gate.toolkits.launches import tensors_in
from translate.workers import loading


class KernelSide(LaunchSide):
    def __init__(self, file: loading.Subject, arch: str, whole: bool, on_gpu: bool) -> None:
        """With `whole`, its host code is loaded too."""
        super().__init__(file, arch, on_gpu)
        self._changed = contextlib.ExitStack()
        self._made = defaultdict[str, dict[str, int]](dict)  # by name, the position of the kernel for each closure
        self._largest: dict[str, tuple[int, Any, Sequence[int], Sequence[Any]]] = {}  # each kernel's, in the examples
        self.runner = self._runner(file.language, str(file.path), bool(file.beside))
        # The file's host code may call into files that are still in the source language.
        # Triton's host code also asks its driver as it is loaded, and passes objects of its own.
        has_own_objects = (file.beside or file.language) == "triton"
        own = str(file.path) if file.beside == file.language else ""
        self._other = self._runner(file.beside, own, False) if file.beside and (whole or has_own_objects) else None
        self._callers = (self._other or self.runner) if has_own_objects else None
        if isinstance(self.runner, LauncherRunner):
            self.runner.callers = self._callers
        with self.blaming("load"):
            self.module = loading.load(file, whole, self.runner.own_decorators)
            self.runner.adopt(self.module, file.kernels)

    def _instances(self, name: str) -> list[Any]:
        """Without those that were made for single cases, of which the two sides have different ones."""
        made = set(self._made[name].values())
        return [kernel for position, kernel in enumerate(self.runner.instances(name)) if position not in made]

    def instantiate(self, name: str, place: int, closure: dict[str, Any]) -> int:
        """Makes a kernel that a function of the file would make. Returns its position among those of its name."""
        values = {key: settings.as_member(self.runner.native(value)) for key, value in closure.items()}
        before = len(self.runner.instances(name))
        gc.disable()  # nothing refers to it until it is adopted
        try:
            with self.blaming("rejected"):
                variables = closures.as_variables(values)
                loading.make_inner(self.file, self.module, name, place, variables, self.runner.own_decorators)
        finally:
            self.runner.adopt(self.module, self.file.kernels)
            gc.enable()
        if len(self.runner.instances(name)) == before:
            raise Failure("load", f"no function of the file defines a kernel named `{name}`")
        return before

    def configure(self, changes: list[settings.Change]) -> None:
        """Gives module-level values these in place of their own, and has every kernel read them again."""
        self._changed.close()
        for change in changes:
            self._changed.enter_context(change.applied(self.module, self._callers.native if self._callers else None))
        self.runner.forget_values()

    def _kernel(self, case: Case) -> Any:
        name = case.kernel
        if case.closure is not None:
            made, key = self._made[name], f"{case.instance} {case.closure}"
            if key not in made:
                made[key] = self.instantiate(name, case.instance, case.closure)
            return self.runner.instances(name)[made[key]]
        found = self._instances(name)
        if case.instance >= len(found):
            message = f"loading the file made {len(found)} kernels named `{name}`, and the source made more"
            raise Failure("load", message)
        return found[case.instance]

    def _simulate(self, case: Case, mode: Mode) -> Observation:
        return simulation.simulate(self.runner, self._kernel(case), case, mode)[0]

    def _as_function(self, case: Case) -> Callable[[dict[str, Any]], Any]:
        kernel, stream = self._kernel(case), torch.cuda.current_stream()
        return lambda arguments: self.runner.launch(kernel, stream, case.grid, list(arguments.values()))

    def _run_on_gpu(self, case: Case, arguments: dict[str, Any]) -> None:
        with contextlib.nullcontext() if case.is_example else self.runner.limited_compiler():
            self._as_function(case)(arguments)

    def build(self, case: Case) -> CallLog:
        return self._log_of(case.kernel, [self.runner.build(self._kernel(case), case.place())])

    def prepare(self, name: str, case: Case | None) -> Prepared | None:
        if case or name not in self._largest:
            return super().prepare(name, case)
        _, kernel, grid, arguments = self._largest[name]
        stream = torch.cuda.current_stream()
        self._start_timing(lambda: self.runner.launch(kernel, stream, grid, arguments), arguments)
        return Prepared(f"grid {tuple(grid)}, ({', '.join(map(_shown, arguments))})")

    def try_toolkit(self) -> None:
        """Fails where the toolkit cannot run any kernel on this GPU or driver."""
        with self.blaming("rejected"):
            out = torch.zeros(1, device="cuda")
            self.runner.launch(self.runner.trivial_kernel(), torch.cuda.current_stream(), (1,), [out])
            torch.cuda.synchronize()

    def example(self, expression: str) -> dict[str, Array]:
        self.runner.intercept(self._on_launch)
        if self._other:
            self._other.intercept(self._on_other_launch)
        try:
            return super().example(expression)
        finally:
            self.runner.intercept(None)
            if self._other:
                self._other.intercept(None)
            self.runner.adopt(self.module, self.file.kernels)

    def _on_launch(self, kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        self._has_launched = True
        if self.on_gpu and (identity := self.runner.identify(kernel)):
            name, _ = identity
            size = sum(tensor.numel() for tensor in tensors_in(by_name(self.runner, kernel, arguments)).values())
            if size > self._largest.get(name, (0,))[0]:
                self._largest[name] = size, kernel, grid, arguments
        # Hardware forgives a source some of what is undefined. The target gets no such benefit.
        with self._unwatched():
            self._launch(self.runner, kernel, stream, grid, arguments, lenient=not self.file.beside)

    @contextlib.contextmanager
    def _unwatched(self) -> Iterator[None]:
        """A launcher's own kernel may be in the language of the files around it."""
        if self._other:
            self._other.intercept(None)
        try:
            yield
        finally:
            if self._other:
                self._other.intercept(self._on_other_launch)

    def _on_other_launch(self, kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        assert self._other
        if isinstance(self.runner, LauncherRunner) and (plain := self.runner.standing_for(kernel)):
            self._on_launch(plain, stream, grid, arguments)
        elif self._other.owns(kernel):
            self._launch(self._other, kernel, stream, grid, arguments, lenient=True)
        else:  # a helper of the user's launches one of ours
            self._on_launch(kernel, stream, grid, arguments)

    def _launch(
        self, runner: Runner, kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any], lenient: bool
    ) -> None:
        if self.on_gpu:
            runner.launch(kernel, stream, grid, arguments)
        else:
            named = by_name(runner, kernel, arguments)
            if self._callers:
                named = {name: self._callers.portable(value) for name, value in named.items()}
            arrays = tensors.as_arrays(named)
            runner.simulate(kernel, tensors.as_grid(grid), arrays, replace(EXAMPLE_MODE, lenient=lenient))


def by_name(runner: Runner, kernel: Any, arguments: Sequence[Any]) -> dict[str, Any]:
    return dict(zip(runner.parameters(kernel), map(tensors.from_any_library, arguments), strict=False))


def _shown(argument: Any) -> str:
    if isinstance(argument, torch.Tensor):
        return f"{tensors.dtype_name(argument)}{list(argument.shape)}"
    return "[...]" if isinstance(argument, list) else str(argument)

"""Translates a model's distinct submodules, from the largest down, and puts the translations in their places."""

import contextlib
import importlib.util
import os
import sys
import tempfile
import types
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

import torch

from translate.commands.pipeline import translate_file
from translate.commands.subclassing import stem_of
from translate.core.results import Json
from translate.live import kinds
from translate.live.kinds import Named
from translate.live.recording import Recording
from translate.live.watching import run_examples

M = TypeVar("M", bound=torch.nn.Module)


def fuse(
    model: M,
    example_inputs: Any,
    *,
    target: str = "triton",
    output: str | os.PathLike[str] = "fused",
    overwrite: bool = False,
    library_calls: bool = False,
    precision: str | None = None,
    min_speed: float | None = None,
    progress: Callable[[str, str], None] | None = None,
) -> M:
    """Writes and checks kernels for the model's distinct submodules, and returns the model with them in place.

    `example_inputs` is a tuple of arguments, a dict of keywords, a function that is given the model, or a list of
    those. `output` is a folder, which gets a file for each kind of submodule. docs/from-torch.md describes the rest.
    """
    folder = Path(output)
    folder.mkdir(parents=True, exist_ok=True)
    options = {"target": target, "library_calls": library_calls, "precision": precision, "min_speed": min_speed}
    with tempfile.TemporaryDirectory(prefix="translate-") as scratch:
        job = _Job(model, example_inputs, folder, Path(scratch), overwrite, options | {"progress": progress})
        waiting = kinds.worth_trying({"": model})
        while waiting:
            waiting = kinds.worth_trying(kinds.children_of(job.try_all(waiting)))
    for module, kind in job.replacements:
        module.__class__ = kind
    if left := [each for each in job.reports if not each["output"]]:
        causes = "".join(f"\n  {each['class']}: {each['cause']}" for each in left)
        warnings.warn(f"these submodules are not fused as a whole:{causes}", stacklevel=2)
    return model


@dataclass
class _Job:
    model: torch.nn.Module
    examples: Any
    folder: Path
    scratch: Path
    overwrite: bool
    options: dict[str, Any]
    reports: list[Json] = field(default_factory=list)
    loaded: dict[type, types.ModuleType] = field(default_factory=dict)  # the latest output for each class
    replacements: list[tuple[torch.nn.Module, type]] = field(default_factory=list)

    def try_all(self, modules: Named) -> Named:
        """Returns those that stay as they are."""
        groups = [(each, Recording(_class_of(each).__name__, self.scratch)) for each in kinds.by_kind(modules)]
        recordings = {id(module): recording for group, recording in groups for module in group.values()}

        def record(module: torch.nn.Module, args: Any, kwargs: Any) -> Callable[[Any], None] | None:
            if recording := recordings.get(id(module)):
                recording.add(module, args, kwargs)
            return recording.note_result if recording else None

        run_examples(self.model, self.examples, record)
        left: Named = {}
        for group, recording in groups:
            if not (recording.examples or recording.problem):  # the examples never call it
                left |= group
                continue
            file, cause = self._translate(group, recording)
            self.reports.append({"class": _class_of(group).__name__, "output": file, "cause": cause})
            left |= {} if file else group
        return left

    def _translate(self, group: Named, recording: Recording) -> tuple[Path | None, str]:
        """The file that was written, or why none was."""
        kind = _class_of(group)
        if kind.__module__ == "__main__" or kind.__qualname__ != kind.__name__:
            return None, "its class has to be at the top level of a module that can be imported"
        if recording.problem:
            return None, recording.problem
        if (earlier := self.loaded.get(kind)) and not self._unserved(group, earlier):
            return self._replace(group, earlier), ""
        namesakes = len({each["output"] for each in self.reports if each["class"] == kind.__name__} - {None})
        file = (
            self.folder / f"{stem_of(kind.__name__)}{f'_{namesakes + 1}' * bool(namesakes)}_{self.options['target']}.py"
        )

        def translated(**more: Any) -> Json:
            given = {"entry": f"{kind.__module__}:{kind.__name__}", "backward": recording.needs_gradients}
            options: dict[str, Any] = self.options | given | more
            return translate_file(None, source="torch", examples=recording.examples, output=file, **options)

        if file.exists() and not self.overwrite:
            result = translated(check=True)
            if result["exit_code"]:
                return None, f"{file} exists, and is not this translation; give overwrite=True"
        else:
            result = translated(draft=True)
            if not result["exit_code"]:
                # The check takes far longer, so it is first seen whether the kernels would serve every call.
                (draft := self.scratch / f"draft_{len(self.reports)}.py").write_text(result["text"], "utf-8")
                if cause := self._unserved(group, _load(draft)):
                    return None, cause
                result = translated(overwrite=self.overwrite)
            if result["exit_code"]:
                return None, next(each["message"] for each in result["diagnostics"] if each["severity"] == "error")
        self.loaded[kind] = _load(file)
        return self._replace(group, self.loaded[kind]), ""

    def _replace(self, group: Named, output: types.ModuleType) -> Path:
        fused = getattr(output, _class_of(group).__name__)
        self.replacements += [(module, fused) for module in group.values()]
        return Path(str(output.__file__))

    def _unserved(self, group: Named, draft: Any) -> str:
        """Why a call of one of these modules would fall back. The draft's checks run, and its kernels do not."""
        causes = []

        def choose_none(checks: Sequence[Callable[..., None]], *arguments: Any) -> None:
            objections = [draft.objection(check, arguments) for check in checks]
            is_empty = any(not each.numel() for each in arguments if isinstance(each, torch.Tensor))
            if all(objections) and not is_empty:
                causes.append(f"one file cannot serve all its calls: {'; '.join(dict.fromkeys(objections))}")

        kind = _class_of(group)
        with contextlib.ExitStack() as undo:
            undo.enter_context(mock.patch.object(draft, "choose_variant", choose_none))
            undo.enter_context(mock.patch.object(draft, "is_in_interpreter", lambda: True))  # it may be on the CPU
            for module in group.values():
                undo.callback(setattr, module, "__class__", kind)
                module.__class__ = getattr(draft, kind.__name__)
            run_examples(self.model, self.examples, lambda *call: None)
        return next(iter(causes), "")


def _class_of(group: Named) -> type:
    return type(next(iter(group.values())))


def _load(file: Path) -> types.ModuleType:
    spec = importlib.util.spec_from_file_location(f"fused_{file.stem}", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    exec(compile(file.read_bytes(), str(file), "exec"), vars(module))  # a loader would leave bytecode behind
    return module

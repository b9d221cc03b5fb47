"""One file, from its path to a checked translation on disk."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from translate import debugging, gaps, judging, mismatches, output, results
from translate.convert import TRACED, Draft, check_direction, convert
from translate.diagnostics import Diagnostic, Location, Refusal, refuse
from translate.options import Settings, settings_for


def translate_file(
    path: str | os.PathLike[str],
    *,
    source: str = "cutile",
    target: str = "triton",
    output: str | os.PathLike[str] | None = None,
    examples: Sequence[str] = (),
    run: str | None = None,
    arch: str | None = None,
    require_gpu: bool = False,
    min_speed: float | None = None,
    tolerance: float | None = None,
    timeout: float | None = None,
    jobs: int | None = None,
    draft: bool = False,
    diff: bool = False,
    check: bool = False,
    overwrite: bool = False,
    entry: str | None = None,
    backward: bool = False,
    precision: str | None = None,
    sanitize: bool = False,
    dump: str | os.PathLike[str] | None = None,
    progress: Callable[[str, str], None] | None = None,
) -> dict[str, Any]:
    """Translates one file, and returns what `--json` prints. A refusal is a result, and raises nothing.

    `progress` is called with the name of a stage and a detail. docs/reference.md describes the rest.
    """
    file = Path(path)
    result = results.outline(file) | {"output": None, "reproducer": None}
    result |= {"direction": f"{source}-to-{target}", "checked": None, "kernels": [], "text": None, "diff": None}
    given = {"examples": examples, "run": run, "arch": arch, "require_gpu": require_gpu, "min_speed": min_speed}
    given |= {"entry": entry, "backward": backward, "precision": precision}
    found: list[Diagnostic] = []
    with results.collecting(found, file):
        check_direction(source, target, is_one_file=True)
        if file.is_dir():
            raise refuse("T001", "this is a folder, which `translate_folder` takes", Location(str(file)))
        settings = settings_for(
            file, source=source, target=target, tolerance=tolerance, timeout=timeout, jobs=jobs, **given
        )
        destination = Path(output) if output else file.with_name(f"{file.stem}_{target}.py")
        work = _Translation(file, settings, destination, progress or (lambda stage, detail: None), result, found)
        work.dump = debugging.dump_folder(dump)
        work.draft(diff) if draft else work.compare() if check else work.checked(diff, overwrite, sanitize)
    return results.concluded(result, found)


class _Translation:
    def __init__(
        self,
        file: Path,
        settings: Settings,
        destination: Path,
        progress: Callable[[str, str], None],
        result: results.Json,
        found: list[Diagnostic],
    ) -> None:
        self.file, self.settings, self.options, self.destination = file, settings, settings.for_file(file), destination
        self.progress, self.result, self.found = progress, result, found
        self.dump: Path | None = None

    def _convert(self, text: str | None = None) -> Draft:
        self.progress("convert", self.file.name)
        moves = self.destination.resolve().parent != self.file.resolve().parent
        options = self.options
        given = {name: getattr(options, name) for name in ("examples", "entry", "backward", "precision")}
        draft = convert(
            self.file, options.source, options.target, moves, options.arch, dump=self.dump, text=text, **given
        )
        self.found += draft.warnings
        return draft

    def _finish(self, draft: Draft, notes: list[str], diff: bool) -> str:
        header = [judging.origin_line(self.file, self.options.source), *notes]
        text = output.with_header(draft.text, header, draft.newline)
        if diff:
            self.result["diff"] = output.diff(draft.source_text, text, str(self.file), str(self.destination))
        return text

    def draft(self, diff: bool) -> None:
        notes = ["UNVERIFIED DRAFT: nothing was compiled, run or timed."]
        try:
            draft = self._convert()
        except Refusal as refusal:
            has_code = self.options.source != TRACED and all(each.code != "T101" for each in refusal.diagnostics)
            has_code &= all(each.exit_status == 1 for each in refusal.diagnostics)
            if not (partial := has_code and gaps.draft_with_gaps(self.file, refusal.diagnostics, self._convert)):
                raise
            self.found += refusal.diagnostics
            draft, notes = (
                partial[0],
                [*notes, "INCOMPLETE: write each part that is marked GAP, and then verify.", *partial[1]],
            )
        self.result |= {"status": "draft", "text": self._finish(draft, notes, diff)}

    def compare(self) -> None:
        draft, where = self._convert(), Location(str(self.destination))
        if not self.destination.is_file():
            raise refuse("T008", "the output is missing", where)
        written = self.destination.read_bytes().decode(draft.encoding, errors="replace")
        if output.without_header(written) != draft.text:
            raise refuse("T008", f"the output is not what {self.file.name} translates to", where)
        self.result["status"] = "up_to_date"

    def checked(self, diff: bool, overwrite: bool, sanitize: bool) -> None:
        output.check_destination(self.destination, self.file, overwrite)
        draft = self._convert()
        extra = {"recorded": self._recorded(), "crews": self.options.jobs or 8, "progress": self.progress}
        verdict = judging.judge(self.file, draft, self.options, self.dump, saves_mismatch=True, **extra)
        summary, mismatch = verdict.pop("summary"), verdict.pop("mismatch", None)
        self.result |= verdict
        if any(each["code"] == "G202" for each in verdict["diagnostics"]):
            self.result["reproducer"] = self._reproducer(draft, mismatch)
        if results.exit_code_of(verdict["diagnostics"]):
            return
        if sanitize:
            with self._on_disk(draft) as copy:
                entry = draft.kernels[0].name * (self.options.source == TRACED)
                self.found += debugging.sanitize(copy, self.file, self.options, entry, verdict["checked"]["gpu"])
            if any(each.exit_status for each in self.found):
                return
        if not str(self.destination.resolve()).isascii():
            self.found.append(Diagnostic("W405", "the output's path is not ASCII", Location(str(self.destination))))
        data = self._finish(draft, summary, diff).encode(draft.encoding)
        output.write(self.destination, data, output.mode_of(self.file), overwrite)
        self.result |= {"status": judging.status_of(verdict["kernels"]), "output": str(self.destination)}

    @contextlib.contextmanager
    def _on_disk(self, draft: Draft) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="translate-") as folder:
            (copy := Path(folder, "draft.py")).write_bytes(draft.text.encode(draft.encoding))
            yield copy

    def _reproducer(self, draft: Draft, mismatch: object) -> str | None:
        """What came of torch has no kernels to pair, so it is shrunk as anyone's port is."""
        if self.options.source != TRACED:
            return mismatches.save(mismatch, self.file, None, self.options, self.dump)
        from translate import scanning, verifying
        from translate.gate.ports.check import check

        with self._on_disk(draft) as copy, contextlib.suppress(Refusal):
            files = scanning.read(self.file), scanning.read(copy)
            mismatch = (
                check(verifying.job_for(*files, self.options, self.file, saves_mismatch=True)).kernels[0].mismatch
            )
        return mismatches.save(mismatch, self.file, draft.text, self.options, self.dump)

    def _recorded(self) -> object:
        if not self.options.run:
            return {}
        from translate.gate import recording

        self.progress("record", self.options.run)
        digest = output.digest_of(self.file)
        with tempfile.TemporaryDirectory(prefix="translate-") as folder:
            found = recording.record(self.options, self.settings.run_folder, Path(folder), [digest], ())
            self.found += found.diagnostics
            return recording.choose(found.cases[digest])

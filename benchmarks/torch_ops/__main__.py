"""Compares translations of torch's ops with eager torch: on a GPU if there is one, and else in the simulators.

    python benchmarks/torch_ops elementwise --dtypes float32 int8 --targets triton cutile tilelang
    python benchmarks/torch_ops general --samples 3 --shard 0/8 --backward

`elementwise` runs OpInfo's unary and binary ops, and calls with plain numbers, on every pair of edge values. Many ops
share one kernel. `general` runs OpInfo's samples of all other ops: as they are, then with ties, NaN, infinities,
indices out of range and other sizes. Drafts are compared, so the gate hides nothing.

A refusal, or a guard that raises, is counted. A `WRONG` line is a silent difference that judging.py does not explain,
or a result where torch raises. That is tried only in the simulators, since an assertion on a GPU ends the process.
A `FAILED` line is any other error. The exit status is 1 if there is either.
"""

import argparse
import contextlib
import itertools
import os
import re
import sys
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import judging
import running
import samples
import torch
from running import DEVICE, ON_GPU, Function, Source
from samples import Sample
from torch import Tensor

from translate.core.diagnostics import Refusal
from translate.gate.finders.function.values import default_dtype

_BATCH = 40  # elementwise ops in one function


class Sweep:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder = options, folder
        self.is_elementwise = options.part == "elementwise"
        self.counts: Counter[str] = Counter()

    def note(self, outcome: str, *words: object) -> None:
        self.counts[outcome] += 1
        if outcome.isupper() or self.options.verbose:
            print(outcome, re.sub(r"\s+", " ", " | ".join(map(str, words)))[:700], flush=True)

    def source(self, batch: Sequence[Sample]) -> Source:
        return Source(batch, self.folder, self.options.backward)

    def is_valid(self, source: Source) -> bool:
        """Whether torch itself takes the call."""
        try:
            source.results(source.eager, source.tensors, "cpu")
        except Exception:
            return False
        return True

    def units(self) -> Iterator[list[Sample]]:
        """The samples of each translation in this shard. Every op has had its first before any has its second."""
        options = self.options
        dtypes = [getattr(torch, name) for name in options.dtypes]
        if self.is_elementwise:
            for dtype in dtypes:
                chosen = [each for each in samples.elementwise(dtype, options.seed) if re.search(options.ops, each.op)]
                batches = [chosen[start : start + _BATCH] for start in range(0, len(chosen), _BATCH)]
                yield from batches[options.shard[0] :: options.shard[1]]
            return
        ops = [op for op in samples.op_infos() if re.search(options.ops, op.full_name)]
        ops = ops[options.shard[0] :: options.shard[1]]
        lists = [samples.general(op, dtype, options.seed)[: options.samples] for dtype in dtypes for op in ops]
        own = [each for dtype in dtypes for each in samples.written_out(dtype) if re.search(options.ops, each.op)]
        yield from ([sample] for sample in own[options.shard[0] :: options.shard[1]])
        for row in itertools.zip_longest(*lists):
            yield from ([sample] for sample in row if sample)

    def run(self, batch: list[Sample]) -> None:
        batch = [sample for sample in batch if self.is_valid(self.source([sample]))]
        accepted: list[Sample] = []
        module = None
        while batch and not module:  # a refusal names the first line that it meets
            source = self.source(batch)
            try:
                module = source.read()
            except Refusal as refusal:
                problem = refusal.diagnostics[0]
                at = source.sample_at(problem.location.line)
                for sample in batch if at is None else [batch[at]]:
                    self.note("refused", sample, problem.message)
                accepted += batch[: at or 0]
                batch = [] if at is None else batch[at + 1 :]
            except Exception as error:
                self.note("FAILED", batch[0], f"{type(error).__name__}: {error}")
                return
        if accepted:
            self.run(accepted + batch)
            return
        for target in self.options.targets if module else ():
            try:
                self._compare(source, source.translated(module, target), target)
            except Exception as error:
                self.note("FAILED", target, batch[0], f"{type(error).__name__}: {str(error)[-400:]}")

    def _compare(self, source: Source, function: Function, target: str) -> None:
        resizes = self.options.resizes * (4 if source.samples[0].is_written_out else 1)
        cases = samples.variants(source.tensors, self.options.seed, resizes)
        for name, tensors in itertools.islice(cases, 1 if self.is_elementwise else None):
            where = target, source.samples[0], name
            try:
                eager = [source.results(source.eager, tensors, "cpu")]
            except Exception as error:
                if not ON_GPU and judging.has_to_raise(error):
                    with contextlib.suppress(Exception):
                        source.results(function, tensors, DEVICE)
                        self.note("WRONG", *where, f"torch raises: {error}")
                continue
            if ON_GPU:
                with contextlib.suppress(RuntimeError):  # it lacks some ops for some dtypes
                    eager.insert(0, source.results(source.eager, tensors, DEVICE))
            try:
                found = source.results(function, tensors, DEVICE)
            except ValueError as error:
                if type(error).__name__ != "Unsupported":
                    raise
                self.note("guarded", *where, error)
                continue
            self._judge(source, tensors, found, eager, target, name)

    def _judge(
        self,
        source: Source,
        tensors: list[Tensor],
        found: list[list[Tensor]],
        eager: list[list[list[Tensor]]],
        target: str,
        name: str,
    ) -> None:
        for at, sample in enumerate(source.samples):
            own = list(sample.tensors) if self.is_elementwise else tensors
            exact = self._exact(sample, own)
            problems = []
            for n, result in enumerate(found[at]):
                is_gradient = self.options.backward and n >= len(found[at]) - len(own)
                answers = judging.Answers([each[at][n] for each in eager], exact[n] if exact else None, is_gradient)
                if problem := judging.difference(sample, own, result, answers, self.is_elementwise):
                    problems.append(f"result {n}: {problem}")
            self.note("WRONG" if problems else "right", target, sample, name, *problems)

    def _exact(self, sample: Sample, tensors: Sequence[Tensor]) -> list[Tensor] | None:
        source = self.source([sample])
        wide = [each.double() if each.is_floating_point() else each for each in tensors]
        with contextlib.suppress(Exception), default_dtype(torch.float64):
            return source.results(source.eager, wide, "cpu")[0]
        return None


def parsed() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["elementwise", "general"])
    parser.add_argument("--targets", nargs="+", default=["triton"])
    parser.add_argument("--dtypes", nargs="+", default=["float32"])
    parser.add_argument("--ops", default="", help="a pattern that their names have to match")
    parser.add_argument("--samples", type=int, default=2, help="for each op and dtype")
    parser.add_argument("--resizes", type=int, default=2, help="other sizes to try for each sample")
    parser.add_argument("--backward", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shard", type=lambda text: [*map(int, text.split("/"))], default=[0, 1], metavar="I/N")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start nothing more after this long")
    parser.add_argument("--skip", type=int, default=0, help="so many translations, to go on after a stop")
    parser.add_argument("--verbose", action="store_true", help="print every outcome")
    return parser.parse_args()


def main() -> int:
    options = parsed()
    deadline = time.monotonic() + options.seconds
    os.environ["DISABLE_AUTOTUNE"] = os.environ["TILE_TRANSLATE_STRICT"] = "1"
    warnings.simplefilter("ignore")
    samples.op_infos()  # before torch is told of a GPU that it lacks
    running.prepare()
    done = options.skip
    with tempfile.TemporaryDirectory() as folder:
        sweep = Sweep(options, Path(folder))
        for batch in itertools.islice(sweep.units(), options.skip, None):
            if time.monotonic() > deadline or running.is_gpu_lost():
                break
            sweep.run(batch)
            done += 1
            if done % 50 == 0:
                print(f"{done} translations: {dict(sweep.counts)}", flush=True)
    print(f"{done} translations in all: {dict(sweep.counts)}", flush=True)
    if running.is_gpu_lost():
        print(f"The GPU is lost to this process. Go on with --skip {done}.")
    return int(any(outcome.isupper() for outcome in sweep.counts))


if __name__ == "__main__":
    sys.exit(main())

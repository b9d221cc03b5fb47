"""Times fifteen ops that are written in Triton on the GPU, beside their translations to each target.

Usage: from_triton.py --tutorials FOLDER --fla FOLDER --vllm FOLDER [--to TARGET...] [--ops OP...] [--save FILE]

The folders are Triton's tutorials, and the packages `fla` (of fla-core) and `vllm`. An op whose library is not given
is left out. Each file is translated unedited, as a draft, and its result is compared with the source's.

The source tunes itself among all of its configurations. To save compiling, a translation gets only the few that were
fastest there. FILE keeps their order and every figure. If it exists, the order is taken from it.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path
from typing import Any

from shared_gpu import SharedGpu
from timing import Results, Run, report
from triton.runtime.autotuner import Autotuner
from triton_ops import OPS

from translate.compiler.convert import convert
from translate.support.shared.timing import time_launch
from translate.workers import loading

SOURCE = "source"
TARGETS = ["tilelang", "cutile", "triton"]
Ranking = dict[str, list[dict[str, Any]]]  # each kernel's configurations, the fastest first


def load(source: Path, side: str, draft: Path) -> Any:
    """Only what the call needs of the file and of its package, since some run benchmarks as they are imported."""
    if side == SOURCE:
        return loading.load_on_demand(loading.Subject("triton", source, source, ()))
    if not draft.exists():
        draft.write_text(convert(source, "triton", side, partial=True).text)
    return loading.load_on_demand(loading.Subject(side, draft, source, (), beside="triton"))


def keep_fastest(kind: Any, ranking: Ranking, count: int) -> None:
    """Has each tuner of this class try only so many sets of constants, each with its best options."""
    run = kind.run

    def restricted(tuner: Any, *arguments: Any, **keywords: Any) -> Any:
        best: dict[str, Any] = {}
        for settings in ranking.get(tuner.base_fn.__name__, []):
            for config in (each for each in tuner.configs if each.all_kwargs() == settings):
                best.setdefault(str(config.kwargs), config)
        tuner.configs = list(best.values())[:count] or tuner.configs
        return run(tuner, *arguments, **keywords)

    kind.run = restricted


def note_ranking(file: Path) -> None:
    """Has each tuner in this process write down the order of its configurations."""
    ranking: Ranking = {}
    run = Autotuner.run

    def noted(tuner: Any, *arguments: Any, **keywords: Any) -> Any:
        result = run(tuner, *arguments, **keywords)
        if times := vars(tuner).pop("configs_timings", None):  # the last search is the op's own
            ranking[tuner.base_fn.__name__] = [config.all_kwargs() for config in sorted(times, key=times.__getitem__)]
            file.write_text(json.dumps(ranking))
        return result

    Autotuner.run = noted


def tune_in_turn(file: Any, gpu: SharedGpu) -> None:
    """Has the tuners wait for the GPU. Each first runs its kernel once, so that no other waits for a compiler."""

    def do_bench(run: Run, quantiles: Any) -> Any:
        run()
        with gpu.turn():  # Triton's timer would count the host's time, which the compilers beside it stretch
            return [time_launch(lambda _: run(), list) / 1000] * len(quantiles)

    def time_in_turn(launch: Any, fresh_arguments: Any) -> float:
        launch(fresh_arguments())
        with gpu.turn():
            return time_launch(launch, fresh_arguments)

    Autotuner.do_bench = staticmethod(do_bench)
    if hasattr(file, "time_launch"):
        file.time_launch = time_in_turn


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for library in dict.fromkeys(op.library for op in OPS.values()):
        parser.add_argument(f"--{library}", type=Path, metavar="FOLDER")
    parser.add_argument("--to", nargs="*", default=TARGETS, choices=TARGETS)
    parser.add_argument("--ops", nargs="+", default=list(OPS), choices=list(OPS))
    parser.add_argument("--configs", type=int, nargs="+", default=[2], help="how many of the source's each target gets")
    parser.add_argument("--seconds", type=float, default=1800, help="after which no op is waited for")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many processes compile at once")
    parser.add_argument("--save", type=Path, metavar="FILE")
    parser.add_argument("--drafts", type=Path, metavar="FOLDER", help="keeps the drafts, and uses those that it has")
    return parser.parse_args()


def measure(args: argparse.Namespace, scratch: Path) -> None:
    names = [name for name in args.ops if getattr(args, OPS[name].library)]
    rankings: dict[str, Ranking] = {}
    if args.save and args.save.exists():
        rankings = json.loads(args.save.read_text())["rankings"]
    gpu = SharedGpu(scratch / "lock", args.jobs, args.seconds)
    counts = dict(zip(args.to, args.configs, strict=False))
    results: Results = {}

    def prepare(name: str, side: str) -> Run:
        op = OPS[name]
        file = load(getattr(args, op.library) / op.file, side, (args.drafts or scratch) / f"{name}_{side}.py")
        tune_in_turn(file, gpu)
        if name in rankings:
            for kind in {Autotuner, getattr(file, "Autotuner", Autotuner)}:  # a translation has a tuner of its own
                keep_fastest(kind, rankings[name], counts.get(side, args.configs[-1]))
        elif side == SOURCE:
            note_ranking(scratch / f"{name}.json")
        return op.call(file)

    def run(sides: list[str]) -> None:
        for job, answer in gpu.answers(prepare, [(name, side) for side in sides for name in names]):
            results[job] = answer
            figure = answer.get("error") or f"{answer['us']:.1f} µs, and {answer['first_call_s']} s at first"
            print(*job, figure, flush=True)
            rankings.update({file.stem: json.loads(file.read_text()) for file in scratch.glob("*.json")})
            if args.save:
                figures = {" ".join(job): found for job, found in results.items()}
                args.save.write_text(json.dumps({"rankings": rankings, "figures": figures}))

    if rankings:
        run([*args.to[:1], SOURCE, *args.to[1:]])  # the first target, by default, takes longest to compile
    else:
        run([SOURCE])
        run(args.to)
    for side in args.to:
        report(results, {name: OPS[name].size for name in names}, SOURCE, side)


def main() -> None:
    args = parse_arguments()
    os.environ["FLA_DISABLE_BACKEND_DISPATCH"] = "1"  # it would swap in kernels that are not Triton's
    os.environ["FLA_CACHE_RESULTS"] = "0"
    if args.drafts:
        args.drafts.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TILE_TRANSLATE_TUNING_DIR"] = str(Path(scratch, "winners"))
        measure(args, Path(scratch))


if __name__ == "__main__":
    main()

"""Times calls on the GPU, and compares their results. It knows no language."""

import contextlib
import multiprocessing
import os
import statistics
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile

Run = Callable[[], Any]
Job = tuple[str, str]  # an op, and the side that computes it
Results = dict[Job, dict[str, Any]]
ROUNDS, RUNS, REFUSED_SCORE = 5, 6, 0.5


def timed(run: Run) -> dict[str, Any]:
    """Microseconds that one call keeps the device busy, with L2 emptied first: in all, and by kernel."""
    cache, rounds = torch.empty(2**28, dtype=torch.int8, device="cuda"), []
    for _ in range(ROUNDS):
        with profile(activities=[ProfilerActivity.CUDA]) as record:
            for _ in range(RUNS):
                cache.bitwise_not_()
                run()
            torch.cuda.synchronize()
        events = [event for event in record.key_averages() if "bitwise_not" not in event.key]
        rounds.append(Counter({event.key: event.device_time_total / RUNS for event in events}))
    middle = sorted(rounds, key=Counter.total)[ROUNDS // 2]
    return {"us": middle.total(), "kernels": {name: round(us, 1) for name, us in middle.most_common(6) if us}}


def sample(result: Any) -> list[list[float]]:
    """A thousand elements of each tensor."""
    if isinstance(result, list | tuple):
        return [values for item in result for values in sample(item)]
    return [result.flatten()[:: result.numel() // 1000 | 1].float().tolist()] if torch.is_tensor(result) else []


def differs(expected: list[list[float]], found: list[list[float]]) -> bool:
    pairs = [(torch.tensor(a), torch.tensor(b)) for a, b in zip(expected, found, strict=True)]
    return not pairs or not all((a - b).norm() <= 0.02 * a.norm() for a, b in pairs)


def side_by_side(prepare: Callable[[str, str], Run], jobs: Sequence[Job], seconds: float = 200) -> Results:
    """Runs each job in a process of its own, twice. `prepare` loads the side's code, and gives the call to time.

    The first run fills the compilers' disk caches, all at once. In the second each has the GPU to itself, for any
    tuning and for the timing. The caller must not have used CUDA, since the processes are forks.
    """
    context = multiprocessing.get_context("fork")

    def warm(job: Job) -> None:
        # Its winners are those of a busy GPU, so they are not kept. The second run reports any error.
        with contextlib.suppress(Exception), tempfile.TemporaryDirectory() as winners:
            os.environ["TILE_TRANSLATE_TUNING_DIR"] = winners
            prepare(*job)()

    def work(job: Job, pipe: Any) -> None:
        try:
            torch.manual_seed(0)
            run = prepare(*job)
            with profile(activities=[ProfilerActivity.CUDA]):  # its first use takes seconds
                torch.cuda.synchronize()
            pipe.send(None)
            pipe.recv()
            pipe.send({"values": sample(run()), "device": torch.cuda.get_device_name()} | timed(run))
        except Exception:
            pipe.send({"error": traceback.format_exc()[-1500:]})

    def start(target: Callable[..., None], *args: Any) -> Any:
        (process := context.Process(target=target, args=args, daemon=True)).start()
        return process

    def answer(pipe: Any) -> Any:
        with contextlib.suppress(EOFError):
            if pipe.poll(seconds):
                return pipe.recv()
        return {"error": "its process gave no answer"}

    began = time.monotonic()
    for process in [start(warm, job) for job in jobs]:
        process.join(max(began + seconds - time.monotonic(), 0))
        process.kill()
    print(f"compiled in {time.monotonic() - began:.0f} s", flush=True)
    workers = {}
    for job in jobs:
        mine, theirs = context.Pipe()
        workers[job] = mine, start(work, job, theirs)
        theirs.close()
    results = {job: answer(pipe) for job, (pipe, _) in workers.items()}
    for job, (pipe, process) in workers.items():
        if results[job] is None:
            pipe.send(None)
            results[job] = answer(pipe)
        process.kill()
        process.join()
        print(*job, results[job].get("kernels") or results[job].get("error"), flush=True)
    return results


def report(results: Results, sizes: dict[str, str], source: str, target: str, beside: str = "") -> None:
    """One direction's table. A translation that fails, or whose result differs, scores 0.5x."""
    device = next((each["device"] for each in results.values() if "device" in each), "No GPU")
    print(f"\n{device}, µs of device time\n| Op | Size | {source} | {target} | Of {source} | {beside} |")
    scores = []
    for op, size in sizes.items():
        theirs, ours, other = (results.get((op, side), {}) for side in (source, target, beside))
        if "error" in theirs:
            print(f"| {op} | the source fails: {theirs['error'].splitlines()[-1]} |")
            continue
        fault = ours.get("error") or ("the results differ" if differs(theirs["values"], ours["values"]) else "")
        scores.append(REFUSED_SCORE if fault else theirs["us"] / ours["us"])
        cells = [op, size, f"{theirs['us']:.0f}", fault.splitlines()[-1] if fault else f"{ours['us']:.0f}"]
        print(f"| {' | '.join(cells)} | {scores[-1]:.2f}x | {round(other['us']) if 'us' in other else ''} |")
    if scores:
        mean = statistics.geometric_mean(scores)
        print(f"geometric mean {mean:.3f}x of {len(scores)} ops; the least {min(scores):.2f}x")

"""Puts KernelBench's problems through the gate, unedited.

Usage: kernelbench.py [--target T] [--arch A] [--every N [--first I]] [--min-speed X] [--jobs N] [--json FILE]
                      LEVEL_FOLDER...

With --json, results are added to that file as they come, and a problem that passed there is not run again.
"""

import argparse
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import translate


def problems(folders: list[Path], every: int = 1, first: int = 0) -> list[Path]:
    numbered = (
        (folder, int(file.name.split("_")[0]), file) for folder in folders for file in folder.glob("[0-9]*_*.py")
    )
    return [file for _, number, file in sorted(numbered) if number % every == first % every]


def label(file: Path) -> str:
    return f"{file.parent.name[-1]}/{file.stem}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--target", default="triton")
    parser.add_argument("--arch")
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--first", type=int, default=0, help="with --every, the number of one problem to take")
    parser.add_argument("--min-speed", type=float, help="with 0, a kernel that spills passes too")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()
    earlier = map(json.loads, args.json.read_text().splitlines()) if args.json and args.json.exists() else ()
    passed = {row["problem"] for row in earlier if not row["exit_code"]}

    def run(file: Path) -> bool:
        if label(file) in passed:
            return True
        began = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            result = translate.translate_file(
                file,
                source="torch",
                target=args.target,
                arch=args.arch,
                output=Path(folder, "out.py"),
                min_speed=args.min_speed,
            )
        cause = " ".join(f"{each['code']} {each['message'][:400]}" for each in result["diagnostics"])
        row: dict[str, Any] = {"problem": label(file), "exit_code": result["exit_code"], "cause": cause}
        row["seconds"] = round(time.monotonic() - began, 1)
        print(result["status"], label(file), f"{row['seconds']} s", cause, flush=True)
        if args.json:
            with args.json.open("a") as log:
                log.write(json.dumps(row) + "\n")
        return not result["exit_code"]

    with ThreadPoolExecutor(args.jobs) as pool:
        verdicts = list(pool.map(run, problems(args.folders, args.every, args.first)))
    print(f"{sum(verdicts)} of {len(verdicts)} pass")


if __name__ == "__main__":
    main()

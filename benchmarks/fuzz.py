"""Feeds damaged input to each reader for a while, and prints each distinct way in which one broke.

Usage: fuzz.py [--seconds N] [--first-seed N] [READER...]
"""

import argparse
import itertools
import re
import sys
import tempfile
import time
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

import fuzzing


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("readers", nargs="*", default=list(fuzzing.READERS))
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--first-seed", type=int, default=1000)
    args, seen = parser.parse_args(), set()
    for reader in args.readers:
        deadline, failures = time.monotonic() + args.seconds, 0
        with tempfile.TemporaryDirectory() as folder:
            for seed in itertools.count(args.first_seed):
                if time.monotonic() > deadline:
                    break
                try:
                    fuzzing.attempt(reader, Path(folder), seed)
                except Exception as error:
                    frame, failures = traceback.extract_tb(error.__traceback__)[-1], failures + 1
                    place = (
                        *re.findall(r"\w+\.py:\d+", str(error))[-1:],
                        f"{Path(frame.filename).name}:{frame.lineno}",
                    )[0]
                    if place not in seen:
                        seen.add(place)
                        print(reader, f"seed {seed}", place, repr(error)[:300], flush=True)
        print(f"{reader}: {seed - args.first_seed} inputs, {failures} failures", flush=True)
    sys.exit(bool(seen))


if __name__ == "__main__":
    main()

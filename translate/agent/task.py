"""Runs one function of the API in a process of its own, so that it can be cancelled. It speaks JSON, line by line."""

import json
import os
import signal
import sys

import translate


def main() -> None:
    name, keywords = json.loads(sys.stdin.readline())
    channel = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever else prints must not reach the channel
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    def progress(stage: str, detail: str) -> None:
        channel.write(json.dumps({"progress": f"{stage}: {detail}"}) + "\n")

    try:
        result = getattr(translate, name)(**keywords, progress=progress)
    except KeyboardInterrupt:
        sys.exit(130)
    channel.write(json.dumps({"result": result}) + "\n")

"""Answers for `nvidia-smi` where it is not installed, since libraries run it to learn whose card they have."""

import functools
import shutil
import subprocess
from types import SimpleNamespace
from typing import Any

_PROGRAM = "nvidia-smi"
_QUERY = "--query-gpu="
_state = SimpleNamespace(card=None)


def answer_for(card: SimpleNamespace | None) -> None:
    """`card` has the properties that torch would give. With none, the program is missing again."""
    _state.card = card
    _take_over_programs()


def _answer(options: list[str]) -> str | None:
    """None for a question that it cannot answer."""
    card = _state.card
    if options in ([], ["-L"]):
        return f"GPU 0: {card.name}"
    known = {"name": card.name, "compute_cap": f"{card.major}.{card.minor}", "index": "0", "count": "1"}
    fields = [field for each in options if each.startswith(_QUERY) for field in each.removeprefix(_QUERY).split(",")]
    if not fields or not known.keys() >= set(fields):
        return None
    header = "" if any("noheader" in each for each in options) else ", ".join(fields) + "\n"
    return header + ", ".join(known[field] for field in fields)


@functools.cache  # once is enough
def _take_over_programs() -> None:
    start: Any = subprocess.Popen.__init__

    @functools.wraps(start)
    def answering(process: Any, args: Any, *rest: Any, **options: Any) -> None:
        words = args.split() if isinstance(args, str) else list(args) if isinstance(args, list | tuple) else []
        is_ours = _state.card and words[:1] == [_PROGRAM] and not shutil.which(_PROGRAM)
        if is_ours and (text := _answer(words[1:])):
            args, options = ["echo", text], options | {"shell": False}
        start(process, args, *rest, **options)

    subprocess.Popen.__init__ = answering  # type: ignore[method-assign,assignment]

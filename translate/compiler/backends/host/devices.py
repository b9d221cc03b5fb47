"""Renames CUDA in torch's calls, for a card that torch knows by another name and serves with the same functions."""

import re

_PLACES = (
    r"(?<=\btorch\.)cuda\b",
    r"(?<=\.)cuda(?=\()",
    r"(?<=\.is_)cuda\b",
    r"""(?<=[."'])cuda(?=_stream\b)""",
    r"""(?<=["'])cuda(?=["']|:[\d{%"'])""",
)
_CUDA = re.compile("|".join(_PLACES))
_PROCESSORS = re.compile(r"(?<=\.)multi_processor_count\b")


def on_device(text: str, device: dict[str, str]) -> str:
    """`device` is the table of that name in a target's rules. With an empty one, the text stays as it is."""
    if not device:
        return text
    return _PROCESSORS.sub(device["processors"], _CUDA.sub(device["name"], text))

"""Renames the card in torch's calls. torch has the same functions for a GPU and for Ascend, under another name."""

import re

_PLACES = (
    r"(?<=\btorch\.)NAME\b",
    r"(?<=\.)NAME(?=\()",
    r"(?<=\.is_)NAME\b",
    r"""(?<=[."'])NAME(?=_stream\b)""",
    r"""(?<=["'])NAME(?=["']|:[\d{%"'])""",
)
_PROCESSORS = {"cuda": "multi_processor_count", "npu": "vector_core_num"}


def on_device(text: str, old: str, new: str) -> str:
    """The source's host code says `old`, and support code always says `cuda`."""
    for name in {old, "cuda"} - {new}:
        text = re.sub("|".join(_PLACES).replace("NAME", name), new, text)
        text = re.sub(rf"(?<=\.){_PROCESSORS[name]}\b", _PROCESSORS[new], text)
    return text

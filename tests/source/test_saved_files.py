"""Files as people really save them translate as a clean one does, and keep their own style."""

import ast
import re

import pytest
from ports import CUTILE, SCALED, TILELANG, TORCH, TRITON, changed, errors

from translate import translate_file

SOURCES = {"cutile": CUTILE.lstrip(), "tilelang": TILELANG.lstrip(), "torch": TORCH.lstrip()}
COMMENT = "# Größe\n"
STYLES = {
    "CRLF": (lambda text: text.replace("\n", "\r\n").encode(), lambda data: not re.search(rb"(?<!\r)\n", data)),
    "a byte-order mark": (lambda text: text.encode("utf-8-sig"), lambda data: data.rfind(b"\xef\xbb\xbf") == 0),
    "tabs": (
        lambda text: re.sub(r"(?m)^(    )+", lambda m: "\t" * (len(m[0]) // 4), text).encode(),
        lambda data: not re.search(rb"(?m)^ +\S", data),
    ),
    "a coding line": (
        lambda text: f"#!/usr/bin/env python\n# coding: latin-1\n{COMMENT}{text}".encode("latin-1"),
        lambda data: (
            data.startswith(b"#!/usr/bin/env python\n# coding: latin-1\n") and COMMENT.encode("latin-1") in data
        ),
    ),
    "no final newline": (lambda text: text.rstrip().encode(), lambda data: True),
}
SPELLINGS = {
    "an alias": lambda text: text.replace("as ct", "as tl").replace("ct.", "tl."),
    "a full name": lambda text: text.replace(" as ct", "").replace("ct.", "cuda.tile."),
    "an import from": lambda text: text.replace("import cuda.tile as", "from cuda import tile as"),
    "a star": lambda text: text.replace("import cuda.tile as ct", "from cuda.tile import *").replace("ct.", ""),
    "postponed annotations": lambda text: f"from __future__ import annotations\n{text}",
    "names that are not ASCII": lambda text: text.replace("values", "größen"),
    "code that runs at import": lambda text: f"{text}\nONES = torch.ones(4, 4).cuda()\nscaled(ONES, ONES[0])\n",
    "a second language": lambda text: text + TRITON.replace("scaled", "other").replace("import torch\n", ""),
}


def drafted(file, source):
    result = translate_file(file, source=source, draft=True, examples=[SCALED] * (source == "torch"))
    assert not errors(result)
    return result["text"]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("source", SOURCES)
def test_a_style_changes_no_code(write, source, style):
    clean = drafted(file := write(SOURCES[source]), source)
    file.write_bytes(STYLES[style][0](SOURCES[source]))
    assert ast.dump(ast.parse(drafted(file, source))) == ast.dump(ast.parse(clean))


# Each run of the gate tries several of them at once.
@pytest.mark.parametrize(
    ("style", "spellings"),
    [
        ("CRLF", ["an alias", "postponed annotations"]),
        ("a byte-order mark", ["a full name", "names that are not ASCII"]),
        ("tabs", ["an import from", "code that runs at import"]),
        ("a coding line", ["a star"]),
        ("no final newline", ["a second language"]),
    ],
    ids=str,
)
def test_a_file_passes_the_gate_and_keeps_its_style(write, style, spellings):
    text, (save, is_kept) = SOURCES["cutile"], STYLES[style]
    for spelling in spellings:
        text = SPELLINGS[spelling](text)
    (file := write("", "my kernels/größe 1.py")).write_bytes(save(text))
    result = translate_file(file, examples=[SCALED], min_speed=0)
    assert not errors(result)
    assert result["checked"]["host_code_run"]
    assert is_kept(file.with_name("größe 1_triton.py").read_bytes())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x = 1\n", "defines no cuTile kernel"),
        (TILELANG, "written in TileLang. Use tilelang-to-triton"),
        (TORCH, "Use torch-to-triton"),
        (TRITON, "already in Triton"),
        (None, "already a translation"),
    ],
    ids=lambda value: "" if len(value or "") > 60 else None,
)
def test_the_wrong_kind_of_file_is_told_so(write, text, words):
    (found,) = translate_file(write(text or drafted(write(CUTILE), "cutile")))["diagnostics"]
    assert words in f"{found['message']}. {found['advice']}"


def test_a_name_cannot_break_out_of_the_header(write):
    text = drafted(write(changed(CUTILE, "    at =", '    # """ \\\n    at ='), "a\nraise SystemExit\n#.py"), "cutile")
    assert not any(isinstance(node, ast.Raise) for node in ast.parse(text).body)

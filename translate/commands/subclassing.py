"""Writes the source for `--entry package.module:Class`: a subclass whose `forward` calls the class's own."""

import ast
import contextlib
import keyword
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from translate.core.diagnostics import refuse
from translate.core.failure import Failure
from translate.core.resources import render
from translate.source import output
from translate.workers import remote
from translate.workers.examples_scope import GIVEN_NAMES
from translate.workers.statements import names_read
from translate.workers.worker import Worker

if TYPE_CHECKING:
    from translate.workers.classes import forward_of
else:
    forward_of = remote.Name("translate.workers.classes:forward_of")


def is_import_path(entry: str | None) -> bool:
    return ":" in (entry or "")


def stem_of(class_name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", class_name).lower()


def _folder_of(package: str) -> Path:
    """Where the user's own modules are: the one that this process has the package from, or else the current one."""
    file = getattr(sys.modules.get(package), "__file__", None)
    if not file or "site-packages" in file or "dist-packages" in file:
        return Path.cwd()
    return Path(file).resolve().parents[1 if Path(file).stem == "__init__" else 0]


def source_for(entry: str, examples: Sequence[str]) -> Path:
    """It is kept in the cache, where a reproducer can find it."""
    module, _, name = entry.partition(":")
    if not all(each.isidentifier() and not keyword.iskeyword(each) for each in (*module.split("."), name)):
        raise refuse("T004", f"--entry {entry!r} is neither a name nor of the form package.module:Class")
    folder = _folder_of(module.partition(".")[0])
    wanted = {each for example in examples for each in names_read(ast.parse(example))} - {name, *GIVEN_NAMES}
    with contextlib.closing(Worker(module="translate.workers.classes", device="")) as worker:
        try:
            forward = remote.call(worker, forward_of, str(folder), module, name, wanted)
        except Failure as failure:
            if failure.kind != "T004":
                raise
            raise refuse("T004", failure.message) from None
    needs_inspect = any("=inspect." in each for each in forward.parameters)
    text = render("subclass.py.jinja", module=module, name=name, forward=forward, needs_inspect=needs_inspect)
    home = output.private_folder() / f"class_{output.key_of(folder, text)[:16]}"
    home.mkdir(exist_ok=True)
    file = home / f"{stem_of(name)}_subclass.py"
    # The source finds the modules beside it.
    for neighbour in (*folder.glob("*.py"), *(each for each in folder.iterdir() if any(each.glob("*.py")))):
        if neighbour.name != file.name:
            with contextlib.suppress(FileExistsError):
                (home / neighbour.name).symlink_to(neighbour)
    output.write(file, text.encode(), 0o644, overwrite=True)
    return file

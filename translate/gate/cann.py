"""Finds the compiler of CANN, Huawei's toolkit for Ascend, which no Python package has."""

import os
import shutil


def find() -> str | None:
    """Where TileLang looks for it."""
    home = os.environ.get("BISHENG_HOME")
    return (home and shutil.which("bisheng", path=os.path.join(home, "bin"))) or shutil.which("bisheng")

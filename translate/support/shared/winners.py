"""Keeps what tuning has found, in memory and on disk."""

import contextlib
import hashlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any

REMEMBERED: dict[str, Any] = {}


def file_for(key: str) -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = os.environ.get("TILE_TRANSLATE_TUNING_DIR") or Path(cache, "tile-translate", "tuning")
    return Path(folder, f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json")


def recall(key: str) -> dict[str, Any]:
    """What any process has kept under this key. It is empty if that is missing or damaged."""
    if key not in REMEMBERED:
        with contextlib.suppress(OSError, ValueError):
            found = json.loads(file_for(key).read_bytes())
            if isinstance(found, dict) and found.get("key") == key:
                REMEMBERED[key] = found
    return REMEMBERED.get(key, {})


def keep(key: str, **facts: Any) -> None:
    """Other processes see the whole file or none of it. A disk that cannot be written costs only time."""
    REMEMBERED[key] = {"key": key, **facts}
    file = file_for(key)
    with contextlib.suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            whole = Path(folder, file.name)
            whole.write_text(json.dumps(REMEMBERED[key], default=str))
            whole.replace(file)

"""Short names for a module's tensors."""

from collections import Counter
from collections.abc import Sequence


def short_paths(paths: Sequence[str]) -> dict[str, str]:
    """For each dotted path, its shortest end that no other has, with the name of its layer: `q_proj.weight`."""
    ends = {path: _ends(path) for path in paths}
    counts = Counter(end for each in ends.values() for end in each)
    return {path: next((end for end in each if counts[end] == 1), path) for path, each in ends.items()}


def _ends(path: str) -> list[str]:
    """The shortest first. A number stays with the name of its list."""
    parts = path.split(".")
    return [".".join(parts[start:]) for start in reversed(range(len(parts) - 1)) if not parts[start].isdigit()]

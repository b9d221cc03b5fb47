"""The languages, and the directions between them. Each name is also that of its tables, packages and templates."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Language:
    name: str
    title: str
    module: str  # what its files import
    distribution: str  # what pip installs
    targets: tuple[str, ...] = ()  # what it translates to
    is_traced: bool = False  # it has no kernels to read, so a call of it is run and recorded
    may_stay: bool = False  # it comes with torch, so an output keeps it for what has no counterpart


LANGUAGES = {
    language.name: language
    for language in (
        Language("triton", "Triton", "triton", "triton", targets=("cutile", "tilelang", "triton"), may_stay=True),
        Language("cutile", "cuTile", "cuda.tile", "cuda-tile", targets=("triton", "tilelang")),
        Language("tilelang", "TileLang", "tilelang", "tilelang", targets=("triton", "cutile", "tilelang")),
        Language("torch", "torch", "torch", "torch", targets=("triton", "cutile", "tilelang"), is_traced=True),
    )
}

DIRECTIONS = tuple((name, target) for name, language in LANGUAGES.items() for target in language.targets)
(TRACED,) = (name for name, language in LANGUAGES.items() if language.is_traced)
KERNEL_LANGUAGES = tuple(name for name in LANGUAGES if name != TRACED)
# These take folders too. Triton comes last, since files of the others often import it for its timer or `cdiv`.
KERNEL_SOURCES = (*KERNEL_LANGUAGES[1:], KERNEL_LANGUAGES[0])
TARGETS = tuple(name for name in LANGUAGES if any(name == target for _, target in DIRECTIONS))
PACKAGES = frozenset(language.module.partition(".")[0] for language in LANGUAGES.values())  # as top-level imports

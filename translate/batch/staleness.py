"""`--check` for a folder: compares both trees with what the last run recorded. It translates nothing."""

from pathlib import Path

from translate.batch.mirror import Entry, digest_at
from translate.batch.state import Manifest
from translate.batch.tree import Tree
from translate.core.diagnostics import Diagnostic, Location


def source_digests(tree: Tree, others: set[str]) -> dict[str, str]:
    """`others` are helpers' files, which may lie outside the tree."""
    outside = {name: digest for name in sorted(others - tree.files.keys()) if (digest := digest_at(tree.root / name))}
    return tree.files | {name: Entry.of_link(end).digest for name, end in tree.links.items()} | outside


def stale_outputs(tree: Tree, destination: Path, manifest: Manifest, settings: str) -> list[Diagnostic]:
    def stale(name: str, why: str) -> Diagnostic:
        return Diagnostic("T008", why, Location(str(destination / name)))

    if not manifest.sources:
        return [stale("", "no finished run is recorded in this folder's .translate/state.json")]
    now = source_digests(tree, {name for names in manifest.made_from.values() for name in names[1:]})
    found = [] if settings == manifest.settings else [stale("", "[tool.translate] has changed")]
    found += [stale(name, "the output is missing: its source is new") for name in now if name not in manifest.sources]
    for name, digests in manifest.outputs.items():
        changed = [each for each in manifest.made_from.get(name, ()) if now.get(each) != manifest.sources.get(each)]
        if changed:
            found.append(
                stale(name, f"the output is stale: {changed[0]} {'has changed' if changed[0] in now else 'is gone'}")
            )
        elif (digest := digest_at(destination / name)) != digests[0] or len(digests) > 1:
            found.append(
                stale(name, "the output is not what the last run wrote" if digest else "the output is missing")
            )
    return found

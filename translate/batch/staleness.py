"""`--check` for a folder: compares both trees with what the last run recorded. Formatting changes nothing."""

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
    for name, digest in manifest.sources.items():
        if now.get(name) != digest and manifest.is_reformatted(tree.root / name, [digest]):
            now[name] = digest
    found = [] if settings == manifest.settings else [stale("", "--assume or [tool.translate] has changed")]
    found += [stale(name, "the output is missing: its source is new") for name in now if name not in manifest.sources]
    for name, digests in manifest.outputs.items():
        changed = [each for each in manifest.made_from.get(name, ()) if now.get(each) != manifest.sources.get(each)]
        if changed:
            found.append(
                stale(name, f"the output is stale: {changed[0]} {'has changed' if changed[0] in now else 'is gone'}")
            )
        elif (present := digest_at(destination / name)) is None:
            found.append(stale(name, "the output is missing"))
        elif len(digests) > 1 or not (
            present in digests or manifest.is_reformatted(destination / name, digests, ignores_tuning=True)
        ):
            found.append(stale(name, "the output is not what the last run wrote"))
    return found

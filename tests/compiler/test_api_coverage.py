"""Every public name of cuda.tile is either translated or refused for a reason of its own."""

import inspect

import cuda.tile as ct
import pytest

from translate import translate_file
from translate.compiler.frontends.cutile import api, api_memory, attributes
from translate.core.resources import rules

REFUSED = rules("cutile")["refused"]


def test_every_public_name_is_accounted_for():
    public = {name for name in (*ct.__all__, *vars(ct)) if not name.startswith("_")}
    assert public - api.public_names() == set()
    assert {name for name in api.public_names() if not hasattr(ct, name)} <= {"jax"}  # a subpackage


def test_no_name_is_both_and_no_reason_is_shared():
    assert not REFUSED.keys() & {*api.TOOLKIT, *api.SYNTAX, *rules("cutile")["host"]}
    assert len(set(REFUSED.values())) == len(REFUSED)


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_gives_its_reason_and_its_line(write, name):
    path = write(f"import cuda.tile as ct\n\n@ct.kernel\ndef kernel(x):\n    ct.{name}(x)\n")
    (problem,) = translate_file(path, draft=True)["diagnostics"]
    assert (problem["code"], problem["line"], problem["column"]) == ("T102", 5, 5)
    assert REFUSED[name] in problem["message"]


@pytest.mark.parametrize("name", sorted(api.TOOLKIT))
def test_every_keyword_of_a_function_is_taken(name):
    theirs = inspect.signature(getattr(ct, name)).parameters.values()
    ours = inspect.signature(api.TOOLKIT[name]).parameters
    assert [p.name for p in theirs if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) and p.name not in ours] == []


@pytest.mark.parametrize("enum", rules("cutile")["enums"])
def test_every_member_of_an_enumeration_has_a_value(enum):
    assert set(getattr(ct, enum).__members__) == rules("cutile")["enums"][enum].keys()


@pytest.mark.parametrize(
    ("kind", "methods", "others"),
    [
        (ct.Array, api_memory.ARRAY_METHODS, {"dtype", "ndim", "shape", "strides", "foreign_pointer", "from_foreign"}),
        (ct.TiledView, api_memory.VIEW_METHODS, {"dtype", "tile_shape", "traversal_steps"}),
        (ct.Tile, attributes.TILE_METHODS, {"dtype", "ndim", "shape"}),
    ],
)
def test_every_method_is_accounted_for(kind, methods, others):
    assert {name for name in dir(kind) if not name.startswith("_")} == {*methods, *others}

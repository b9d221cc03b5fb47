"""Schedules are plain data, and a file lists the choices that it offers."""

import pytest

from translate.compiler.convert import choices, convert
from translate.compiler.ir.schedule import BadSchedule, Choice, Context, Schedule
from translate.core.diagnostics import Refusal

STAGES = Choice("stages", ("timed", 1, 2), default="timed")
COPY = """
    import cuda.tile as ct

    @ct.kernel
    def copy(x, y, TILE: ct.Constant[int]):
        for i in range(ct.bid(0), ct.cdiv(x.shape[0], TILE), ct.num_blocks(0)):
            ct.store(y, (i,), ct.load(x, (i,), (TILE,)))
"""


def test_a_schedule_survives_json():
    schedule = Schedule({"stages": 2, "first:tma": False, "tiles": "64x64"})
    assert Schedule.from_json(schedule.to_json()) == schedule


@pytest.mark.parametrize("text", ["{", "[1]", '{"stages": 1.5}', '{"stages": [1]}'])
def test_other_json_is_no_schedule(text):
    with pytest.raises(BadSchedule):
        Schedule.from_json(text)


def test_a_site_comes_before_the_file_and_the_file_before_the_default():
    context = Context(schedule=Schedule({"stages": 1, "first:stages": 2}))
    assert [context.choose(STAGES, site) for site in ("first", "second")] == [2, 1]
    assert list(context.offers) == ["first:stages", "second:stages"]
    assert Context().choose(STAGES, "first") == "timed"


@pytest.mark.parametrize("value", [3, True, "1"])
def test_only_a_declared_value_is_taken(value):
    with pytest.raises(BadSchedule, match="first:stages"):
        Context(schedule=Schedule({"stages": value})).choose(STAGES, "first")


@pytest.mark.parametrize(("target", "names"), [("triton", {"stages", "waves"}), ("tilelang", {"waves"})])
def test_each_offered_value_but_the_default_changes_the_draft(write, target, names):
    path = write(COPY)
    usual = convert(path, "cutile", target).text
    offers = choices(path, "cutile", target)
    assert {offer.choice.name for offer in offers} == names
    for offer in offers:
        for value in offer.choice.values:
            text = convert(path, "cutile", target, schedule=Schedule({offer.key: value})).text
            assert (text == usual) == (value == offer.choice.default)


def test_a_bad_value_refuses_the_file(write):
    with pytest.raises(Refusal) as caught:
        convert(write(COPY), "cutile", "triton", schedule=Schedule({"waves": 5}))
    assert caught.value.diagnostics[0].code == "T004"

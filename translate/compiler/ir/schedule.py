"""The choices that a translation leaves open, as data that a tuner can search.

A pass declares a `Choice`, and asks its `Context` for the value wherever the choice applies. Every value gives the same
results, so a pass asks only once it has proved that. The context notes each question as an `Offer`.
"""

import functools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from translate.core.resources import rules

Value = bool | int | str
TIMED = "timed"  # the value that leaves a choice to the emitted launcher, which times a few candidates
AUTO = "auto"  # the value that leaves a choice to a rule of thumb, which goes by the sizes


class BadSchedule(ValueError):
    pass


@dataclass(frozen=True)
class Choice:
    name: str
    values: tuple[Value, ...]
    default: Value

    def allows(self, value: Value) -> bool:
        # To Python, True equals 1.
        return any(value == each and type(value) is type(each) for each in self.values)


@dataclass(frozen=True)
class Offer:
    """A choice at one site: a kernel, or an op of a tensor graph."""

    site: str
    choice: Choice

    @property
    def key(self) -> str:
        return f"{self.site}:{self.choice.name}"


@dataclass(frozen=True)
class Schedule:
    """Values by key. `SITE:NAME` sets a choice at one site, and `NAME` sets it at all others.

    A key that nothing asks for has no effect, since one choice can take away the site of another.
    """

    values: Mapping[str, Value] = field(default_factory=dict)

    def value(self, offer: Offer) -> Value:
        choice = offer.choice
        everywhere = self.values.get(choice.name, choice.default)
        value = self.values.get(offer.key, everywhere)
        if not choice.allows(value):
            allowed = ", ".join(map(json.dumps, choice.values))
            raise BadSchedule(f"the schedule sets `{offer.key}` to {json.dumps(value)}, which takes {allowed}")
        return value

    def to_json(self) -> str:
        return json.dumps(dict(self.values), sort_keys=True)

    @classmethod
    def from_json(cls, text: str) -> "Schedule":
        try:
            values = json.loads(text)
        except ValueError as error:
            raise BadSchedule(f"the schedule is not JSON: {error}") from None
        if not isinstance(values, dict) or not all(isinstance(value, Value) for value in values.values()):
            raise BadSchedule("a schedule is a JSON object of booleans, integers and strings")
        return cls(values)


@dataclass(frozen=True)
class Card:
    """What passes may know of the GPU. One file serves all of a vendor's cards, so that is only who makes it."""

    vendor: str = "nvidia"

    @classmethod
    def of(cls, arch: str | None) -> "Card":
        row = rules("architectures")[arch] if arch else {}
        return cls(row.get("vendor", cls.vendor))

    @property
    def is_nvidia(self) -> bool:
        """Only NVIDIA's cards have PTX, TMA and warpgroups."""
        return self.vendor == "nvidia"


@dataclass(frozen=True)
class Context:
    """What a pass may know beyond the program."""

    card: Card = Card()
    schedule: Schedule = field(default_factory=Schedule)
    offers: dict[str, Offer] = field(default_factory=dict)  # all that was asked so far, by key

    def choose(self, choice: Choice, site: str) -> Any:
        """One of the choice's values."""
        offer = Offer(site, choice)
        self.offers[offer.key] = offer
        return self.schedule.value(offer)

    def at(self, site: str) -> Callable[[Choice], Any]:
        return functools.partial(self.choose, site=site)

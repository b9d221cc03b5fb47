"""What a front end raises at a construct that it cannot translate."""

from translate.core import limits


class Unsupported(Exception):
    """This construct cannot be translated. The caller knows where it is."""

    def __init__(self, message: str, code: str = "T103") -> None:
        self.message, self.code = message, code


class NeverCompiles(Unsupported):
    """The source cannot compile this either. If a compile-time branch leads here, it is made to fail to compile."""


class NestTooLarge(Unsupported):
    """It is the outermost unrolled loop that is refused. Otherwise that would go on, and meet this in every copy."""


class EndlessRecursion(Unsupported):
    """It ends the reading of every helper around it. Otherwise each would go on, and meet it again."""


class TooManyLevels(EndlessRecursion):
    """Only a parameter could end the recursion. If a compile-time branch leads here, it is made to fail to compile."""

    def __init__(self, name: str) -> None:
        super().__init__(f"`{name}` calls itself without end, or more than {limits.RECURSION_COPIES} deep")


def unrolled(outer: int, count: int) -> int:
    """How many copies of its body a loop makes, inside loops that make `outer` of it."""
    if outer > 1 and outer * count > limits.NEST_COPIES:
        raise NestTooLarge(f"with those inside it, this loop unrolls to more than {limits.NEST_COPIES} copies", "T114")
    if count > limits.LOOP_COPIES:
        raise Unsupported(f"this loop unrolls to more than {limits.LOOP_COPIES} copies", "T114")
    return outer * count

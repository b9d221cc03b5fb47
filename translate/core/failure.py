"""What a worker reports when the user's code, or a toolkit, does not do what was asked."""

import re
import resource

_NO_MEMORY = re.compile("can(no|')t (allocate memory|start new thread)", re.IGNORECASE)


class Failure(Exception):
    """`kind` is rejected (by a compiler), fault (at run time), load, example, environment, simulator or worker."""

    def __init__(self, kind: str, message: str, line: int = 0, raised: str = "") -> None:
        super().__init__(kind, message, line, raised)
        self.kind, self.message, self.line = kind, message, line
        self.raised = raised  # the name of the exception's class, where the user's code raised one
        # The command fills these in.
        self.is_source = False
        self.inputs = ""


class Reportable(Exception):
    """An error of ours that says something of the user's code."""

    def as_failure(self) -> Failure:
        raise NotImplementedError


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {nvcc_message(error) or error}".strip()


def nvcc_message(error: BaseException) -> str:
    """What nvcc said, if this is TileLang's report of its failure. That starts with the whole of the CUDA source."""
    _, mark, output = str(error).partition("\nCompilation error:\n")
    if not mark:
        return ""
    lines = output.partition("\nCommand: ")[0].strip().splitlines()
    errors = [line for line in lines if re.search(r"\b(error|fatal) *:", line)]
    # Long paths would crowd out the words.
    said = (re.sub(r"(?<!\S)/\S*/", "", line.strip()) for line in errors[:3] or lines[-3:])
    return f"nvcc: {'; '.join(said) or 'it failed, and gave no reason'}"


def line_in(error: BaseException, file: object) -> int:
    """The innermost line of that file that the error passed through, or 0."""
    line, frame = 0, error.__traceback__
    while frame:
        if frame.tb_frame.f_code.co_filename == str(file):
            line = frame.tb_lineno
        frame = frame.tb_next
    return line


def lack_of_memory(error: BaseException) -> str:
    """A message, if the error says that the system gave no more memory or threads. Otherwise ""."""
    if isinstance(error, MemoryError) or (isinstance(error, OSError | RuntimeError) and _NO_MEMORY.search(str(error))):
        return f"there is not enough memory{address_limit()}: {describe(error)[:200]}"
    return ""


def address_limit() -> str:
    """Words on `ulimit -v`, if it is set."""
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return "" if limit == resource.RLIM_INFINITY else f" (`ulimit -v` allows {limit >> 20} MiB)"

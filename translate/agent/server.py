"""`translate mcp`: the commands as tools of the Model Context Protocol, over standard input and output."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from translate.core import results
from translate.core.languages import KERNEL_SOURCES, LANGUAGES

if TYPE_CHECKING:
    Language = str
    KernelSource = str
else:  # the tools' schemas list the names, sources first
    Language = Literal[tuple(dict.fromkeys((*KERNEL_SOURCES, *LANGUAGES)))]
    KernelSource = Literal[KERNEL_SOURCES]
Json = dict[str, Any]
_LONGEST_LINE = 2**28
_SECONDS_TO_STOP = 5
_INSTRUCTIONS = (
    "Ports GPU kernels, and checks the result. A refusal is a result: read its `diagnostics`. If `translate` refuses, "
    "call it with draft=true, save the text, write each part marked GAP, and `verify` until it passes. An example is "
    "a Python call such as 'softmax(f16[1024, 1000])'. Checking runs the files' code in a sandbox, and the examples "
    "with the user's rights. `python` names the virtual environment that has the packages which the files import. "
    "Stop and report if `exit_code` is 3 or 4, or if three fixes bring the same diagnostic. Loosen `tolerance`, "
    "`assume` or `min_speed` only if the user agrees."
)


class Folders:
    """Called with a path, it returns that in full, or refuses one that lies outside the server's folders."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self.roots = [each.resolve() for each in folders]

    def __call__(self, path: str | None) -> str | None:
        """Links are followed first. A relative path counts from the first folder."""
        if path is None:
            return None
        try:
            found = (self.roots[0] / path).resolve()
        except (OSError, ValueError, RuntimeError) as error:
            raise ToolError(f"{path!r} is no path: {error}") from None
        if not any(found.is_relative_to(each) for each in self.roots):
            raise ToolError(
                f"{path!r} is outside the folders that this server was started with: {', '.join(map(str, self.roots))}"
            )
        return str(found)

    def beside(self, given: str | None, path: str, suffix: str) -> str | None:
        """A default name is checked too, since a link may stand there."""
        return self(given or str(Path(path).with_name(Path(path).stem + suffix)))

    def environment(self, python: str | None) -> str | None:
        """A virtual environment's Python is a link that leads out of it, so the folder that holds it is checked."""
        if not python:
            return None
        path = self.roots[0] / python
        return self(python) if os.path.isdir(path) else str(Path(str(self(str(path.parent))), path.name))


async def _run(context: Context[Any, Any], folder: Path, function: str, **keywords: Any) -> Json:
    """Calls a function of the API through `task.py`, and passes its progress on. Cancelling stops the process."""
    start = (
        f"import sys; sys.path[0] = {str(Path(__file__).parents[2])!r}; from translate.agent import task; task.main()"
    )
    process = await anyio.open_process([sys.executable, "-c", start], stderr=subprocess.DEVNULL, cwd=folder)
    assert process.stdin and process.stdout
    try:
        await process.stdin.send(json.dumps([function, keywords]).encode() + b"\n")
        lines, count = BufferedByteReceiveStream(process.stdout), 0
        while "result" not in (message := json.loads(await lines.receive_until(b"\n", _LONGEST_LINE))):
            count += 1
            await context.report_progress(count, None, message["progress"])
        return message["result"]
    except (anyio.IncompleteRead, anyio.BrokenResourceError):
        raise ToolError("the process that did the work ended with no result") from None
    finally:
        with anyio.move_on_after(_SECONDS_TO_STOP, shield=True), contextlib.suppress(ProcessLookupError):
            process.terminate()  # it ends its workers, and leaves no file half-written
            await process.wait()
        with anyio.CancelScope(shield=True):
            if process.returncode is None:
                process.kill()
            await process.aclose()


def server_for(folders: Sequence[Path]) -> MCPServer:
    server, inside = MCPServer("tile-translate", instructions=_INSTRUCTIONS), Folders(folders)
    home = inside.roots[0]

    @server.tool()
    async def analyze(
        path: str,
        context: Context[Any, Any],
        source: KernelSource | None = None,
        target: Language | None = None,
    ) -> Json:
        """Shows what would translate in a file or a folder, and what blocks the rest. It runs none of the code."""
        return await _run(context, home, "analyze", path=inside(path), source=source, target=target)

    @server.tool()
    async def translate(
        path: str,
        source: Language,
        target: Language,
        context: Context[Any, Any],
        output: str | None = None,
        examples: Sequence[str] = (),
        draft: bool = False,
        in_place: bool = False,
        beside: str | None = None,
        emit_tests: bool = False,
        overwrite: bool = False,
        entry: str | None = None,
        backward: bool = False,
        library_calls: bool = False,
        precision: Literal["exact", "tf32"] | None = None,
        arch: str | None = None,
        min_speed: float | None = None,
        tolerance: float | None = None,
        assume: Sequence[str] = (),
        python: str | None = None,
    ) -> Json:
        """Translates a file or a folder, and writes only what passes the checks.

        With `draft`, a file's unchecked translation is returned as `text`, with gaps marked. Nothing is written.
        With `in_place`, a folder in a clean git work tree has its files replaced. `emit_tests` adds pytest files.
        `beside` names a package to write next to a folder, for a library that keeps both back ends.
        """
        path = str(inside(path))
        given = {"source": source, "target": target, "examples": examples, "overwrite": overwrite, "arch": arch}
        given |= {"path": path, "min_speed": min_speed, "tolerance": tolerance, "assume": assume}
        given["python"] = inside.environment(python)
        given["emit_tests"] = emit_tests
        if Path(path).is_dir():
            if draft or not (output or in_place or beside):
                raise ToolError("a folder needs `output`, `in_place` or `beside`, and has no draft: see `analyze`")
            if beside:
                inside(str(Path(path).parent / beside))
                given["beside"] = beside
            destination = inside(output or None)
            return await _run(context, home, "translate_folder", output=destination, in_place=in_place, **given)
        if in_place or beside:
            raise ToolError(f"`{'in_place' if in_place else 'beside'}` is for folders")
        of_a_file = {"draft": draft, "entry": entry, "backward": backward, "precision": precision}
        of_a_file["library_calls"] = library_calls
        return await _run(
            context, home, "translate_file", output=inside.beside(output, path, f"_{target}.py"), **given, **of_a_file
        )

    @server.tool()
    async def verify(
        source: str,
        candidate: str,
        context: Context[Any, Any],
        examples: Sequence[str] = (),
        entry: str | None = None,
        backward: bool = False,
        precision: Literal["exact", "tf32"] | None = None,
        arch: str | None = None,
        min_speed: float | None = None,
        tolerance: float | None = None,
        assume: Sequence[str] = (),
        ledger: str | None = None,
        change: str = "",
        python: str | None = None,
    ) -> Json:
        """Checks that the file `candidate` computes what the file `source` does, in any two languages.

        The examples call a host function that both files have. `change` describes the candidate in the `ledger`.
        `assume` lists what holds of every call: `finite`, `contiguous`, `aligned`, or `x.shape[1] % 32 == 0`.
        """
        files = {"source": inside(source), "candidate": inside(candidate), "ledger": inside(ledger)}
        given = {"examples": examples, "entry": entry, "backward": backward, "precision": precision, "arch": arch}
        given |= {"assume": assume, "python": inside.environment(python)}
        return await _run(
            context, home, "verify", **files, **given, min_speed=min_speed, tolerance=tolerance, change=change
        )

    @server.tool()
    async def tune(
        path: str,
        context: Context[Any, Any],
        examples: Sequence[str] = (),
        output: str | None = None,
        entry: str | None = None,
        budget: float = 120,
        pin: bool = False,
        assume: Sequence[str] = (),
        arch: str | None = None,
        ledger: str | None = None,
        overwrite: bool = False,
        python: str | None = None,
    ) -> Json:
        """Searches each kernel's tile sizes and hints for `budget` seconds, and writes a checked copy of the file."""
        path = str(inside(path))
        written = str(inside.beside(output, path, "_tuned.py"))
        book = inside.beside(ledger, str(Path(written).with_name(Path(path).name)), ".ledger.jsonl")
        given = {
            "examples": examples,
            "entry": entry,
            "budget": budget,
            "pin": pin,
            "assume": assume,
            "arch": arch,
            "overwrite": overwrite,
            "python": inside.environment(python),
        }
        return await _run(context, home, "tune", path=path, output=written, ledger=book, **given)

    @server.tool()
    def explain(code: str | None = None) -> Json:
        """Explains a diagnostic's code, such as G202, or lists them all."""
        return results.explanation(code)

    return server

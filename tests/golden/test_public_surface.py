"""The commands' help, the functions' signatures, the MCP tools' schemas and the JSON's keys are as stored here."""

import inspect
import json
import runpy
import sys

import anyio
import pytest
from click.testing import CliRunner
from harness import has_gpu
from mcp import Client, StdioServerParameters
from ports import BUMP, CUTILE, IN_PLACE, SCALED, TORCH, TRITON, changed

import translate
from translate.cli import main

FILES = {
    "kernels/scaled.py": CUTILE,
    "blocked/scaled.py": changed(CUTILE, "values < 0", "ct.cumsum(values, 0, rounding_mode=ct.RoundingMode.RZ) < 0"),
    "source.py": TORCH,
    "port.py": TRITON,
    "wrong.py": changed(TRITON, "values < 0", "values < 1"),
    "bump.py": IN_PLACE,
}
# Each result, with its status and the command that gives it.
RESULTS = {
    "draft": ("draft", ["cutile-to-triton", "kernels/scaled.py", "--draft"]),
    "refusal": ("refused", ["cutile-to-triton", "blocked/scaled.py"]),
    "usage_error": ("usage_error", ["cutile-to-triton", "--no-such-option"]),
    "file": ("passed_untimed", ["cutile-to-triton", "kernels/scaled.py", "--min-speed", "0", "--report", "page.html"]),
    "folder": ("passed_untimed", ["cutile-to-triton", "kernels", "-o", "out", "--min-speed", "0", "--jobs", "1"]),
    "analyze": ("analyzed", ["analyze", "blocked"]),
    "verify": ("passed_untimed", ["verify", "source.py", "port.py", "--example", SCALED, "--ledger", "ledger.jsonl"]),
    "profile": ("profiled", ["profile", "port.py", "--example", SCALED, "--baseline", "torch.mul"]),
    "tune": ("passed_untimed", ["tune", "bump.py", "--example", BUMP, "--budget", "0.001", "--jobs", "2"]),
    "explain": ("explained", ["explain", "G202"]),
    "doctor": ("healthy", ["doctor"]),
    "install-skill": ("installed", ["install-skill", "skills"]),
}
NAMED_BY_DATA = {"kept", "counts", "settings"}  # their keys are architectures, verdicts and a kernel's own names


def key_paths(value, path=""):
    """Such as `kernels[].errors.shape`, for every key at any depth."""
    if isinstance(value, list):
        return {found for item in value for found in key_paths(item, f"{path}[]")}
    paths = set()
    if isinstance(value, dict):
        for key, item in value.items():
            inner = f"{path}.{key}" if path else key
            paths.add(inner)
            if key not in NAMED_BY_DATA:
                paths |= key_paths(item, inner)
    return paths


def keys_of(result):
    return "".join(f"{path}\n" for path in sorted(key_paths(result)))


@pytest.fixture
def project(write, tmp_path, monkeypatch):
    for name, text in FILES.items():
        write(text, name)
    monkeypatch.chdir(tmp_path)


def test_help(assert_stored):
    pages = []
    for command in ["", *sorted(main.commands)]:
        done = CliRunner().invoke(main, [*command.split(), "--help"], prog_name="translate", terminal_width=120)
        assert done.exit_code == 0
        pages.append(done.stdout)
    assert_stored("surface/help.txt", "\n\n".join(pages))


def test_signatures(assert_stored):
    """Each parameter's name, kind and default. Annotations may be spelled otherwise without harm."""
    lines = []
    for name in translate.__all__:
        lines.append(name)
        for parameter in inspect.signature(getattr(translate, name)).parameters.values():
            default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
            lines.append(f"    {parameter.name}{default}  ({parameter.kind.description})")
    assert_stored("surface/signatures.txt", "\n".join(lines) + "\n")


def test_mcp_tools(assert_stored, tmp_path):
    async def list_tools():
        server = StdioServerParameters(command=sys.executable, args=["-m", "translate", "mcp", str(tmp_path)])
        async with Client(server) as client:
            return (await client.list_tools()).tools

    tools = {tool.name: tool.input_schema for tool in anyio.run(list_tools)}
    assert_stored("surface/mcp_tools.json", json.dumps(tools, indent=1, sort_keys=True) + "\n")


@pytest.mark.skipif(has_gpu(), reason="a GPU fills in keys that are null without one")
@pytest.mark.parametrize("name", RESULTS)
def test_a_commands_keys(name, project, assert_stored):
    status, arguments = RESULTS[name]
    result = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)
    assert result["status"] == status, result["diagnostics"]
    assert_stored(f"surface/keys/{name}.txt", keys_of(result))


def test_the_keys_of_reproduce(project, assert_stored):
    script = translate.verify("source.py", "wrong.py", examples=[SCALED])["reproducer"]
    result = translate.reproduce(runpy.run_path(script)["CASE"])
    assert result["status"] == "refused"
    assert_stored("surface/keys/reproduce.txt", keys_of(result))

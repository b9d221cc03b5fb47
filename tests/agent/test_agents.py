"""The loop that an agent goes through: a refusal, a draft with gaps, a fix and a pass."""

import json
import re
import sys

import anyio
import psutil
import pytest
from click.testing import CliRunner
from mcp import Client, StdioServerParameters
from ports import CUTILE, TILELANG, changed, errors

from translate import translate_file
from translate.cli import main
from translate.core.resources import rules

# A running sum that rounds in a direction does not translate.
REFUSED = """
import cuda.tile as ct
import torch


@ct.kernel
def shifted_kernel(x, out, TILE: ct.Constant[int]):
    values = ct.load(x, (ct.bid(0),), (TILE,))
    terms = ct.cat((ct.full((1, TILE), 0.5, ct.float32), values[None]), 0)
    total = ct.cumsum(terms, 0, rounding_mode=ct.RoundingMode.RZ)
    ct.store(out, (ct.bid(0),), total.extract((1, 0), (1, TILE)).reshape((TILE,)) * 2)


def shifted(x):
    out = torch.empty_like(x)
    ct.launch(torch.cuda.current_stream(), (ct.cdiv(len(x), 256),), shifted_kernel, (x, out, 256))
    return out
"""


def served(folder, work):
    async def session():
        server = StdioServerParameters(command=sys.executable, args=["-m", "translate", "mcp", str(folder)])
        async with Client(server) as client:
            await work(client)

    anyio.run(session)


def test_the_server_takes_an_agent_from_a_refusal_to_a_pass(write, tmp_path):
    folder = write(REFUSED, "work/ops.py").parent
    (folder / "link.py").symlink_to(write(CUTILE, "outside.py"))
    direction, steps = {"path": "ops.py", "source": "cutile", "target": "triton"}, []
    pair = {"source": "ops.py", "candidate": "port.py", "examples": ["shifted(f32[700])"], "min_speed": 0}

    async def note(progress, total, message):
        steps.append(message)

    async def work(client):
        async def call(tool, **arguments):
            return (await client.call_tool(tool, arguments, progress_callback=note)).structured_content

        assert {each.name for each in (await client.list_tools()).tools} == {
            "analyze",
            "translate",
            "verify",
            "tune",
            "explain",
        }
        assert (await call("analyze", path="ops.py"))["totals"]["kernels_that_translate"] == 0
        (problem,) = (await call("translate", **direction))["diagnostics"]
        assert problem["line"] == 9
        assert (await call("explain", code=problem["code"]))["codes"][0]["advice"]

        draft = (await call("translate", **direction, draft=True))["text"]
        (folder / "port.py").write_text(draft)
        assert errors(await call("verify", **pair))[0][0] == "T113"
        unmarked = re.sub(r"(?m)^ *# GAP .*\n", "", draft)
        (folder / "port.py").write_text(changed(unmarked, "total = terms", "total = terms + 0.5"))
        assert errors(await call("verify", **pair))[0][0] == "G202"  # the source rounds towards zero
        mended = changed(unmarked, "total = terms", "total = libdevice.add_rz(terms, 0.5)")
        (folder / "port.py").write_text(f"from triton.language.extra import libdevice\n{mended}")
        assert not errors(await call("verify", **pair))
        assert any(step.startswith("validate: shifted") for step in steps)

        for path in ("../outside.py", "link.py", str(tmp_path / "outside.py")):
            assert "outside the folders" in (await client.call_tool("analyze", {"path": path})).content[0].text
        assert (await client.call_tool("translate", direction | {"output": "../out.py"})).is_error

    served(folder, work)


def test_a_cancelled_call_stops_its_work_and_the_server_goes_on(write):
    marker = (file := write("")).with_name("pid")
    write(f"{CUTILE}\nimport os, pathlib, time\n")
    example = f"scaled(pathlib.Path({str(marker)!r}).write_text(str(os.getpid())), time.sleep(600))"

    async def work(client):
        async with anyio.create_task_group() as calls:
            calls.start_soon(client.call_tool, "tune", {"path": file.name, "examples": [example]})
            with anyio.fail_after(120):
                while not (marker.exists() and marker.read_text()):
                    await anyio.sleep(0.05)
            worker = psutil.Process(int(marker.read_text()))
            calls.cancel_scope.cancel()
        with anyio.fail_after(30):
            while worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE:
                await anyio.sleep(0.05)
        assert (await client.call_tool("explain", {"code": "G202"})).structured_content["exit_code"] == 0

    served(file.parent, work)


def test_a_draft_has_all_that_translates_and_marks_the_rest(write):
    result = translate_file(write(REFUSED), draft=True)
    assert (result["exit_code"], "INCOMPLETE" in result["text"].splitlines()[2]) == (1, True)
    assert re.search(
        r"# GAP T\d+ at kernels.py:9: .*\n +# +total = ct.cumsum\(.*\n +total = terms  # a stand-in\n +tl.store",
        result["text"],
    )
    compile(result["text"], "draft", "exec")


def test_a_gap_in_one_kernel_leaves_the_others_whole(write):
    text = changed(TILELANG, "                x = X[", "                T.sync_threads()\n                x = X[")
    result = translate_file(
        write(changed(text, "x < 0, 0.0, x)", "x < 0, 0.0, T.shfl_down(x, 1))")), source="tilelang", draft=True
    )
    assert all(f"GAP {each['code']} at kernels.py:{each['line']}" in result["text"] for each in result["diagnostics"])
    assert result["diagnostics"] and "def scale_kernel(" in result["text"]


def test_the_skill_is_installed_and_an_edited_one_is_kept(tmp_path):
    def install(*options):
        return json.loads(CliRunner().invoke(main, ["install-skill", str(tmp_path), "--json", *options]).stdout)

    skill = tmp_path / "tile-translate" / "SKILL.md"
    assert install()["output"] == install()["output"] == str(skill)
    assert re.match(r"---\nname: tile-translate\ndescription: .{20,1024}\n---\n", skill.read_text())
    assert set(re.findall(r"(?:`|  )translate ([\w-]+)", skill.read_text())) <= set(main.commands)
    options = {name for command in main.commands.values() for each in command.params for name in each.opts}
    assert set(re.findall(r"(?<![\w-])--[a-z][\w-]*", skill.read_text())) <= options
    assert set(re.findall(r"\b[TGWE]\d{3}\b", skill.read_text())) <= set(rules("diagnostics"))
    skill.write_text("mine")
    assert (install()["exit_code"], skill.read_text()) == (2, "mine")
    assert install("--overwrite")["exit_code"] == 0


@pytest.mark.parametrize("command", main.commands)
def test_every_command_has_json(command):
    assert "--json" in CliRunner().invoke(main, [command, "--help"]).stdout

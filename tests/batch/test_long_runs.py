"""A migration's cache and state, and what it does when something goes wrong midway."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from functools import partial

import psutil
import pytest
from library import FILES, call_all, codes, contents, expected, kernel, make, statuses

from translate import translate_folder
from translate.batch import tasks
from translate.core.options import Options


def migrate(source, output, **options):
    return translate_folder(source, output=output, **{"min_speed": 0} | options)


def checked_again(result):
    return {os.path.basename(file["source"]) for file in result["files"] if file["kernels"] and not file["cached"]}


def append(file, text):
    file.write_text(file.read_text() + text)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    assert migrate(make(folder / "src", FILES), folder / "out")["exit_code"] == 0
    return folder


@pytest.fixture
def migrated(original, tmp_path):
    """A finished migration, moved to another place."""
    return [shutil.copytree(original / name, tmp_path / name) for name in ("src", "out")]


def test_only_what_changed_is_checked_again(migrated, monkeypatch):
    source, out = migrated
    assert checked_again(migrate(source, out)) == set()
    times = {path: path.stat().st_mtime_ns for path in out.rglob("*.py")}
    stages = []
    assert migrate(source, out, progress=lambda stage, detail: stages.append(stage))["totals"]["kernels_passed"] == 2
    assert (stages, times) == ([], {path: path.stat().st_mtime_ns for path in times})

    def pretend(task, *args):
        kernels = [{"line": each.location.line, "passed": True, "timing": None} for each in task.draft.kernels]
        return {"checked": {}, "kernels": kernels, "summary": [], "diagnostics": []}

    monkeypatch.setattr(tasks, "check", pretend)
    append(source / "lib/cutile/shift.py", "# edited\n")
    assert checked_again(migrate(source, out)) == {"shift.py"}
    append(source / "lib/registry.py", "# edited\n")
    assert checked_again(migrate(source, out)) == {"shift.py", "double.py"}
    assert checked_again(migrate(source, out, tolerance=0.01)) == {"shift.py", "double.py"}
    monkeypatch.setattr(tasks.environment.installed, "version", lambda name: "99")
    assert checked_again(migrate(source, out, tolerance=0.01)) == {"shift.py", "double.py"}


def test_an_edited_output_is_never_replaced_unasked(migrated):
    source, out = migrated
    for name in ("lib/cutile/shift.py", "requirements.txt", "lib/data/table.bin"):
        append(out / name, "# mine\n")
    append(source / "requirements.txt", "scipy\n")
    (source / "lib/data/table.bin").unlink()
    make(source, {"notes.txt": "theirs"})
    make(out, {"notes.txt": "mine"})
    mine, result = contents(out), migrate(source, out)
    assert (result["exit_code"], Counter(codes(result))) == (1, {"T005": 2, "W409": 2, "W408": 1})
    assert contents(out) == mine
    assert migrate(source, out, overwrite=True)["exit_code"] == 0
    assert [name for name, data in contents(out).items() if b"mine" in data] == ["lib/data/table.bin"]


def test_an_output_goes_with_its_source_and_no_link_is_written_through(migrated, tmp_path):
    source, out = migrated
    (source / "lib/cutile/shift.py").unlink()
    make(source, {"docs/page.md": "text"})
    (tmp_path / "elsewhere").mkdir()
    (out / "docs").symlink_to(tmp_path / "elsewhere")
    assert "T005" in codes(migrate(source, out, overwrite=True))
    assert not (out / "lib/cutile/shift.py").exists()
    assert not contents(tmp_path / "elsewhere")


@pytest.mark.parametrize(
    ("change", "stale"),
    [
        (lambda source, out: None, []),
        (lambda source, out: append(source / "lib/cutile/shift.py", "#\n"), ["shift.py"]),
        (lambda source, out: append(source / "lib/common.py", "#\n"), ["common.py", "double.py", "shift.py"]),
        (lambda source, out: make(source, {"lib/new.py": ""}), ["new.py"]),
        (lambda source, out: (source / "lib/registry.py").unlink(), ["registry.py"]),
        (lambda source, out: (out / "lib/triton_support.py").unlink(), ["triton_support.py"]),
        (lambda source, out: make(source.parent, {"pyproject.toml": "[tool.translate]\ntolerance = 0.1"}), ["out"]),
    ],
)
def test_check_writes_nothing_and_names_what_is_stale(migrated, change, stale):
    source, out = migrated
    shutil.rmtree(out / ".translate/cache")  # which git does not keep
    change(source, out)
    before, result = sorted(out.rglob("*")), migrate(source, out, check=True)
    assert sorted(os.path.basename(each["file"]) for each in result["diagnostics"]) == stale
    assert (result["exit_code"], sorted(out.rglob("*"))) == (int(bool(stale)), before)


def test_state_has_a_version_and_survives_damage(migrated):
    source, out = migrated
    state, written = out / ".translate/state.json", contents(out)
    stored = json.loads(state.read_text())
    assert stored["format"] == 1
    state.write_text(json.dumps(stored | {"format": 2}))
    assert (migrate(source, out)["exit_code"], json.loads(state.read_text())["format"]) == (2, 2)
    state.write_text(
        json.dumps(stored | {"outputs": {"../src/requirements.txt": [stored["sources"]["requirements.txt"]]}})
    )
    record = next(
        path for path in out.glob(".translate/cache/*.json") if "verdict of lib/cutile/shift" in path.read_text()
    )
    record.write_text(record.read_text().replace("cases", "faces"))
    result = migrate(source, out)
    assert (result["exit_code"], checked_again(result), contents(out)) == (0, {"shift.py"}, written)
    assert (source / "requirements.txt").exists()


def test_a_full_disk_leaves_whole_files_and_the_rerun_resumes(migrated, monkeypatch):
    source, out = migrated
    whole = contents(out)
    shutil.rmtree(out / "lib")
    copy, calls = shutil.copyfileobj, iter(range(100))

    def filling(stream, file):
        if next(calls) >= 5:
            file.write(stream.read(10))
            raise OSError(errno.ENOSPC, "No space left on device")
        copy(stream, file)

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfileobj", filling)
        assert codes(migrate(source, out)) == ["E303"]
    assert contents(out).items() < whole.items()
    assert migrate(source, out, check=True)["exit_code"] == 1
    result = migrate(source, out)
    assert (result["exit_code"], checked_again(result), contents(out)) == (0, set(), whole)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_process_and_resumes(tmp_path, how):
    source, out = make(tmp_path / "src", FILES), tmp_path / "out"
    command = [sys.executable, "-m", "translate", "cutile-to-triton", source, "-o", out, "--min-speed", "0", "-j", "1"]
    # A shell starts a background job with SIGINT ignored, and the command would inherit that.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        next(line for line in process.stderr if line.startswith("check: 1/2"))
        assert "another run" in migrate(source, out)["diagnostics"][0]["message"]
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(how)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == (130 if how == signal.SIGINT else -how)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, timeout=5)[1])
    result = migrate(source, out)
    assert (result["exit_code"], len(checked_again(result))) == (0, 1)


def test_a_crash_or_a_hang_costs_only_its_own_file(tmp_path):
    def broken(name, statement):
        return kernel(name, "v * GAIN").replace("@ct.kernel", f"import os, time\n\nGAIN = {statement}\n\n@ct.kernel")

    files = {
        "crash.py": broken("crash", "os.abort()"),
        "hang.py": broken("hang", "time.sleep(999)"),
        "cut.py": "import cuda.tile\n(",
    }
    result = migrate(make(tmp_path / "src", FILES | files), tmp_path / "out", timeout=15, jobs=3)
    assert [name for name, status in statuses(result).items() if status == "refused"] == [
        "crash.py",
        "cut.py",
        "hang.py",
    ]
    assert (result["exit_code"], codes(result).count("G207"), result["totals"]["kernels_passed"]) == (1, 2, 2)


@pytest.mark.parametrize(("jobs", "most"), [(3, 1), (6, 2)])
def test_jobs_are_spread_evenly_over_pretend_gpus(monkeypatch, jobs, most):
    gpus = {"4": ("A", "sm_90"), "5": ("B", "sm_80"), "6": ("A", "sm_90"), "7": ("A", "sm_90")}
    busy, peak, together = Counter(), Counter(), threading.Barrier(jobs)

    def pretend(task, device, at_once):
        busy[device] += 1
        together.wait(10)
        peak[device] = max(peak[device], busy[device])
        together.wait(10)
        busy[device] -= 1
        return {}

    monkeypatch.setattr(tasks, "check", pretend)
    assert len(list(tasks.ThisMachine(Options(jobs=jobs), gpus).check(range(12)))) == 12
    assert peak == dict.fromkeys("467", most)


def test_ray_listens_locally_and_survives_a_killed_worker(tmp_path):
    pytest.importorskip("ray")
    source, out = make(tmp_path / "src", FILES), tmp_path / "out"
    command = [
        sys.executable,
        "-m",
        "translate",
        "cutile-to-triton",
        source,
        "-o",
        out,
        "--min-speed",
        "0",
        "--json",
        "--ray",
    ]
    killed, addresses, commands = None, set(), ""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        while not killed and process.poll() is None:
            time.sleep(0.2)
            try:
                family = psutil.Process(process.pid).children(recursive=True)
                family = [each for each in family if each.status() != psutil.STATUS_ZOMBIE]
                if job := next(
                    (each for each in family if "_check" in " ".join(each.cmdline()) and each.children()), None
                ):
                    sockets = [
                        each for member in (psutil.Process(process.pid), *family) for each in member.net_connections()
                    ]
                    addresses = {each.laddr.ip.removeprefix("::ffff:") for each in sockets if each.status == "LISTEN"}
                    commands = " ".join(word for each in family for word in each.cmdline())
                    assert job.parent().environ()["RAY_USAGE_STATS_ENABLED"] == "0"
                    job.kill()
                    killed = job
            except psutil.Error:  # one of them ended meanwhile
                continue
        result = json.loads(process.stdout.read())
    assert killed
    assert addresses == {"127.0.0.1"}
    assert "dashboard.py" not in commands or "--disable-frontend" in commands
    assert (result["exit_code"], result["totals"]["kernels_passed"]) == (0, 2)
    assert call_all(out)["double"] == pytest.approx(expected("double"))

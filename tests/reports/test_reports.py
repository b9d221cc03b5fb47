"""The page that --report writes, in a real browser."""

import json
import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from ports import CUTILE, SCALED, TORCH, TRITON, changed
from selenium import webdriver
from selenium.webdriver.common.by import By

from translate.checking import ledger
from translate.cli import main
from translate.reports import page

MARKUP = "</div></pre><img src=x onerror=\"document.title='run'\"><script>document.title='run'</script>"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program, driver = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs Chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = "headless disable-gpu disable-quic no-first-run disable-sync"
    flags += " disable-background-networking disable-component-update"
    for flag in [*flags.split(), *["no-sandbox"] * (os.geteuid() == 0), "window-size=1400,900"]:
        options.add_argument(f"--{flag}")
    options.add_argument(f"--user-data-dir={tmp_path_factory.mktemp('profile')}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as made:
        yield made


@pytest.fixture
def opened(browser, tmp_path):
    def opened(*arguments):
        done = CliRunner().invoke(main, [*map(str, arguments), "--report", str(tmp_path / "page.html"), "--json"])
        browser.get(Path(json.loads(done.stdout)["report"]).as_uri())
        assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
        assert not browser.get_log("browser")
        return lambda selector: browser.find_elements(By.CSS_SELECTOR, selector)

    return opened


def test_a_translation_has_linked_lines_evidence_a_roofline_and_dataflow(opened, tmp_path):
    source = shutil.copy(Path(__file__).parents[2] / "examples" / "matmul.py", tmp_path)
    find = opened(
        "cutile-to-triton", source, "--example", "linear_relu(f16[200, 72], f16[40, 72], f16[40])", "--min-speed", 0
    )
    next(line for line in find(".pane:first-child .line") if "ct.store(out" in line.text).click()
    assert "tl.store(" in " ".join(line.text for line in find(".pane:last-child .chosen"))
    assert "linear_relu_kernel passed" in " ".join(find("table")[0].text.split())
    assert len(find(".roofline circle")) == 1
    assert [each.text for each in find(".dataflow text")][:4] == ["Global memory, read", "x", "weight", "bias"]


def test_a_refusal_shows_where_the_errors_lie_and_users_text_stays_text(opened, browser, write):
    wrong = changed(TRITON, "result, inside)", "tl.where(columns == width - 1, 0, result), inside)")
    candidate = write(f"{wrong}# {MARKUP}\n", "<b>port.py")
    find = opened(
        "verify", write(TORCH), candidate, "--example", SCALED, "--ledger", f"{candidate}.jsonl", "--change", MARKUP
    )
    assert {round(float(cell.get_attribute("x"))) for cell in find(".errors .wrong")} == {247}  # the last column
    assert "tl.store" in find(".flagged")[0].text
    assert (find("img"), len(find("script")), browser.title.endswith("refused")) == ([], 1, True)
    assert MARKUP in find("#ledger")[0].text and "<b>port.py" in find("header")[0].text


def test_a_migration_lists_its_files(opened, write, tmp_path):
    write(changed(CUTILE, "ct.where(", "ct.multicast_store("), "src/refused.py")
    write(CUTILE, "src/fine.py")
    find = opened("cutile-to-triton", tmp_path / "src", "-o", tmp_path / "out", "--min-speed", 0)
    fine, refused = find(".file")
    fine.find_element(By.TAG_NAME, "summary").click()
    assert "tl.store" in fine.text and "multicast_store" in refused.text


def test_a_tuning_run_charts_its_ledger(browser, write, tmp_path):
    with ledger.opened(tmp_path / "book") as book:
        run, _ = book.begin({}, {}, {}, None)
        book.note(run, "k:baseline", kernel="k", verdict="valid", time_us=200.0, speed=1.0)
        book.note(run, "k:1", kernel="k", parent="k:baseline", verdict="valid", time_us=50.0, speed=4.0, promoted=True)
        result = {"status": "passed", "source": str(write(TRITON)), "diagnostics": [], "kernels": [], "tuned": []}
        page.write(tmp_path / "page.html", result | {"ledger": book.as_json(run)})
    browser.get((tmp_path / "page.html").as_uri())
    slow, fast = (each.size["width"] for each in browser.find_elements(By.CSS_SELECTOR, ".speed rect"))
    assert slow == pytest.approx(4 * fast, rel=0.05)
    assert "promoted" in browser.find_element(By.ID, "ledger").text


def test_a_report_replaces_no_other_file(write):
    file, notes = write(CUTILE), write("mine", "notes.html")
    for target in (file, notes):
        assert CliRunner().invoke(main, ["cutile-to-triton", str(file), "--report", str(target)]).exit_code == 2
    assert notes.read_text() == "mine"

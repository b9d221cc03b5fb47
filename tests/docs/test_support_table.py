"""docs/support.md says what rules/ says."""

import runpy
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def test_the_page_is_current():
    written = runpy.run_path(str(DOCS / "make_support.py"))["page"]()
    assert (DOCS / "support.md").read_text(encoding="utf-8") == written, "run `python docs/make_support.py`"


def test_no_op_is_missing_from_a_target():
    operations = (DOCS / "support.md").read_text(encoding="utf-8").split("\n## ")[1]
    assert "| `erf` | `tl.erf` | helper `erf` | `T.erf` |" in operations
    assert "refused" not in operations


def test_what_the_table_lists_as_failing_does_fail_and_the_rest_compiles():
    benchmark = runpy.run_path(str(DOCS.parent / "benchmarks" / "dtypes_on_cards.py"))
    sample = "sm_86", "triton", ["float8_e4m3fn", "float8_e5m2"]
    assert benchmark["failures"](*sample).keys() == benchmark["listed"](*sample) != set()

"""A Triton file in a large package loads with only what it uses of that package."""

import ast
import contextlib
import textwrap

import pytest

from translate.core.failure import Failure
from translate.workers.statements import without_launches
from translate.workers.worker import Worker

PROBE = """
import sys
from pathlib import Path

from translate.core.failure import Failure
from translate.gate.toolkits.launches import Toolkits
from translate.workers import loading


def evaluate(file, expression, kernels):
    Toolkits("sm_90").install(["triton"])
    subject = loading.Subject("triton", Path(file), Path(file), kernels)
    module = loading.load(subject, False, 1) if kernels else loading.load_on_demand(subject)
    try:
        return eval(expression, {"m": module, "sys": sys})
    except Exception as error:
        raise Failure("load", repr(error)) from None
"""
LIBRARY = {
    "lib/__init__.py": """
        from lib import engine
        from lib.maths import *
        raise SystemExit("the whole package was imported")
    """,
    "lib/vendor/__init__.py": "",
    "site-packages/vendor/tools.py": "NAME = 'installed'",
    "lib/engine.py": "import not_installed\nnot_installed.start()",
    "lib/maths/__init__.py": "from lib.maths.twice import twice\nfrom lib.maths.device import halve",
    "lib/maths/twice.py": "def twice(x):\n    return 2 * x",
    "lib/maths/device.py": """
        import triton
        import triton.language as tl
        from lib import engine
        HALF = tl.constexpr(0.5)

        @triton.jit
        def halve(x):
            return x * HALF

        def unused():
            return engine.Engine()
    """,
    "lib/card.py": """
        import ctypes
        import subprocess
        NAME = subprocess.check_output(["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"], text=True)

        def count():
            nvml, found = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_uint()
            return nvml.nvmlInit_v2(), nvml.nvmlDeviceGetCount_v2(ctypes.byref(found)), found.value > 0

        def __getattr__(name):
            return name.upper()
    """,
    "lib/policies.py": """
        chosen = None

        class Policies:
            known = {}

            @classmethod
            def register(cls, function):
                cls.known[function.__name__] = function

        @Policies.register
        def usual(): ...

        def choose(name):
            global chosen
            chosen = name

        def sum(values):
            return "not the builtin"

        def total():
            return sum([1])
    """,
    "lib/ops.py": """
        import triton
        import triton.language as tl
        import not_installed
        from lib import card, policies, twice
        from lib.maths import halve

        policies.choose("fast")
        CHOSEN = policies.chosen

        @not_installed.wrap()
        @triton.heuristics({"EVEN": lambda args: twice(args["n"]) == 8})
        @triton.autotune(undefined(), key=[])
        @triton.jit
        def scale(x, n, EVEN: tl.constexpr):
            tl.store(x, halve(tl.load(x)))

        def step():
            return 1

        first_step = step

        def step():
            return first_step() + 1

        def needs_library():
            return not_installed.SIZE + 1

        def use(name):
            return eval(name, globals())
    """,
    "lib-1.0.dist-info/RECORD": "lib/__init__.py,,",  # as if pip had installed it
}


@pytest.fixture
def evaluate(tmp_path):
    for name, text in (LIBRARY | {"evaluator.py": PROBE}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(text))
    with contextlib.closing(Worker(module="translate.gate.toolkits.triton.toolkit", device="")) as worker:
        worker.call("site:addsitedir", str(tmp_path))
        worker.call("site:addsitedir", str(tmp_path / "site-packages"))
        file = str(tmp_path / "lib/ops.py")
        yield lambda expression, kernels=(): worker.call("evaluator:evaluate", file, expression, kernels)


def test_a_kernel_gets_its_helpers_and_the_tuners_that_load(evaluate):
    found = evaluate(
        "m.scale.values['EVEN']({'n': 4}), type(m.scale.fn).__name__, m.halve.fn.__globals__['HALF'].value,"
        "'lib.engine' in sys.modules",
        ("scale",),
    )
    assert found == (True, "JITFunction", 0.5, False)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("m.step()", 2),
        ("m.CHOSEN", "fast"),
        ("list(m.policies.Policies.known)", ["usual"]),
        ("m.policies.total()", "not the builtin"),
        ("__import__('lib.maths.twice') and m.twice(4)", 8),
        ("__import__('vendor.tools').tools.NAME", "installed"),
        ("m.card.anything", "ANYTHING"),
        ("m.use('len')('ab')", 2),
    ],
)
def test_names_have_the_values_that_a_whole_import_gives(evaluate, expression, expected):
    assert evaluate(expression) == expected


def test_the_card_answers_queries_by_program_and_by_library(evaluate):
    assert evaluate("m.card.count()") == (0, 0, True)
    assert float(evaluate("m.card.NAME")) >= 7


def test_a_missing_library_is_named_where_it_is_used(evaluate):
    with pytest.raises(Failure, match=r"passed over at ops.py:4 .*No module named .*not_installed"):
        evaluate("m.needs_library()")


def test_a_database_can_be_made_and_the_users_folder_gets_none(evaluate, tmp_path):
    database = tmp_path / "tuned.db"
    connect = f"__import__('sqlite3').connect({str(database)!r})"
    assert (
        evaluate(f"{connect}.execute('create table t (x)') and {connect}.execute('select * from t').fetchall()") == []
    )
    assert not database.exists()


def test_a_scripts_own_launches_are_left_out():
    script = """
        def add(x):
            return kernel[(1,)](x)

        class Layer:
            def forward(self, x):
                return add(x)

        layer = Layer()
        x = make()
        y = add(x)
        print(y)
        y = 2
        register(add, y)
    """
    kept = without_launches(ast.parse(textwrap.dedent(script)), ["kernel"])
    assert list(map(ast.unparse, kept[2:])) == ["layer = Layer()", "x = make()", "y = 2", "register(add, y)"]

"""Damages our own examples, and feeds them to each reader. A reader may refuse; it may not crash, hang or write."""

import ast
import contextlib
import json
import random
import re
from pathlib import Path

import ports

from translate import reproduce, translate_file
from translate.batch.state import State
from translate.checking import ledger
from translate.core.diagnostics import Refusal
from translate.core.failure import Failure, Reportable
from translate.reports import linking
from translate.simulators.cutile import TileProgram
from translate.simulators.triton import TritonProgram
from translate.source import scanning
from translate.tuning import standings

TESTS = Path(__file__).parents[1]
STORED = TESTS / "stored"
ODD_CODE = [
    "0",
    "-1",
    "None",
    "()",
    "(1,)",
    "1.5",
    "True",
    "'a'",
    "[]",
    "...",
    "2**40",
    "lambda: 0",
    "x.y",
    "x[0]",
    "{}",
]
ODD_JSON = [None, True, -1, 0, 1e308, "", "x", [], {}, [[]], {"is": "array"}, {"a": None}]


def damaged_code(text, dice):
    """It still parses, or it would test Python's parser alone."""
    tree = ast.parse(text)
    for _ in range(dice.randint(1, 3)):
        places = [(node, name, value) for node in ast.walk(tree) for name, value in ast.iter_fields(node)]
        expressions = [each for each in ast.walk(tree) if isinstance(getattr(each, "ctx", ast.Load()), ast.Load)]
        expressions = [ast.unparse(each) for each in expressions if isinstance(each, ast.expr)]
        if not expressions:  # an earlier round cut out all the code
            break
        node, name, value = dice.choice([each for each in places if each[2] and isinstance(each[2], ast.expr | list)])
        with contextlib.suppress(SyntaxError):
            other = ast.parse(dice.choice(dice.choice([ODD_CODE, expressions])), mode="eval").body
            if not isinstance(value, list):
                setattr(node, name, other)
            elif isinstance(value[at := dice.randrange(len(value))], ast.expr) and dice.random() < 0.5:
                value[at] = other
            elif name not in ("targets", "ops", "comparators") and (len(value) > 1 or name in ("args", "elts")):
                value[at : at + 1] = dice.choice([[], [value[at]] * 2, [dice.choice(value)]])
    return ast.unparse(tree)


def damaged_text(text, dice):
    words = re.findall(r"\w+|\s+|.", text)
    for _ in range(dice.randint(1, 3)):
        at = dice.randrange(len(words))
        words[at : at + dice.choice([1, 1, 1, 9])] = dice.choice([[], [dice.choice(words)], [words[at]] * 2])
    return "".join(words)


def damaged_value(value, dice):
    if not (value and isinstance(value, dict | list | tuple)) or dice.random() < 0.15:
        return dice.choice(ODD_JSON)
    if isinstance(value, dict):
        key = dice.choice(list(value))
        rest = {name: each for name, each in value.items() if name != key}
        return rest if dice.random() < 0.15 else value | {key: damaged_value(value[key], dice)}
    at = dice.randrange(len(value))
    return type(value)([*value[:at], damaged_value(value[at], dice), *value[at + 1 :]])


def front_end(source, samples, **options):
    def read(folder, dice):
        (file := folder / "damaged.py").write_text(damaged_code(dice.choice(samples), dice))
        target = dice.choice([each for each in ("triton", "cutile", "tilelang") if each != source or each == "triton"])
        result = translate_file(file, source=source, target=target, draft=True, **options)
        assert result["exit_code"] < 4, (target, result["diagnostics"][-1]["message"])
        assert [each.name for each in folder.iterdir()] == [file.name]
        if result["text"]:
            ast.parse(result["text"])
            linking.link(file.read_text(), result["text"])
            scanning.kernels(ast.parse(file.read_text()))

    return read


def compiler_text(name, program):
    def read(folder, dice):
        with contextlib.suppress(Reportable, Failure):
            program(damaged_text((STORED / name).read_text(), dice))

    return read


def stored_ledger(folder, dice):
    lines = (STORED / "ledger_1.jsonl").read_text().splitlines()
    at = dice.randrange(len(lines))
    lines[at] = dice.choice([damaged_text(lines[at], dice), json.dumps(damaged_value(json.loads(lines[at]), dice))])
    (file := folder / "ledger").write_text("\n".join(lines))
    with contextlib.suppress(Refusal), ledger.opened(file) as book:
        for run in book.runs:
            fixed = {"BLOCK": 512, "num_warps": 4, "num_stages": 3}
            for records in standings.by_architecture(book, run, "bump_kernel", fixed).values():
                assert standings.best_of(records) and len(standings.kept(records)) < 8
        book.begin({}, {}, {}, None)
    assert file.read_text().startswith("\n".join(lines))


def stored_state(folder, dice):
    (folder / ".translate").mkdir(exist_ok=True)
    state = damaged_value(json.loads((STORED / "state_1.json").read_text()), dice)
    (folder / ".translate" / "state.json").write_text(json.dumps(state))
    with contextlib.suppress(Refusal):
        assert all(isinstance(each, list) for each in State(folder).manifest.outputs.values())


def stored_case(folder, dice):
    case = damaged_value(ast.literal_eval((STORED / "case_1.txt").read_text()), dice)
    result = reproduce(case)  # its files are not here, so it goes no further than reading
    assert result["exit_code"] == 2, result["diagnostics"]


EXAMPLES = [(TESTS.parent / "examples" / f"{name}.py").read_text() for name in ("matmul", "vector_add")]
UNTUNED = {
    name: (TESTS.parent / "benchmarks" / "untuned" / f"in_{name}.py").read_text() for name in ("cutile", "tilelang")
}
READERS = {
    "cutile": front_end("cutile", [*EXAMPLES, ports.CUTILE, UNTUNED["cutile"]]),
    "tilelang": front_end("tilelang", [ports.TILELANG, UNTUNED["tilelang"]]),
    "triton": front_end("triton", [ports.TRITON, (TESTS / "end_to_end" / "triton_library.py").read_text()]),
    "torch": front_end(
        "torch",
        [
            ports.TORCH.replace(
                "torch.relu(x) * w", "torch.softmax((x[1:, :] * w).sum(0, keepdim=True) + x.t()[:, :1], -1)"
            )
        ],
        examples=["scaled(f32[6, 6], f32[6])"],
    ),
    "ttir": compiler_text("matmul.ttir", lambda text: TritonProgram(text, "kernels.py")),
    "tileir": compiler_text("matmul.tileir", lambda text: TileProgram(text, "kernels.py", {})),
    "ledger": stored_ledger,
    "state": stored_state,
    "case": stored_case,
}


def attempt(reader, folder, seed):
    READERS[reader](folder, random.Random(seed))

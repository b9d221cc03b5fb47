"""Puts a draft from torch through the gate, with a schedule that makes small examples take the paths of large ones."""

import ast
import re

from translate.checking import judging
from translate.compiler.convert import convert
from translate.compiler.ir.schedule import Schedule
from translate.core.options import Options


def examples_of(file):
    """By name. A function's docstring has its arguments, and a class's has the whole call."""
    nodes = [each for each in ast.parse(file.read_text()).body if isinstance(each, ast.FunctionDef | ast.ClassDef)]
    texts = {each.name: (ast.get_docstring(each), isinstance(each, ast.ClassDef)) for each in nodes}
    return {name: text if is_whole else f"{name}({text})" for name, (text, is_whole) in texts.items() if text}


def checked(file, target, example, schedule, backward=False):
    """The draft's text, once the gate has passed it."""
    draft = convert(file, "torch", target, examples=[example], schedule=Schedule(schedule), backward=backward)
    options = Options(source="torch", target=target, examples=[example], backward=backward, min_speed=0)
    verdict = judging.judge(file, draft, options)
    assert not verdict["diagnostics"], verdict["diagnostics"][0]["message"]
    assert verdict["kernels"]
    return draft.text


def allocations(text):
    """The shapes of the tensors that the host code makes."""
    return re.findall(r"= gpu\.empty\(\s*\[([^]]*)]", text)


def launches(text):
    return re.findall(r"^ +(\w+_kernel(?:_\d+)?)\(\s*gpu\.stream", text, re.MULTILINE)

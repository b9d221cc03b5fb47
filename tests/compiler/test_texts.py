"""Strings that a file puts together are worked out without running it."""

import ast

import pytest

from translate.compiler.frontends.python.texts import NotPlain, text_of

FUNCTIONS = """
def registers(count, kind):
    "One for each operand."
    text = ""
    for n in range(count):
        if n > 0:
            text += ","
        text += f"{kind}{n * 2}"
    return text

def endless(text):
    return endless(text)

def doubled(text):
    for _ in range(60):
        text += text
    return text

def noisy():
    print("hello")
    return "text"
"""


def outer(name):
    return {"PACK": 2, **{node.name: node for node in ast.parse(FUNCTIONS).body}}.get(name)


@pytest.mark.parametrize(
    "code",
    [
        "registers(PACK + 1, kind='r')",
        "','.join('=r' for _ in range(PACK)) + ',r' * PACK",
        "' '.join('{{ mov ${out}, ${0}; }}\\n'.format(1, out=0).split('\\n'))",
    ],
)
def test_it_agrees_with_python(code):
    names = {"PACK": 2}
    exec(FUNCTIONS, names)
    assert text_of(code, outer) == eval(code, names)


@pytest.mark.parametrize(
    "code",
    ["PACK", "endless('a')", "doubled('a')", "'a' * 10000000000", "noisy()", "open('x')", "'{0.real}'.format(1)"],
)
def test_anything_else_is_left_to_the_host(code):
    with pytest.raises(NotPlain):
        text_of(code, outer)

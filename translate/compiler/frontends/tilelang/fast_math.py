"""Finds the kernels that TileLang compiles with fast math, where `exp2` flushes subnormal results."""

from collections.abc import Iterator
from typing import Any

import libcst as cst

from translate.compiler.frontends.python.names import Computed, Resolver
from translate.compiler.frontends.python.source import SourceFile
from translate.compiler.frontends.tilelang import syntax
from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir

_MEMBER, _TEXT = "TL_ENABLE_FAST_MATH", "tl.enable_fast_math"


def allow_fast_math(resolver: Resolver, launch: cst.With, body: ir.Block) -> ir.Block:
    """Without a `tilelang.jit` above the kernel that plainly asks for it, subnormals are kept."""

    def allow(node: Any) -> Any:
        is_power = isinstance(node, ir.Op) and node.name == "exp2" and not static.is_static(node)
        return build.op("exp2", node.args, node.type, approximate=True) if is_power else node

    is_asked = any(_asks(resolver, resolver.main, each) for each in _pass_configs(resolver, launch))
    return walk.rewrite(body, allow) if is_asked else body


def _pass_configs(resolver: Resolver, launch: cst.With) -> Iterator[cst.BaseExpression]:
    for function in resolver.main.ancestors(launch):
        for call in (each.decorator for each in getattr(function, "decorators", ())):
            if isinstance(call, cst.Call) and syntax.short(syntax.name_of(resolver, resolver.main, call)) == "jit":
                yield from (arg.value for arg in call.args if arg.keyword and arg.keyword.value == "pass_configs")


def _asks(resolver: Resolver, source: SourceFile, configs: cst.BaseExpression) -> bool:
    if isinstance(meaning := resolver.meaning(source, configs), Computed):
        source, configs = meaning.source, meaning.node
    if not isinstance(configs, cst.Dict) or not all(isinstance(each, cst.DictElement) for each in configs.elements):
        return False
    values = [each.value for each in configs.elements if isinstance(each, cst.DictElement) and _is_key(each.key)]
    return bool(values) and source.code(values[-1]) == "True"


def _is_key(key: cst.BaseExpression) -> bool:
    if isinstance(key, cst.Attribute):
        return key.attr.value == _MEMBER
    return isinstance(key, cst.SimpleString) and key.evaluated_value == _TEXT

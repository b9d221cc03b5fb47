"""Records ATen ops. One that has no lowering is run through torch's decomposition of it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, _pop_mode_temporarily

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.torch.lowering import LOWERINGS
from translate.compiler.frontends.torch.tracing.complex_numbers import as_pairs
from translate.compiler.frontends.torch.tracing.constants import Constants
from translate.compiler.frontends.torch.tracing.numbers import Numbers
from translate.compiler.frontends.torch.tracing.special import SPECIALS, for_each
from translate.compiler.frontends.torch.tracing.steps import Ref, Step
from translate.compiler.graph.graph import Origin
from translate.compiler.ir import dtypes

_IGNORED = ("device", "layout", "pin_memory", "memory_format", "dtype", "requires_grad", "non_blocking")
_GIVES_NUMBER = ("_local_scalar_dense", "item", "equal", "is_nonzero", "allclose")
_READS_VALUES = (*_GIVES_NUMBER, "nonzero", "masked_select")
_OR_LIBRARY = "; --library-calls leaves it to torch"
_MAKES_COMPLEX = ("view_as_complex", "complex", "polar")
_DTYPES = (*dtypes.FLOATS, *dtypes.SIGNED, "uint8", "bool")


class Recorder(TorchDispatchMode):
    def __init__(self, origin: Callable[[], Origin], numbers: Numbers, library_calls: bool) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self.constants = Constants()
        self._pairs: dict[int, torch.Tensor] = {}  # the parts of each complex tensor, by its id
        self.origin, self._numbers = origin, numbers
        self._may_call_library = library_calls
        self._depth = 0  # of decompositions and other stand-ins
        self._refs: dict[int, Ref] = {}
        self._alive: list[torch.Tensor] = []  # so that no id is used twice

    def new(self, tensor: torch.Tensor) -> Ref:
        if (dtype := str(tensor.dtype).removeprefix("torch.")) not in _DTYPES:
            raise Unsupported(f"tensors of {dtype} are not supported", "T102")
        self._alive.append(tensor)
        self._refs[id(tensor)] = Ref(len(self._alive), tuple(tensor.shape), dtype)
        return self._refs[id(tensor)]

    def knows(self, value: Any) -> bool:
        return id(value) in self._refs

    def refs_by_id(self, identities: Iterable[int]) -> set[Ref]:
        return {self._refs[each] for each in identities if each in self._refs}

    def ref(self, tensor: torch.Tensor) -> Ref:
        if id(tensor) in self._pairs:
            raise Unsupported("a complex tensor cannot be a result; return `torch.view_as_real` of it", "T102")
        if id(tensor) not in self._refs:
            raise Unsupported("this reads a tensor that is no argument, and no attribute of a module", "T103")
        return self._refs[id(tensor)]

    def record(
        self, name: str, args: Sequence[Any], options: dict[str, Any], run: Callable[[], Any], kind: str = "value"
    ) -> Any:
        refs, options = pytree.tree_map_only(torch.Tensor, self.ref, (list(args), options))
        refs, options = pytree.tree_map_only(float, self._numbers.for_op, (refs, options))
        result = run()
        several = result if isinstance(result, tuple | list) else [result]
        results = [refs[0]] if kind == "write" else [None if each is None else self.new(each) for each in several]
        self.steps.append(Step(name, refs, options, results, self.origin(), kind))
        return result

    def within(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Records the ops that a stand-in for one op runs."""
        self._depth += 1
        try:
            with self:
                return function(*args, **kwargs)
        finally:
            self._depth -= 1

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.overloadpacket.__name__ in _GIVES_NUMBER and self.constants.has_all((args, kwargs)):
            return self.constants.result(func, args, kwargs)
        start = len(self.steps)
        try:
            result = self._dispatch(func, args, dict(kwargs))
        except Unsupported as error:
            if error.code != "T102" or self._depth or not self._suits_library(func, args, kwargs):
                raise
            if not self._may_call_library:
                raise Unsupported(error.message.removesuffix(_OR_LIBRARY) + _OR_LIBRARY, "T102") from None
            del self.steps[start:]
            result = self.record("library", [str(func), *args], kwargs, lambda: func(*args, **kwargs))
        self.constants.follow(func, args, kwargs, result)
        return result

    def _suits_library(self, func: Any, args: Any, kwargs: dict[str, Any]) -> bool:
        """Whether it only makes new tensors, which its arguments alone decide."""
        has_aliases = any(each.alias_info for each in (*func._schema.arguments, *func._schema.returns))
        is_complex = any(id(each) in self._pairs for each in pytree.tree_leaves((args, kwargs)))
        if has_aliases or is_complex or torch.Tag.nondeterministic_seeded in func.tags:
            return False
        results = pytree.tree_leaves(func(*args, **kwargs))
        return all(
            each is None or str(getattr(each, "dtype", "")).removeprefix("torch.") in _DTYPES for each in results
        )

    def like(self, shape: Sequence[Any], other: torch.Tensor) -> torch.Tensor:
        """A tensor that no op makes."""
        with torch._C.DisableTorchFunction(), _pop_mode_temporarily():
            tensor = other.new_empty(shape)
        self.new(tensor)
        return tensor

    def _dispatch(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, schema = func.overloadpacket.__name__, func._schema
        if name in _READS_VALUES or (torch.Tag.dynamic_output_shape in func.tags and name not in ("index", "one_hot")):
            raise Unsupported(f"what happens here depends on a tensor's values (`{name}`)", "T111")
        if name == "_assert_async":
            return self._assert(*args)
        if not any("Tensor" in str(each.type) for each in schema.returns) and not schema.is_mutable:
            return func(*args, **kwargs)
        if func.namespace not in ("aten", "prims") or "out" in kwargs or func is torch.ops.aten.view.dtype:
            raise Unsupported(f"`{func}` is not supported", "T102")
        positional = [each for each in schema.arguments if not each.kwarg_only]
        args = [*args, *(kwargs.pop(each.name, each.default_value) for each in positional[len(args) :])]
        if name.startswith("_foreach_"):
            return for_each(self, name.removeprefix("_foreach_"), args, kwargs)
        if name in _MAKES_COMPLEX or any(id(each) in self._pairs for each in args):
            return self._complex(func, args, kwargs)
        if name in SPECIALS and (result := SPECIALS[name](self, *args, **kwargs)) is not NotImplemented:
            return result
        with self:  # a composite op is no stand-in: torch itself runs its parts, and rounds between them
            if (result := func.decompose(*args, **kwargs)) is not NotImplemented:
                return result
        options = {key: value for key, value in kwargs.items() if key not in _IGNORED}
        if name == "_to_copy" and not self._depth:  # a cast that is no part of a decomposition has to round
            options["rounds"] = True
        if name.endswith("_") and not name.endswith("__"):
            return self._in_place(func, name[:-1], args, kwargs, options)
        if name in LOWERINGS:
            kind = "view" if func.is_view or name == "_unsafe_view" else "value"
            return self.record(name, args, options, lambda: func(*args, **kwargs), kind)
        if func in decomposition_table and self._depth < 32:
            return self.within(decomposition_table[func], *args, **kwargs)
        raise Unsupported(f"`{name}` is not supported", "T102")

    def _complex(self, func: Any, args: list[Any], kwargs: dict[str, Any]) -> torch.Tensor:
        with self:
            if (result := func.decompose(*args, **kwargs)) is not NotImplemented:
                return result
        if func._schema.is_mutable or kwargs.get("alpha", 1) != 1:
            raise Unsupported(f"`{func}` of a complex tensor is not supported", "T102")
        result = func(*args, **kwargs)
        pairs = self.within(as_pairs, func.overloadpacket.__name__, args, result, lambda each: self._pairs[id(each)])
        if not result.is_complex():
            return pairs
        self.pair(result, pairs)
        return result

    def pair(self, tensor: torch.Tensor, parts: torch.Tensor) -> None:
        """Notes the real tensor that stands for a complex one."""
        self._alive.append(tensor)
        self._pairs[id(tensor)] = parts

    def require_at_most(self, low: Any, high: Any) -> None:
        """Unlike `torch._check`, it holds even if it only says that a size is more than 1."""
        self.record("at_most", [low, high], {}, lambda: torch.empty((), dtype=torch.bool))

    def _assert(self, condition: torch.Tensor, message: str = "an assertion fails") -> None:
        self.record("assertion", [condition, message], {}, lambda: torch.empty_like(condition))

    def _in_place(self, func: Any, name: str, args: list[Any], kwargs: dict[str, Any], options: dict[str, Any]) -> Any:
        kinds = {each.dtype for each in args if isinstance(each, torch.Tensor) and each.dtype != torch.bool}
        is_promoted = torch.Tag.pointwise in func.tags and len(kinds) > 1  # it works in the wider dtype, and converts
        if name in LOWERINGS and not is_promoted:
            changes_shape = torch.Tag.inplace_view in func.tags
            return self.record(name, args, options, lambda: func(*args, **kwargs), "view" if changes_shape else "write")
        if not hasattr(torch.ops.aten, name) or torch.Tag.nondeterministic_seeded in func.tags:
            raise Unsupported(f"`{name}_` is not supported", "T102")
        return self.within(lambda: args[0].copy_(getattr(torch.ops.aten, name)(*args, **kwargs)))

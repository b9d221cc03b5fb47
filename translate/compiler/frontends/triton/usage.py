"""Tells what a kernel's parameters are from how it uses them, since Triton learns that only from a call.

These are guesses. The evaluator refuses a kernel that does not fit them, and the launcher a call that does not.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import libcst as cst

from translate.compiler.frontends.python import arguments
from translate.compiler.frontends.python.names import Definition, Resolver, Symbol
from translate.compiler.frontends.python.variables import bound_names
from translate.compiler.frontends.triton.origins import MAX_SUMS, Origin, assign, either, mixed
from translate.compiler.frontends.triton.values import language_name

_MAX_DEPTH = 12
_KEEP_POINTERS = ("multiple_of", "max_contiguous", "max_constancy", "broadcast_to", "reshape", "expand_dims", "trans")
_GIVE_INTEGERS = ("arange", "program_id", "num_programs", "cdiv", "range", "static_range")
_TAKE_SEEDS = ("rand", "randn", "randint", "rand4x", "randn4x", "randint4x", "philox")
_BIT_OPERATORS = (cst.BitAnd, cst.BitOr, cst.BitXor)


@dataclass
class Usage:
    pointers: set[str] = field(default_factory=set)
    descriptors: dict[str, int] = field(default_factory=dict)  # each with its rank
    tuples: set[str] = field(default_factory=set)  # of integers
    either: set[str] = field(default_factory=set)  # the kernel asks whether it is a descriptor
    integers: set[str] = field(default_factory=set)  # numbers, and pointers to them
    indexing: set[str] = field(default_factory=set)  # pointers whose elements are indices or sizes
    wide: set[str] = field(default_factory=set)  # scalars that are at once made 64-bit, or are seeds
    optional: set[str] = field(default_factory=set)  # the kernel asks whether it is None
    numbers: set[str] = field(default_factory=set)  # used as no pointer can be
    uncast: set[str] = field(default_factory=set)  # those of them that are used in their own dtype
    # A pointer in one compile-time branch may be a number in another. These are the places where it is.
    as_numbers: dict[cst.Name, str] = field(default_factory=dict)


def survey(resolver: Resolver, kernel: cst.FunctionDef, constants: Iterable[str]) -> Usage:
    names = [each.name.value for each in arguments.named_parameters(kernel.params)]
    reader = _Survey(resolver, Usage(numbers=set(constants)))
    origins = {name: Origin(((name,),), frozenset({name}), is_plain=True) for name in names}
    reader.function(Definition(resolver.main, kernel), origins)
    return reader.settled()


class _Survey:
    def __init__(self, resolver: Resolver, usage: Usage) -> None:
        self.resolver, self.usage = resolver, usage
        self.constants = set(usage.numbers)
        self.addresses: list[tuple[str, ...]] = []  # sums, of which one term is a pointer
        self.sums: list[tuple[str, ...]] = []
        self.in_addresses: set[tuple[cst.Name, str]] = set()
        self.in_numbers: set[tuple[cst.Name, str]] = set()
        self.whole_numbers: set[str] = set()  # those that are added to an index outside an address
        self.source = resolver.main
        self.depth = 0
        self.results: list[Origin] = []

    def settled(self) -> Usage:
        """Where several terms could be the pointer, it is one that is so elsewhere, or else the first."""
        usage = self.usage
        offsets: set[str] = set()
        for sums in (self.addresses, self.sums):  # a sum that nothing reads is a pointer that was moved in vain
            open_terms = [[name for name in terms if name not in usage.numbers | offsets] for terms in sums]
            for terms in sorted(filter(None, open_terms), key=len):
                if not usage.pointers.intersection(terms):
                    usage.pointers.add(terms[0])
            offsets = {name for terms in sums for name in terms} - usage.pointers
        usage.pointers |= self._sometimes_pointers()
        always = [
            {name for node, name in each if not self._is_chosen(node)} for each in (self.in_addresses, self.in_numbers)
        ]
        with_modes = usage.pointers - set.intersection(*always)
        usage.as_numbers = {node: name for node, name in self.in_numbers if name in with_modes}
        usage.integers -= usage.pointers - self.whole_numbers
        usage.indexing &= usage.pointers
        return usage

    def _is_chosen(self, node: cst.CSTNode) -> bool:
        return any(isinstance(each, cst.If | cst.IfExp) for each in self.source.ancestors(node))

    def _sometimes_pointers(self) -> set[str]:
        """Those that an address with no other pointer reads in a place where they are no number."""
        candidates = {name for _, name in self.in_addresses - self.in_numbers} - self.constants
        lacking = [terms for terms in self.addresses if not self.usage.pointers.intersection(terms)]
        return {found[0] for terms in lacking if (found := [name for name in terms if name in candidates])}

    def function(self, definition: Definition, env: dict[str, Origin]) -> Origin:
        outer = self.source, self.results
        self.source, self.results = definition.source, []
        self.depth += 1
        self._statement(definition.node.body, env)
        self.depth -= 1
        result = either(*self.results) if self.results else Origin()
        self.source, self.results = outer
        return result

    def _statement(self, node: cst.CSTNode | None, env: dict[str, Origin]) -> None:
        match node:
            case cst.IndentedBlock() | cst.SimpleStatementLine() | cst.SimpleStatementSuite():
                for statement in node.body:
                    self._statement(statement, env)
            case cst.Else():
                self._statement(node.body, env)
            case cst.Assign():
                value = self._value(node.value, env)
                for target in node.targets:
                    assign(target.target, value, env)
            case cst.AnnAssign(value=cst.BaseExpression() as expression):
                assign(node.target, self._value(expression, env), env)
            case cst.AugAssign():
                operator = getattr(cst, type(node.operator).__name__.removesuffix("Assign"))()
                value = self._binary(operator, self._value(node.target, env), self._value(node.value, env))
                assign(node.target, value, env)
            case cst.Expr():
                self._value(node.value, env)
            case cst.Return(value=cst.BaseExpression() as expression):
                self.results.append(self._value(expression, env))
            case cst.If():
                self._number(self._value(node.test, env))
                self._paths(env, node.body, node.orelse)
            case cst.For():
                self._value(node.iter, env)
                env.update(dict.fromkeys(bound_names(node.target), Origin(is_integer=True)))
                self._loop(env, node.body)
            case cst.While():
                self._loop(env, node.body)
                self._number(self._value(node.test, env))

    def _loop(self, env: dict[str, Origin], body: cst.CSTNode) -> None:
        """A second round reads what the first one left, if that is anything new."""
        before = dict(env)
        self._paths(env, body, None)
        if any(set(env[name].terms) - set(value.terms) for name, value in before.items()):
            self._paths(env, body, None)

    def _paths(self, env: dict[str, Origin], first: cst.CSTNode, second: cst.CSTNode | None) -> None:
        other = dict(env)
        self._statement(first, other)
        self._statement(second, env)
        for name, value in other.items():
            if env.setdefault(name, value) != value:
                env[name] = either(value, env[name])

    def _number(self, *values: Origin) -> None:
        for value in values:
            self._number(*value.items)
            self.usage.numbers.update(value.terms)
            self.usage.uncast.update(value.terms)
            self.in_numbers |= value.reads
            self.whole_numbers.update(value.terms if value.is_integer else ())

    def _integer(self, *values: Origin) -> None:
        whole = mixed(values)
        self.usage.integers |= whole.factors
        self.usage.indexing |= whole.loaded

    def _address(self, value: Origin) -> Origin:
        """Gives the origin of what is loaded there."""
        self.addresses += value.sums
        self.in_addresses |= value.reads
        self._integer(value)
        self.usage.uncast.update(value.terms)
        return Origin(loaded=frozenset(value.terms))

    def _value(self, node: cst.CSTNode, env: dict[str, Origin]) -> Origin:
        match node:
            case cst.Name():
                found = env.get(node.value, Origin())
                is_own = found.is_plain and node.value in found.terms and self.depth == 1
                return replace(found, reads=frozenset({(node, node.value)})) if is_own else found
            case cst.Tuple() | cst.List():
                return Origin(items=tuple(self._value(each.value, env) for each in node.elements))
            case cst.Subscript():
                owner = self._value(node.value, env)
                first = node.slice[0].slice
                if isinstance(first, cst.Index) and len(node.slice) == 1 and owner.is_plain:
                    self.usage.tuples.update(owner.terms if self.source.code(first.value) != "None" else ())
                    return Origin()  # an item of a tuple that was passed
                return either(*owner.items) if owner.items else owner
            case cst.Attribute(value=cst.Attribute(value=owner_node), attr=cst.Name("element_ty")):
                self.addresses += self._value(owner_node, env).sums
            case cst.Attribute():
                self._value(node.value, env)
            case cst.BinaryOperation():
                return self._binary(node.operator, self._value(node.left, env), self._value(node.right, env))
            case cst.UnaryOperation():
                self._number(operand := self._value(node.expression, env))
                return mixed([operand])
            case cst.BooleanOperation():
                self._number(self._value(node.left, env), self._value(node.right, env))
            case cst.IfExp():
                self._number(self._value(node.test, env))
                return either(self._value(node.body, env), self._value(node.orelse, env))
            case cst.Comparison():
                self._comparison(node, env)
            case cst.Call():
                return self._call(node, env)
        return Origin()

    def _binary(self, operator: cst.CSTNode, left: Origin, right: Origin) -> Origin:
        result = mixed([left, right])
        if isinstance(operator, cst.Add):
            self.usage.uncast.update(left.terms, right.terms)
            sums = tuple(a + b for a in left.sums for b in right.sums)[:MAX_SUMS]
            self.sums += sums
            return replace(result, sums=sums, reads=left.reads | right.reads)
        if isinstance(operator, cst.Subtract):
            self._number(right)
            self.usage.uncast.update(left.terms)
            return replace(result, sums=left.sums, reads=left.reads)
        self._number(left, right)
        if isinstance(operator, cst.LeftShift | cst.RightShift):  # loaded bits may be unsigned, as no index is
            self.usage.integers |= result.factors
        elif isinstance(operator, cst.FloorDivide) or (isinstance(operator, cst.Modulo) and left.is_integer):
            self._integer(left, right)
        return Origin() if isinstance(operator, (cst.Divide, *_BIT_OPERATORS)) else result

    def _comparison(self, node: cst.Comparison, env: dict[str, Origin]) -> None:
        nodes = [node.left, *(each.comparator for each in node.comparisons)]
        sides = [self._value(each, env) for each in nodes]
        if any(isinstance(each, cst.Name) and each.value == "None" for each in nodes):
            self.usage.optional.update(name for side in sides if side.is_plain for name in side.terms)
            return
        self._number(*sides)
        if any(side.is_integer and not side.loaded for side in sides):  # a bound of indices
            self.usage.integers |= mixed(side for side in sides if not side.loaded).factors

    def _call(self, node: cst.Call, env: dict[str, Origin]) -> Origin:
        given = (arg for arg in node.args if arg.star != "**")
        args, keywords = arguments.evaluate(
            given, lambda each: self._value(each, env), lambda each: self._value(each, env).items
        )
        first: cst.CSTNode = node.func
        while isinstance(first, cst.Attribute):
            first = first.value
        if isinstance(node.func, cst.Attribute) and (not isinstance(first, cst.Name) or first.value in env):
            return self._method(node, node.func.attr.value, self._value(node.func.value, env), args)
        meaning = self.resolver.meaning(self.source, node.func)
        if isinstance(meaning, Definition) and self.depth < _MAX_DEPTH:
            return self.function(meaning, arguments.bind(meaning.node.params, args, keywords).values)
        path = meaning.path if isinstance(meaning, Symbol) else self.source.code(node.func)
        name = (language_name(path) or path).rpartition(".")[2]
        return self._library(node, name, [*args, *keywords.values()], keywords)

    def _method(self, node: cst.Call, name: str, owner: Origin, args: Sequence[Origin]) -> Origin:
        if name in ("load", "store", "atomic_add") and args and args[0].items:
            self.usage.descriptors |= dict.fromkeys(owner.terms, len(args[0].items))
            self._integer(args[0])
            self._number(*args)
            return Origin()
        return self._library(node, name, [owner, *args], {})

    def _library(self, node: cst.Call, name: str, args: list[Origin], keywords: dict[str, Origin]) -> Origin:
        first = keywords.get("pointer") or keywords.get("base") or (args[0] if args else Origin())
        rest = [each for each in args if each is not first]
        if name in ("to", "cast"):
            return self._cast(node, first)
        if name in ("load_tensor_descriptor", "store_tensor_descriptor"):
            return self._method(node, "load", first, rest)
        if name == "isinstance":
            is_asked = "descriptor" in self.source.code(node.args[-1].value)
            self.usage.either.update(first.terms if is_asked else ())
            return Origin()
        if name == "where" and len(args) == 3:
            self._number(first)
            return replace(either(*rest), is_plain=False)
        if name in ("make_block_ptr", "make_tensor_descriptor", "advance", "_experimental_make_tensor_descriptor"):
            self._number(*rest)
            self._integer(*(each for each in rest if each.items))
            self._address(first)
            return Origin(sums=first.sums if name in ("make_block_ptr", "advance") else ((),))
        if name in _KEEP_POINTERS:
            self._number(*rest)
            return first
        if name in ("load", "store") or name.startswith("atomic_"):
            self._number(*rest)
            return self._address(first)
        if name in _TAKE_SEEDS:
            self.usage.wide.update(first.terms)
            self.usage.numbers.update(first.terms)
            self._integer(replace(first, loaded=frozenset()))
            self._number(*rest)
            return Origin()
        if name == "inline_asm_elementwise":  # it may prefetch an address
            self.usage.numbers.update(term for each in args for item in each.items for term in item.terms)
            return Origin()
        self._number(*args)
        if name in _GIVE_INTEGERS or name in ("zeros", "full"):
            self._integer(*(args if name in _GIVE_INTEGERS else [each for each in args if each.items]))
            return Origin(is_integer=name in _GIVE_INTEGERS)
        return mixed(args) if name in ("min", "max", "minimum", "maximum", "sum", "cumsum", "abs") else Origin()

    def _cast(self, node: cst.Call, value: Origin) -> Origin:
        """A cast to an integer dtype is taken to widen an index, and not to cut a float."""
        target = self.source.code(node.args[-1].value) if node.args else ""
        if "pointer_type" in target:
            return value
        self.usage.numbers.update(value.terms)
        self.in_numbers |= value.reads
        if value.is_plain and target.endswith("int64"):
            self.usage.wide.update(value.terms)
        else:
            self.usage.uncast.update(value.terms)
        return Origin(is_integer=target.endswith(("int32", "int64")))

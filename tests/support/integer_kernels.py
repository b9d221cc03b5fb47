"""Seeded random kernels on integers: signed indices, wrapping, swapped buffers, aliases and large grids.

Each is defined on all of its inputs and free of races, so a translation has to match it bit for bit.
`benchmarks/random_kernels.py` runs many on a GPU, and `test_integers.py` simulates a few.
"""

import random

INPUTS = '''

def inputs(seed, size, twin):
    """A table and a matrix to index, two buffers, a result and counters. `twin` names one that is the same as `a`."""
    generator = torch.Generator().manual_seed(seed)

    def integers(*shape, limit=2**31):
        return torch.randint(-limit, limit, shape, generator=generator, dtype=torch.int32).cuda()

    a, b = integers(size), integers(size, limit=500)
    a[:4] = torch.tensor([-(2**31), 2**31 - 1, 0, -1], dtype=torch.int32)
    out = a if twin == "out" else integers(size)
    return integers(1000), integers(100, 8), a, a if twin == "b" else b, out, integers(64)
'''
HEADERS = {
    "cutile": "import cuda.tile as ct\nimport torch\n" + INPUTS,
    "tilelang": "import tilelang\nimport tilelang.language as T\nimport torch\n" + INPUTS,
}
MULTIPLIERS = (3, -7, 64, 4097, 40503, 65536, 1664525, -1640531535)
DIVISORS = (2, 3, 16, 32, 64, 1000, -4, -7)


def module(source, target, seeds, is_large=False):
    """A file with a function `run_SEED()` for each seed, which returns every buffer that its kernel may change."""
    writer = {"cutile": _CuTile, "tilelang": _TileLang}[source]
    return HEADERS[source] + "".join(writer(seed, target, is_large).text() for seed in seeds)


def tile_size(seed):
    return Writer(seed, "", False).tile


def indented(lines, levels=1):
    return [" " * 4 * levels + line for line in lines]


class Writer:
    def __init__(self, seed, target, is_large):
        self.seed, self.target, self.random = seed, target, random.Random(seed)
        self.tile = self.pick(32, 128, 1024)
        self.blocks = self.pick(2**22, 2**23) // self.tile if is_large else self.pick(2, 3, 5)
        self.size = self.blocks * self.tile - self.pick(0, 0, 5, 16)

    def pick(self, *choices):
        return self.random.choice(choices)

    def block(self, depth):
        return [line for _ in range(self.random.randint(2, 3) if depth > 1 else 1) for line in self.statement(depth)]


class _CuTile(Writer):
    """cuTile's integers wrap, so any arithmetic is defined."""

    def divisor(self, other):
        return self.pick("n", "C", "C", "TILE", *map(str, DIVISORS), f"(({other} & 63) + 1)", f"(-2 - ({other} & 7))")

    def scalar(self, depth=2):
        if depth == 0:
            return self.pick("block", "block", "s", "n", "a.shape[0]", "ct.num_blocks(0)")
        a, b = self.scalar(depth - 1), self.scalar(depth - 1)
        return self.pick(*self.arithmetic(a, b), f"min({a}, {b})", f"max({a}, {b})")

    def arithmetic(self, a, b):
        by, factor = self.divisor(b), self.pick(*MULTIPLIERS, "C", "n", "TILE")
        forms = [f"({a} {op} {b})" for op in "+-*^&|"]
        forms += [f"({a} * {factor})", f"({a} * {factor} + {self.pick(12345, 2**31 - 9)})", f"({a} - {factor})"]
        forms += [f"({a} // {by})", f"({a} % {by})", f"({a} * {factor} % {by})", f"ct.cdiv({a}, {by})"]
        return [*forms, f"({a} >> {self.pick(1, 5, 31)})", f"({a} << {self.pick(1, 12, 24)})", f"(-{a})", f"(~{a})"]

    def run(self):
        """Consecutive numbers, which compilers look for."""
        start = self.pick("", " - 1024", " - 64", " - TILE", " + C", " - n", " + 2147482624", " + s * TILE")
        return f"({self.pick('offs', 'offs', 'lanes')}{start})"

    def value(self, depth=2):
        if depth == 0:
            return self.pick("i", "j", "offs", "lanes", self.run(), self.run())
        a, b = self.value(depth - 1), self.pick(self.value(depth - 1), self.value(0), self.scalar(1))
        dtype = "ct." + self.pick("int8", "uint8", "int16", "uint16", "uint32", "int64", "uint64")
        left, right = f"{a}.astype({dtype})", f"{self.value(0)}.astype({dtype})"
        other = self.pick(f"{left} * {right} // 3", f"({left} + {right}) % 100", f"({left} - {right}) >> 2", f"~{left}")
        return self.pick(
            *self.arithmetic(a, b),
            f"({other}).astype(ct.int32)",
            f"({other} > {right}).astype(ct.int32)",
            f"(({a} * {self.pick(*MULTIPLIERS)}).astype(ct.int64) >> 9).astype(ct.int32)",
            f"({self.run()} // {self.divisor(b)})",
            f"({self.run()} % {self.divisor(b)})",
            f"(abs({a}) % 1000)",
            f"ct.where({a} + {b} {self.pick('<', '>=')} {self.pick(0, a)}, {a}, {self.value(0)})",
            f"ct.minimum({a}, {b})",
        )

    def narrow(self, loaded):
        """Arithmetic in a dtype that the file leaves to its caller."""
        a, b = loaded, self.pick(loaded, f"{self.value(1)}.astype(small.dtype)")
        wrapped = self.pick(f"({a} * {b})", f"({a} + {b})", f"({a} - {b})", f"(~{b})", f"({a} * 3)", f"({b} << 3)")
        used = self.pick(wrapped, f"({wrapped} // 7)", f"({wrapped} >> 2)", f"({wrapped} > {a})", f"({wrapped} % 5)")
        return f"{used}.astype(ct.int32)"

    def index(self):
        value = self.value(self.pick(0, 1, 1, 2))
        narrow = self.pick("int8", "uint8", "int16", "uint16", "uint32", "int64")
        return self.pick(
            value, f"{value} % 1000", f"{value} % 64", f"{value} // 32 + 32", f"{value}.astype(ct.{narrow})"
        )

    def statement(self, depth):
        tile, load = self.pick("i", "j"), "ct.load({}, (block,), (TILE,), padding_mode=ct.PaddingMode.ZERO)".format
        kinds = ["value", "value", "gather", "gather", "rows", "scalar", "reload", "count", "narrow"]
        match self.pick(*kinds, *(["if", "for", "guarded", "swap"] if depth else [])):
            case "value":
                return [f"{tile} = {tile} ^ {self.value()}"]
            case "gather":
                return [f"{tile} += ct.gather(table, {self.index()}, padding_value=-5)"]
            case "rows":
                columns = "ct.arange(8, dtype=ct.int32)[None, :]"
                return [f"{tile} += ct.sum(ct.gather(matrix, (({self.index()})[:, None], {columns})), 1)"]
            case "scalar":
                return [f"s = {self.scalar()}", f"{tile} += {self.pick('s', 'ct.gather(table, s % 1000)')}"]
            case "reload":
                name = f"alias{self.random.randrange(10**6)}"
                alias = self.pick("a", "a.slice(0, 0, a.shape[0])", "a if n > 0 else b")
                if self.target == "tilelang":
                    alias = alias.replace("n > 0", "C > 0")
                reload = self.pick(load(name), f"ct.gather({name}, offs ^ {self.pick(1, 17, 31)})")
                return [f"{name} = {alias}", f"ct.store(a, (block,), {self.value(1)})", f"{tile} += {reload}"]
            case "narrow":
                return [f"{tile} += {self.narrow(load('small'))}"]
            case "count":
                return [f"ct.atomic_add(counts, {self.value(1)} % 80 - 8, {self.value(0)})"]
            case "if":
                return [f"if {self.scalar()} {self.pick('<', '>=')} 0:", *indented(self.block(depth - 1))]
            case "for":
                bounds = self.pick("3", f"{self.scalar(1)} % 4", "-5, block % 3, 2")
                step = f"s = s * {self.pick(*MULTIPLIERS)} + k{depth}"
                return [f"for k{depth} in range({bounds}):", *indented([step, *self.block(depth - 1), f"{tile} += s"])]
            case "guarded":
                row = f"row{self.random.randrange(10**6)}"
                inside = [f"{row} = block * 3 + k{depth}", f"if {row} < n:", f"    {tile} = {tile} * 3 + {row}"]
                return [f"for k{depth} in range(3):", *indented(inside)]
            case _:
                inside = [f"ct.store(target, (block,), {load('source')} + {self.value(0)})"]
                inside += ["source, target = target, source"]
                # TileLang cannot choose between arrays at run time, so there the loop is written out.
                loop = inside * 3 if self.target == "tilelang" else ["for _ in range(n % 3 + 2):", *indented(inside)]
                return ["source, target = a, b", *loop]

    def text(self):
        is_flat = self.blocks % 2 or self.pick(True, False)
        grid = (self.blocks,) if is_flat else (self.blocks // 2, 2)
        body = [
            "block = ct.bid(0)" if is_flat else "block = ct.bid(1) * ct.num_blocks(0) + ct.bid(0)",
            "lanes = ct.arange(TILE, dtype=ct.int32)",
            "offs = block * TILE + lanes",
            "i = ct.load(a, (block,), (TILE,), padding_mode=ct.PaddingMode.ZERO).astype(ct.int32)",
            "j = offs - n",
            "s = block + n",
            *self.block(2),
            "ct.store(out, (block,), i * 3 + j)",
        ]
        n, constant = (self.pick(-1024, -5, -2, 1, 3, 7, 64, 40503, 2**31 - 1) for _ in range(2))
        # cuTile does not order the accesses to two arguments, so only one that is read first and stored last may alias.
        twin = None if sum("ct.store" in line for line in body) > 1 else self.pick("b", "out", None)
        narrow = self.pick("int8", "uint8", "int16")
        parameters = "small, table, matrix, a, b, out, counts, n: int, C: ct.Constant[int], TILE: ct.Constant[int]"
        lines = [
            "\n\n@ct.kernel",
            f"def kernel_{self.seed}({parameters}):",
            *indented(body),
            f"\n\ndef run_{self.seed}():",
            f"    arrays = inputs({self.seed}, {self.size}, twin={twin!r})",
            f"    arguments = (arrays[2].to(torch.{narrow}), *arrays, {n}, {constant}, {self.tile})",
            f"    ct.launch(torch.cuda.current_stream(), {grid}, kernel_{self.seed}, arguments)",
            "    return arrays[2:]\n",
        ]
        return "\n".join(lines)


class _TileLang(Writer):
    """Signed overflow is undefined in TileLang, so signed values stay small, and only uint32 wraps."""

    def divisor(self):
        return self.pick("n", "C", "C", *map(str, DIVISORS))

    def run(self):
        return f"({self.pick('bx * TILE + t', 't')}{self.pick('', ' - 1024', ' - 64', ' - TILE', ' + C', ' - n')})"

    def value(self, depth=2):
        if depth == 0:
            return self.pick("i[t]", "j[t]", "bx", self.run(), self.run())
        a, b, by = self.value(depth - 1), self.value(depth - 1), self.divisor()
        hashed = f"T.cast({a}, T.uint32) * T.uint32({self.pick(40503, 1664525, 2654435761)})"
        return self.pick(
            *(f"({a} {op} {b})" for op in "+-^&"),
            f"({a} * {self.pick(3, -2)})",
            f"({a} // {by})",
            f"({a} % {by})",
            f"T.truncdiv({a}, {by})",
            f"T.truncmod({a}, {by})",
            f"({a} >> {self.pick(1, 5)})",
            f"T.cast(({hashed}) >> T.uint32(12), T.int32)",
            f"T.if_then_else({a} < {b}, {a}, {self.value(0)})",
            f"T.min({a}, {b})",
        )

    def statement(self, depth):
        tile, each = self.pick("i", "j"), "for t in T.Parallel(TILE):"
        match self.pick("value", "value", "gather", "gather", "count", *(["if", "for"] if depth else [])):
            case "value":
                return [each, f"    {tile}[t] = ({tile}[t] ^ {self.value()}) % 100003"]
            case "gather":
                value = self.value(1)
                index = self.pick(f"{value} % 1000", f"{value} % 64", f"j[t] + {value} // 32", f"{value} % 1100")
                return [each, f"    {tile}[t] += table[{index}] % 1009"]
            case "count":
                return [each, f"    T.atomic_add(counts[{self.value(1)} % 64], {tile}[t])"]
            case "if":
                return [f"if (bx - n) // {self.divisor()} % 2 == 0:", *indented(self.block(depth - 1))]
            case _:
                bounds = self.pick("3", "(bx + n) % 4", "-5, bx % 3, 2", "4, 0, -2", "0, 2 * C, C")
                inside = [*self.block(depth - 1), each, f"    {tile}[t] += k{depth} % 7"]
                return [f"for k{depth} in T.serial({bounds}):", *indented(inside)]

    def text(self):
        n, constant = (self.pick(-1024, -5, -2, 1, 3, 7, 64) for _ in range(2))
        shapes = {"table": "(1000,)", "a": "(N,)", "b": "(N,)", "out": "(N,)", "counts": "(64,)"}
        parameters = ", ".join(f"{name}: T.Tensor({shape}, T.int32)" for name, shape in shapes.items())
        body = [
            "i = T.alloc_fragment((TILE,), T.int32)",
            "j = T.alloc_fragment((TILE,), T.int32)",
            "for t in T.Parallel(TILE):",
            "    i[t] = a[bx * TILE + t] >> 12",
            "    j[t] = b[bx * TILE + t] % 1000 - 500",
            *self.block(2),
            "for t in T.Parallel(TILE):",
            "    out[bx * TILE + t] = i[t] * 3 + j[t]",
        ]
        lines = [
            "\n\n@tilelang.jit",
            f"def kernel_{self.seed}(N, C, TILE):",
            "    @T.prim_func",
            f"    def main({parameters}, n: T.int32):",
            f"        with T.Kernel(T.ceildiv(N, TILE), threads={min(self.tile, 128)}) as bx:",
            *indented(body, 3),
            "\n    return main",
            f"\n\ndef run_{self.seed}():",
            f"    table, _, *arrays = inputs({self.seed}, {self.size}, twin={self.pick('b', 'out', None)!r})",
            f"    kernel_{self.seed}({self.size}, {constant}, {self.tile})(table, *arrays, {n})",
            "    return arrays\n",
        ]
        return "\n".join(lines)

"""Seeded random Triton kernels: mixed dtypes, truncating division, shifts, masks, and pointers that advance.

As those of integer_kernels.py, each is defined on all of its inputs and has to be matched bit for bit.
"""

from integer_kernels import DIVISORS, INPUTS, MULTIPLIERS, Writer, indented

HEADER = f"""import torch
import triton
import triton.language as tl
{INPUTS}

@triton.jit
def window(pointer, first, lanes, end):
    return tl.load(pointer + first + lanes, mask=first + lanes < end, other=3)
"""
_INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")


def module(seeds):
    """A file with a function `run_SEED()` for each seed, which returns every buffer that its kernel may change."""
    return HEADER + "".join(_Triton(seed, "", is_large=False).text() for seed in seeds)


class _Triton(Writer):
    def name(self, word):
        return f"{word}{self.random.randrange(10**6)}"

    def divisor(self, other):
        return self.pick("n", "C", "TILE", *map(str, DIVISORS), f"(({other} & 63) + 1)", f"(-2 - ({other} & 7))")

    def arithmetic(self, a, b):
        by, factor = self.divisor(b), self.pick(*MULTIPLIERS, "C", "n", "TILE")
        forms = [f"({a} {op} {b})" for op in "+-*^&|"]
        forms += [f"({a} * {factor})", f"({a} - {factor})", f"({a} // {by})", f"({a} % {by})", f"tl.cdiv({a}, {by})"]
        forms += [f"({a} >> {self.pick(1, 5, 31)})", f"({a} << {self.pick(1, 12, 24)})", f"({a} >> ({b} & 15))"]
        return [*forms, f"(-{a})", f"(~{a})", f"tl.minimum({a}, {b})"]

    def scalar(self, depth=2):
        if depth == 0:
            return self.pick("block", "block", "s", "(n + block)", "tl.num_programs(0)")
        return self.pick(*self.arithmetic(self.scalar(depth - 1), self.scalar(depth - 1)))

    def run(self):
        return f"({self.pick('offs', 'lanes')}{self.pick('', ' - 1024', ' - 64', ' - TILE', ' + C', ' - n')})"

    def mixed(self, a):
        """Operands of two dtypes. Floats meet in one op, so that no compiler can fuse two roundings."""
        first, second = (f"tl.{self.pick(*_INTEGERS)}" for _ in range(2))
        left, right = f"{a}.to({first})", f"{self.value(0)}.to({second})"
        half = f"({a} % 99).to(tl.{self.pick('float16', 'bfloat16', 'float32')})"
        small = f"({self.value(0)} % 333)"
        other = self.pick(small, f"{small}.to(tl.{self.pick('int16', 'float16', 'bfloat16', 'float32')})", "0.3", "7")
        return self.pick(
            *(f"({left} {op} {right})" for op in ("+", "-", "*", "^", "<", ">=")),
            f"(({left} + {self.pick(1, 100)}) // {self.pick(3, 4)})",
            f"(({left} * {right}) >> 3)",
            f"({left} < {self.pick(0, 100, 300, 0.5)})",
            f"tl.maximum({left}, {self.pick(right, 5, 300)})",
            f"tl.where({a} > 0, {left}, {self.pick(right, 1)})",
            f"(({a} > 0) + {right})",
            f"(({a} > 0) & ({right} > 9))",
            *(f"({half} {op} {other})" for op in ("+", "*", "<")),
        )

    def value(self, depth=2):
        if depth == 0:
            return self.pick("i", "j", "offs", "lanes", self.run(), self.run())
        a, b = self.value(depth - 1), self.pick(self.value(depth - 1), self.value(0), self.scalar(1))
        return self.pick(
            *self.arithmetic(a, b),
            *(f"{self.mixed(a)}.to(tl.int32)" for _ in range(6)),
            f"({self.run()} // {self.divisor(b)})",
            f"({self.run()} % {self.divisor(b)})",
            f"tl.where({a} + {b} {self.pick('<', '>=')} 0, {a}, {self.value(0)})",
            f"({a} + tl.sum({self.value(0)} > 0)).to(tl.int32)",
            f"tl.cumsum({a}, 0)",
        )

    def masked(self, index, size):
        """The arguments of a load from the first `size` elements, after its pointer."""
        upper = self.pick(f"({index} < {size})", f"({size} > {index})", f"({index} <= {size} - 1)")
        extra = self.pick("", "", "", " & (block != 1)", " & (lanes % 3 != 0)", " & (lanes < TILE - 5)", " & (i > 0)")
        return f"mask=({index} >= 0) & {upper}{extra}{self.pick('', ', other=0', ', other=-5', ', other=n')}"

    def box(self, tile):
        rows, columns = self.name("rows"), self.name("columns")
        top = self.pick("block * 7", "block * 40 - 20", "s % 90", "90")
        address = self.pick(f"{rows}[:, None] * pitch + {columns}[None, :]", f"{columns} + 8 * {rows}[:, None]")
        inside = self.pick(f"({rows} < 100)[:, None]", f"({rows}[:, None] < 100)")
        mask = f"{inside} & ({rows}[:, None] >= 0) & ({columns}[None, :] < {self.pick(8, 5, 'pitch - 1')})"
        return [
            f"{rows} = {top} + lanes",
            f"{columns} = {self.pick('', '2 + ', 'block % 3 + ')}tl.arange(0, 8)",
            f"{tile} += tl.sum(tl.load(matrix + ({address}), mask={mask}, other={self.pick(0, 0, 9)}), 1)",
        ]

    def advancing(self, tile, depth):
        pointers, at, k = self.name("pointers"), self.name("at"), f"k{depth}"
        step = self.pick("TILE", "7", "pitch * 9", "-3")
        head = [f"{at} = {self.pick('lanes', 'offs', 'lanes * 2 + block', 'lanes - 9')}", f"{pointers} = table + {at}"]
        index = f"({at} + {k} * {step})"
        inside = [f"{tile} += tl.load({pointers}, {self.masked(index, 1000)})", f"{pointers} += {step}"]
        return [*head, f"for {k} in range({self.pick('3', 'block % 3', 'C % 4')}):", *indented(inside)]

    def block_pointer(self, tile, depth):
        box, start = self.name("box"), self.pick("block * TILE", "block * 16 - 5", "990")
        size, stride = self.pick(500, "pitch * 60"), self.pick(1, 2)
        made = f"tl.make_block_ptr(table, ({size},), ({stride},), ({start},), (TILE,), (0,))"
        load = f"tl.load({box}, boundary_check=(0,){self.pick('', ', padding_option=' + repr('zero'))})"
        inside = [f"{tile} += {load}", f"{box} = tl.advance({box}, ({self.pick('TILE', -7)},))"]
        return [f"{box} = {made}", f"for k{depth} in range(2):", *indented(inside)]

    def statement(self, depth):
        tile, k = self.pick("i", "j"), f"k{depth}"
        kinds = [
            "value",
            "value",
            "value",
            "gather",
            "scalar",
            "reload",
            "count",
            "narrow",
            "unsigned",
            "box",
            "helper",
        ]
        match self.pick(*kinds, *(["if", "for", "while", "advancing", "advancing", "block pointer"] if depth else [])):
            case "value":
                return [f"{tile} = {tile} ^ {self.value()}"]
            case "gather":
                at = self.name("at")
                index = self.pick(self.value(1), f"{self.value(1)} % 1000", self.run(), f"{self.run()} // 4")
                return [f"{at} = {index}", f"{tile} += tl.load(table + {at}, {self.masked(at, 1000)})"]
            case "unsigned":
                return [f"{tile} = ({self.value(1)}.to(tl.uint32) + tl.load(table + lanes % 999) >> 3).to(tl.int32)"]
            case "scalar":
                return [f"s = {self.scalar()}", f"{tile} += {self.pick('s', 'tl.load(table + (s & 511))')}"]
            case "reload":
                store = f"tl.store(a + offs, {self.value(1)}, mask=offs < size)"
                at = self.pick("offs", f"(offs ^ {self.pick(1, 17, 31)})")
                load = f"{tile} += tl.load({self.pick('a', 'b')} + {at}, mask={at} < size, other=0)"
                return ["tl.debug_barrier()", store, "tl.debug_barrier()", load, "tl.debug_barrier()"]
            case "narrow":
                a = "tl.load(small + offs, mask=offs < size, other=1)"
                forms = [f"({a} * {a})", f"({a} ^ {self.value(0)})", f"({a} * 3 // 7)", f"({a} % 5)", f"({a} < 100)"]
                return [f"{tile} += {self.pick(*forms, f'(~{a} >> 2)')}.to(tl.int32)"]
            case "count":
                at = self.name("at")
                add = f"tl.atomic_add(counts + {at}, {self.value(0)}, mask=({at} >= 0) & ({at} < 64))"
                return [f"{at} = {self.value(1)} % 80", add]
            case "box":
                return self.box(tile)
            case "helper":
                return [f"{tile} += window(table + {self.pick(0, 16, 'block % 4')}, (block % 5) * 99, lanes, 300)"]
            case "if":
                return [f"if {self.scalar()} {self.pick('<', '>=')} 0:", *indented(self.block(depth - 1))]
            case "for":
                bounds = self.pick("3", f"{self.scalar(1)} % 4", "-5, block % 3, 2", "block % 4, -2, -2")
                step = f"s = s * {self.pick(*MULTIPLIERS)} + {k}"
                return [f"for {k} in range({bounds}):", *indented([step, *self.block(depth - 1), f"{tile} += s"])]
            case "while":
                left = self.name("left")
                inside = [*self.block(depth - 1), f"{left} = {left} // -2"]
                return [f"{left} = block % 5 - 3", f"while {left} != 0:", *indented(inside)]
            case "advancing":
                return self.advancing(tile, depth)
            case _:
                return self.block_pointer(tile, depth)

    def text(self):
        body = [
            "block = tl.program_id(0)",
            *self.pick([], [], ["if block % 4 == 2:", "    return"]),
            "lanes = tl.arange(0, TILE)",
            "offs = block * TILE + lanes",
            "i = tl.load(a + offs, mask=offs < size, other=0).to(tl.int32)",
            "j = offs - n",
            "s = block + n",
            *self.block(2),
            *self.block(2),
            "tl.debug_barrier()",
            "tl.store(out + offs, i * 3 + j, mask=offs < size)",
        ]
        n, constant = (self.pick(-1024, -5, -2, 1, 3, 7, 64, 40503) for _ in range(2))
        parameters = "small, table, matrix, a, b, out, counts, size, pitch, n, C: tl.constexpr, TILE: tl.constexpr"
        arguments = f"arrays[2].to(torch.{self.pick('int8', 'uint8', 'int16')}), *arrays, {self.size}, 8, {n}"
        lines = [
            "\n\n@triton.jit",
            f"def kernel_{self.seed}({parameters}):",
            *indented(body),
            f"\n\ndef run_{self.seed}():",
            f"    arrays = inputs({self.seed}, {self.size}, twin={self.pick('b', 'out', None)!r})",
            f"    kernel_{self.seed}[({self.blocks},)]({arguments}, C={constant}, TILE={self.tile})",
            "    return arrays[2:]\n",
        ]
        return "\n".join(lines)

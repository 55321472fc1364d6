"""Random programs with objects, containers, aliases, exceptions and outside state.

They use only the arithmetic for which NumPy's bits are promised. A program is a tree: a statement
is a line, or a list of clauses, each a head and its statements.
"""

import random

import numpy as np

PRELUDE = """
import collections, contextlib, dataclasses, functools, heapq, math, operator
import numpy as np

class Field:
    def __get__(self, owner, cls):
        return owner._k
    def __set__(self, owner, value):
        owner._k = value

class Model:
    k = Field()
    def __init__(self):
        self.k, self.w, self.v = 1.5, np.linspace(-1, 2, 6), np.float64(0.3)
    @property
    def gain(self):
        return self.k * 2
    def push(self, v):
        self.w[1:] = self.w[:-1]
        self.w[0] = v

@dataclasses.dataclass
class Box:
    p: object
    q: object

@contextlib.contextmanager
def doubled(y):
    y *= 2
    try:
        yield y
    finally:
        y[0] -= 1

def clipped(v, low=-1.0):
    if v < low:
        return np.float64(low)
    return v + np.float64(0)

def reset():
    global M, D, U, H, G, C
    M, D, U, H = Model(), {"a": 0.7, "b": np.arange(6.0)}, collections.UserList([2.0]), [3, 5]
    G, C = np.arange(6.0) / 7, 0.1
    cached.cache_clear()

@functools.cache
def cached():
    return {"k": 3.0}

def state():
    return vars(M), D, list(U), H, G, C, cached()
"""

CHANGES = [
    "M.k += 1",
    "M.w[2] = -0.0",
    "M.w = M.w[::-1] + 1",
    "D['a'] *= -3",
    "D['b'] += 0.1",
    "U[0] = 49.0",
    "U.append(1.0)",
    "H[0] -= 1",
    "G *= 3",
    "G = G - 1",
    "C = 0.3",
    "cached()['k'] = -0.1",
]
ARRAYS, NUMBERS = ["a", "b", "x", "o.p"], ["s", "t", "o.q", "d['u']"]
DTYPES = ["i1", "u1", "i2", "i4", "i8", "u8", "f4", "f2", "?"]


class Generator:
    """`a`, `b`, `x` and `o.p` hold six doubles, and `m` six numbers of a dtype of its own."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.dtype = self.pick(*DTYPES)

    def pick(self, *choices):
        """A choice that is a function is called, so that only the chosen one is generated."""
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def index(self, counters):
        return self.pick("0", "-1", "3", "k", "k % 6", "j % 6", *(f"{i} % 6" for i in counters * 2))

    def array_name(self):
        return self.pick(*ARRAYS, *ARRAYS, "M.w", "D['b']", "G")

    def outside(self):
        reads = "M.k M.gain D['a'] U[0] len(U) H[0] C cached()['k'] operator.attrgetter('k')(M)"
        return self.pick(*reads.split(), "0.1", "49", "0.0", "-1", "1e16", "h")

    def number(self, counters, depth=2):
        def part():
            return self.number(counters, depth - 1)

        def element():
            return f"{self.array_name()}[{self.index(counters)}]"

        if not depth:
            return self.pick(element, element, *NUMBERS, "M.v")
        return self.pick(
            part,
            lambda: f"({part()} {self.pick(*'+-*/*+%', '//')} {part()})",
            lambda: f"({part()} {self.pick(*'+-*/')} {self.outside()})",
            lambda: f"({self.outside()} {self.pick(*'+-*/')} {part()})",
            lambda: f"({part()} * {self.pick('j', f'm[{self.index(counters)}]', *counters)})",
            lambda: (
                f"{self.pick('np.floor', 'np.sqrt', 'abs', 'np.rint', 'clipped', '-')}({part()})"
            ),
            lambda: f"({part()} if {self.condition(counters, 0)} else {part()})",
        )

    def array(self, counters):
        x, y, sign = self.array_name(), self.array_name(), self.pick(*"+-*/")
        return self.pick(
            f"{x} {sign} {y}{self.pick('', '[::-1]')}",
            f"{x} * {y} - {self.array_name()} * {y}",
            lambda: f"{x} {sign} {self.number(counters, 1)}",
            lambda: f"({x} + {self.outside()}) {sign} {self.outside()}",
            f"{x} {sign} m",
            f"({x} > 0) * {y}",
            f"np.where({x} < {y}, {x} * 0.3, -{y}) + {y}",
            f"{x}.astype('f4') * 0.1 + {y}",
        )

    def condition(self, counters, depth=1):
        def simple():
            relation = self.pick("<", ">", ">=", "==", "!=")
            return f"{self.number(counters, depth)} {relation} {self.pick('0', '1', 't')}"

        return self.pick(
            simple,
            simple,
            lambda: f"{simple()} {self.pick('and', 'or')} {self.pick('k < 3', 'flag', 'not flag')}",
            "flag is True",
            "k > 2",
            "j % 2",
            "h > 0",
            lambda: f"{self.pick('any', 'all')}(v > 0 for v in {self.array_name()}[:3])",
            *(f"{i} % 3 == 1" for i in counters),
        )

    def simple(self, counters):
        x, y = self.random.sample(ARRAYS, 2)
        target, at = self.array_name(), self.index(counters)

        def number():
            return self.number(counters)

        return self.pick(
            lambda: f"{self.pick(*NUMBERS, 'M.v')} = {number()}",
            lambda: f"{self.pick(*NUMBERS)} {self.pick(*'++-*')}= {number()}",
            lambda: f"s += {number()}",
            lambda: f"{x} = {self.array(counters)}",
            lambda: f"{target}[{at}] {self.pick('', '', '+', '*')}= {number()}",
            lambda: f"{target}[:] = {self.array(counters)}",
            lambda: (
                f"{target} {self.pick(*'+*/')}= {self.outside()}" if target != "G" else "a *= 3"
            ),
            f"{x}[1:] = {target}[:-1]",
            f"{x}, {y} = {y}, {x}",
            f"{x} = {target}{self.pick('', '.copy()', '[::-1]')}",
            self.pick("m[1:] += m[:-1]", "m *= m", f"m[{at}] = m[0] * m[1]", "m = m[::-1] + m"),
            self.pick(
                "j += 1", "j = j * 3 % 7", "j -= int(k)", "j = 12 // j", f"j = int(m[{at}] > 0)"
            ),
            lambda: f"flag = bool({self.condition(counters)})",
            lambda: self.pick(f"log.append({number()})", f"log.append({x})", f"M.push({number()})"),
            self.pick(
                "M.k += 1", "U.append(0.5)", "heapq.heappush(H, 4)", "D['a'] += 0.5", "U[0] *= 2"
            ),
            self.pick("o = Box(o.p * 2, t)", "d = {'u': s}", "d['new'] = t", "d.pop('new', None)"),
            self.pick(
                "h = round(h, 1)", "h = 1 / h", "h = h * 0.1 + h", "t = np.float64(math.fsum(a))"
            ),
            self.pick("if log: log[-1] *= 2", f"for v in [{x}[n:] for n in range(2)]: v[0] += 1"),
        )

    def block(self, depth, counters, in_loop):
        return [self.statement(depth, counters, in_loop) for _ in range(self.pick(1, 1, 2))]

    def statement(self, depth, counters, in_loop):
        def block(*more, in_loop=in_loop):
            return self.block(depth + 1, [*counters, *more], in_loop)

        def test():
            return f"if {self.condition(counters)}:"

        kind, i = self.pick(*"sssssssiiffwjtcm") if depth < 2 else "s", f"i{depth}"
        if kind == "i":
            return [(test(), block()), *[("else:", block())] * self.pick(0, 1)]
        if kind == "f":
            return [(f"for {i} in range({self.pick(2, 9, 10, 'k')}):", block(i, in_loop=True))]
        if kind == "w":
            head = f"{i} = 0\nwhile ({i} := {i} + 1) < 4 and ({self.condition(counters)}):"
            return [(head, block(i, in_loop=True))]
        if kind == "j":
            leave = self.pick("return s, t, a", "raise KeyError", *["break", "continue"] * in_loop)
            return [(test(), [leave if "return" not in leave else "return finish()"])]
        if kind == "t":
            return [
                ("try:", block()),
                (self.pick("finally:", "finally:", "except OSError:"), block()),
            ]
        if kind == "c":
            return [(f"with doubled({self.pick(*ARRAYS)}):", block())]
        if kind == "m":
            cases = [
                [(f"case {x}:", block())] for x in (self.pick("0 | 2", "1", "int() if flag"), "_")
            ]
            return [(f"match {self.pick('j', 'int(k)')}:", cases)]
        return self.simple(counters)

    def program(self):
        return [self.statement(0, [], False) for _ in range(self.pick(1, 2, 2, 3))]


def lines(statements, indent="    "):
    for statement in statements:
        for head, body in [(statement, None)] if isinstance(statement, str) else statement:
            yield from (indent + line for line in head.split("\n"))
            yield from lines(body or ["pass"] * (body is not None), indent + "    ")


def source(statements, is_partial=False):
    """A program that `is_partial` returns parts of its arrays, so that the rest can be left out."""
    start = [
        "a, b, s, t, j, flag, log = x, y, x[0], np.float64(0.5), 1, False, []",
        "o, d = Box(y[::-1], y[1]), {'u': x[2]}",
    ]
    text = "\n".join(
        ["def program(x, y, m, k, h):", *lines([*start, *statements, "return finish()"])]
    )
    results = "s, t, j, flag, h, a.copy(), b.copy(), o.p.copy(), o.q, d, m.copy(), log"
    results = results.replace(".copy()", "[1:3].copy()") if is_partial else results
    return text.replace("finish()", results) + "\n"


def arguments(seed, dtype):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(2, 6)).round(rng.integers(1, 9)) * 3
    if seed % 3 == 0:
        x[rng.integers(6, size=2)] = rng.choice([0.0, -0.0, np.inf, -np.inf, np.nan, 49, 1e16], 2)
    m = rng.integers(-130, 130, 6).astype(dtype)
    return x, y.copy(), m, np.int64(rng.integers(8)), float(rng.choice([0.15, -2.5, 0.0, 7.0]))


def smaller(statements):
    """Each program that has one statement less, or one clause's body in place of its statement."""
    for n, statement in enumerate(statements):
        before, after = statements[:n], statements[n + 1 :]
        yield before + after
        for c, (head, body) in enumerate([] if isinstance(statement, str) else statement):
            yield before + body + after
            for rest in smaller(body):
                yield [*before, [*statement[:c], (head, rest), *statement[c + 1 :]], *after]

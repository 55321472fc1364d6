"""Seeded programs of views, writes and arithmetic, as source text.

Each statement is run under NumPy as it is written. That gives the generator the shapes to build
the next one from, and lets it throw away a statement that NumPy rejects or that blows up.
"""

import importlib.util
import random
import warnings

import numpy as np

SHAPES = {"a": (6,), "b": (3, 4), "c": (2, 3, 2)}
PARAMETERS = "a, b, c, i, k"
"""`i` is a vector of indices that fit any axis longer than one, and `k` is one such index."""
LARGEST = 48


def arguments(seed, shift=0.0):
    """In layouts that differ by seed. `shift` moves the floats along a fixed direction."""
    rng = np.random.default_rng(seed)
    arrays = []
    for shape in SHAPES.values():
        values = rng.uniform(-1, 1, shape) + shift * direction(shape)
        spaced = np.empty((*shape, 2))[..., 0]
        x = [np.empty(shape), np.empty(shape, order="F"), spaced, np.empty(shape)[::-1]][
            rng.integers(4)
        ]
        x[...] = values
        arrays.append(x)
    return [*arrays, rng.integers(-2, 2, 3), np.int64(rng.integers(-2, 2))]


def direction(shape):
    return np.cos(np.arange(np.prod(shape)) * 2.3).reshape(shape)


class Generator:
    """A method named `statement_...` returns source, which may be a block of several lines."""

    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(seed)
        self.statements = []
        self.scope = self.run([])

    def run(self, statements):
        scope = {"np": np, **dict(zip(PARAMETERS.split(", "), arguments(self.seed)))}
        exec("\n".join(statements), scope)
        return scope

    def arrays(self, scope=None):
        items = (scope or self.scope).items()
        return {name: x for name, x in items if isinstance(x, np.ndarray) and x.dtype == float}

    def shape(self, expression):
        return np.shape(eval(expression, self.scope))

    def pick(self, *choices):
        return self.random.choice(choices)

    # Expressions

    def name(self):
        return self.pick(*self.arrays())

    def new_name(self):
        return f"v{len(self.statements)}"

    def basic_index(self, length):
        start, stop = (self.pick("", "", self.random.randint(-length, length)) for _ in "ab")
        span = f"{start}:{stop}:{self.pick('', '', 2, -1, -2)}"
        return self.pick(span, span, ":", self.random.randint(-length, max(length - 1, 0)), "k")

    def key(self, shape, advanced=False):
        entries = [str(self.basic_index(n)) for n in shape[: self.random.randint(1, 3)]]
        for axis in range(len(entries)) if advanced and all(shape) else ():
            kept = self.random.randrange(shape[axis])  # NumPy checks no index if none is picked.
            mask = [n == kept or self.random.random() < 0.5 for n in range(shape[axis])]
            entries[axis] = self.pick(entries[axis], "i", "i[:, None]", "[0, -1, 0]", str(mask))
        entries.insert(self.random.randint(0, len(entries)), self.pick("", "", "None", "..."))
        return ", ".join(filter(None, entries)) or "..."

    def view(self):
        """Some of these are copies, depending on the layout."""
        x = self.name()
        for _ in range(self.random.randint(0, 2)):
            shape = self.shape(x)
            order = self.random.sample(range(len(shape)), len(shape))
            new_shape = self.pick(-1, (2, -1), (-1, 3), (1, -1, 2))
            x = self.pick(
                *[f"{x}[{self.key(shape)}]"] * 6,
                f"{x}.T",
                f"{x}.transpose({order})",
                f"{x}.reshape({new_shape}, order={self.pick(*'CCFA')!r})",
                f"{x}.ravel({self.pick(*'CFKA')!r})",
                f"{x}.squeeze()",
                f"np.flip({x})",
                f"np.einsum('ii->i', {x}[:2, :2])" if all(shape) else x,
                f"np.array_split({x}, 2)[1]",
                self.pick(f"np.asarray({x})", f"np.ascontiguousarray({x})", f"{x}.copy('K')"),
            )
        return x

    def operand(self, shape):
        """An expression that broadcasts to `shape`."""
        x = self.view()
        if self.shape(x) == shape:
            return x
        lengths = tuple(self.pick(n, n, 1) for n in shape[self.random.randint(0, 1) :])
        window = f"{x}.ravel()[: {np.prod(lengths, dtype=int)}].reshape({lengths})"
        return self.pick(window, window, f"np.resize({x}, {lengths})", f"{x}.sum()", "0.5")

    def arithmetic(self, shape):
        x, y = self.operand(shape), self.operand(shape)
        forms = [x, x, f"{x} * {y}", f"({x} - {y} / 2)", f"np.sin({x})", f"{x} / (2 + np.cos({y}))"]
        return self.pick(*forms, f"np.where({x} > 0.1, np.tanh({x}), {y})")

    # Statements

    def statement_view(self):
        return f"{self.new_name()} = {self.view()}"

    def statement_compute(self):
        x = self.view()
        shape = self.shape(x)
        value = self.pick(
            f"{x} + {self.arithmetic(shape)}",
            f"{x}[{self.key(shape, advanced=True)}]",
            f"{x}.cumsum(-1)",
            f"np.roll({x}, k, 0)",
            f"{x} @ {x}.T",
            f"np.zeros({shape})",
        )
        return f"{self.new_name()} = {value}"

    def statement_write(self):
        x = self.view()
        target = f"{x}[{self.key(self.shape(x), advanced=self.random.random() < 0.4)}]"
        return f"{target} {self.pick('=', '=', '+=', '*=')} {self.arithmetic(self.shape(target))}"

    def statement_update(self):
        x = self.name()
        return f"{x} {self.pick('+=', '-=', '*=')} {self.arithmetic(self.shape(x))}"

    def statement_write_by_call(self):
        x = self.view()
        y, mask = self.arithmetic(self.shape(x)), f"{x} < {self.pick(-0.3, 0.2)}"
        return self.pick(
            f"np.multiply({x}, {y}, out={x})",
            f"np.add({y}, 1, out={x}, where={mask})",
            f"np.copyto({x}, {y})",
            f"np.add.at({x}, i, np.cos({self.operand(self.shape(x + '[i]'))}))",
            f"{x}[{mask}] = np.exp({x}[{mask}])",
            f"{x}.flat[::2] = np.sin({y})",
            f"np.fill_diagonal({x}, np.sin({y}))",
        )

    def statement(self):
        kinds = [name for name in dir(self) if name.startswith("statement_")]
        return getattr(self, self.pick(*kinds, "statement_write"))()

    def extend(self):
        """Try to add a statement."""
        try:
            with warnings.catch_warnings(action="error"):
                statements = [*self.statements, self.statement()]
                scope = self.run(statements)
        except (ValueError, IndexError, TypeError, AttributeError, Warning):
            return
        arrays = self.arrays(scope).values()
        if all(0 < x.size <= LARGEST and abs(x).max() < 50 for x in arrays):
            self.statements, self.scope = statements, scope

    def source(self, length):
        """A module whose `program` returns all of its arrays."""
        while len(self.statements) < length:
            self.extend()
        lines = "\n".join([*self.statements, f"return [{', '.join(self.arrays())}]"]).split("\n")
        body = "".join(f"    {line}\n" for line in lines)
        return f"import numpy as np\n\n\ndef program({PARAMETERS}):\n{body}"


def load(path, source):
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.program

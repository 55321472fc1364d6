"""All that the tracer assumes about CPython beyond the language reference."""

from __future__ import annotations

import dis
import functools
import gc
import itertools
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

_INCIDENTAL = frozenset({"EXTENDED_ARG", "NOP", "PUSH_NULL", "RESUME", "COPY_FREE_VARS"})
_IMMUTABLE_TYPE = 1 << 8

F = TypeVar("F", bound=Callable[..., Any])


def has_dict(cls: type) -> bool:
    """Whether instances have a `__dict__`."""
    return bool(cls.__dictoffset__)


def slot_names(cls: type) -> list[str]:
    """The attributes that `cls` and its bases declare in `__slots__`, with private ones mangled."""
    members = (x for each in cls.__mro__ if "__slots__" in vars(each) for x in vars(each).items())
    return [name for name, member in members if isinstance(member, types.MemberDescriptorType)]


def keeps_state_in_c(cls: type) -> bool:
    """Whether instances have data in a C struct. `object.__new__` refuses to make those."""
    try:
        object.__new__(cls)
    except TypeError:
        return True
    return False


def is_native(cls: type) -> bool:
    """Whether the class itself is written in C."""
    return bool(cls.__flags__ & _IMMUTABLE_TYPE) or type(vars(cls).get("__new__")) is type(len)


def matches_as(cls: type) -> str | None:
    """Whether a `match` takes instances for a "sequence" or a "mapping"."""
    return "sequence" if cls.__flags__ & 1 << 5 else "mapping" if cls.__flags__ & 1 << 6 else None


def returns_only_false(code: types.CodeType) -> bool:
    """Whether every `return` gives a literal `None` or `False`."""
    steps = [each for each in dis.get_instructions(code) if each.opname not in _INCIDENTAL]
    returned = [each for each in steps if each.opname == "RETURN_CONST"]
    returned += [a for a, b in itertools.pairwise(steps) if b.opname == "RETURN_VALUE"]
    is_merged = any(each.opname == "RETURN_VALUE" and each.is_jump_target for each in steps)
    return not is_merged and all("CONST" in x.opname and not x.argval for x in returned)


def proxied_mapping(proxy: types.MappingProxyType[Any, Any]) -> Mapping[Any, Any]:
    """The mapping behind a read-only proxy, which only the garbage collector reveals."""
    mapping: Mapping[Any, Any] = gc.get_referents(proxy)[0]
    return mapping


def with_stack_room(function: F) -> F:
    """Make the calls below `function` share one large chunk of the interpreter's frame stack.

    A chunk is normally 16 KiB, and is mapped and unmapped each time a call crosses into it. At an
    unlucky depth that happens several times for each op, and doubles the time that tracing takes.
    """
    function.__code__ = function.__code__.replace(co_stacksize=1 << 16)
    return function


def is_slot(cls: type, name: str) -> bool:
    """Whether instances keep this attribute in a slot or a C field, and not in their `__dict__`."""
    member = next((vars(each)[name] for each in cls.__mro__ if name in vars(each)), None)
    return type(member) in (types.MemberDescriptorType, types.GetSetDescriptorType)


def behind_super(proxy: super) -> tuple[Any, tuple[type, ...]]:
    """The object that `super()` stands for, and the classes in which it looks."""
    fields = ("__self__", "__self_class__", "__thisclass__")
    instance, cls, caller = (vars(super)[name].__get__(proxy) for name in fields)
    return instance, cls.__mro__[cls.__mro__.index(caller) + 1 :]


def is_dataclass_method(function: object) -> bool:
    """Whether `dataclasses` generated the function."""
    if type(function) is not types.FunctionType:
        return False
    return function.__code__.co_qualname.startswith("__create_fn__")


frame_at = sys._getframe


def child_codes(code: types.CodeType) -> Iterator[types.CodeType]:
    return (each for each in code.co_consts if isinstance(each, types.CodeType))


def assigns_globals(code: types.CodeType) -> bool:
    steps = (x.opname for each in nested_codes(code) for x in dis.get_instructions(each))
    return not {"STORE_GLOBAL", "DELETE_GLOBAL"}.isdisjoint(steps)


def nested_codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for child in child_codes(code):
        yield from nested_codes(child)


def behaviour(code: types.CodeType) -> list[Any]:
    """The bytecode, in a form that is equal for two compilations of one function.

    What depends on the rest of the module or on the indent of a docstring is left out.
    """
    steps: list[Any] = [code.co_argcount, code.co_varnames]
    previous = None
    for each in dis.get_instructions(code):
        if isinstance(each.argval, types.CodeType):
            steps.append(behaviour(each.argval))
        elif each.opname == "STORE_NAME" and each.argval in ("__qualname__", "__doc__"):
            steps.remove(previous)
        elif each.opname not in _INCIDENTAL:
            is_jump = each.opcode in dis.hasjrel
            operand = each.argval if isinstance(each.argval, frozenset) else repr(each.argval)
            previous = each.opname.replace("METHOD", "ATTR"), None if is_jump else operand
            steps.append(previous)
    return steps


@functools.lru_cache(maxsize=4096)
def global_names(code: types.CodeType) -> tuple[str, ...]:
    steps = (step for each in nested_codes(code) for step in dis.get_instructions(each))
    return tuple({step.argval: 0 for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})

"""What `tracer/private/cpython.py` assumes. A failure's message says what it breaks."""

import dataclasses
import io
import types

from zymase.tracer.private import cpython


class Slotted:
    __slots__ = ("a", "__b")


class Plain(Slotted):
    def parent(self):
        return super()


def test_the_layout_of_instances():
    problem = "the walker over objects would miss attributes or copy an object wrongly"
    assert (cpython.has_dict(Plain), cpython.has_dict(Slotted)) == (True, False), problem
    assert sorted(cpython.slot_names(Plain)) == ["_Slotted__b", "a"], problem
    assert cpython.is_slot(Plain, "a") and not cpython.is_slot(Plain, "parent"), problem
    assert cpython.keeps_state_in_c(io.BytesIO) and not cpython.keeps_state_in_c(Plain), problem


def test_what_a_proxy_stands_for():
    problem = "a change behind the proxy would not be guarded"
    mapping = {"a": 1}
    assert cpython.proxied_mapping(types.MappingProxyType(mapping)) is mapping, problem
    assert cpython.behind_super(Plain().parent())[1] == (Slotted, object), problem


def test_the_methods_that_dataclasses_generates():
    made = dataclasses.make_dataclass("Made", ["a"])
    problem = "a loop that makes a dataclass would be unrolled"
    assert cpython.is_dataclass_method(made.__init__), problem
    assert not cpython.is_dataclass_method(Plain.parent), problem


def test_bytecode():
    def code(source):
        return next(cpython.child_codes(compile(source, "<test>", "exec")))

    one = code("def f(x): return np.sin(x) + [g(y) for y in x]")
    again = code("import np\n\ndef f(x):\n    return np.sin(x) + [g(y) for y in x]")
    other = code("def f(x): return np.cos(x) + [g(y) for y in x]")
    problem = "the source of a function would not be found, or an edited file would be taken for it"
    assert cpython.behaviour(one) == cpython.behaviour(again) != cpython.behaviour(other), problem
    assert set(cpython.global_names(one)) == {"np", "g"}, "globals would not be guarded"


def test_frames():
    @cpython.with_stack_room
    def name():
        return cpython.frame_at(0).f_code.co_name

    assert name() == "name", "errors would not name the user's line"


def test_the_flags_of_types():
    problem = "`match` would take the wrong arm, or an object's state in C would go unguarded"
    assert [cpython.matches_as(x) for x in (range, dict, str)] == ["sequence", "mapping", None], (
        problem
    )
    assert cpython.is_native(io.BytesIO) and not cpython.is_native(Plain), problem


def test_what_a_function_can_return():
    problem = "a context manager could swallow an error unnoticed"
    functions = [lambda x: None, lambda x: False, lambda x: True, lambda x: x, lambda x: x and None]
    found = [cpython.returns_only_false(f.__code__) for f in functions]
    assert found == [True, True, False, False, False], problem

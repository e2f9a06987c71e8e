"""Every public name has types and an example. `make examples` runs the examples."""

import ast
import functools
import inspect
import re
import subprocess
import sys
import types
from typing import Annotated, Any, Union, get_args, get_origin

import pytest

import jaxrl_fa as fa
from tests.support import LEARNERS

PYTREES = ("Obs", "Vector", "Memory")
"""Python has no type for a pytree, so these aliases of `Any` say what one holds."""


def is_ours(value):
    return (getattr(value, "__module__", None) or "").startswith("jaxrl_fa.")


def exported(module):
    """The functions and classes that a module exports, and those of the modules that it exports."""
    own = [
        name
        for name, value in vars(module).items()
        if not name.startswith("_") and getattr(value, "__module__", None) == module.__name__
    ]
    for name in getattr(module, "__all__", own):
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from exported(value)
        elif is_ours(value := inspect.unwrap(value)) and isinstance(
            value, type | types.FunctionType
        ):
            yield value


@functools.cache
def syntax_of(module):
    return ast.parse(inspect.getsource(sys.modules[module]))


def definition(value):
    """The source as it is written, where an alias of `Any` still has its name."""
    node = syntax_of(value.__module__)
    for name in value.__qualname__.replace(".<locals>", "").split("."):
        kinds = ast.FunctionDef | ast.ClassDef
        found = [n for n in ast.walk(node) if isinstance(n, kinds) and n.name == name]
        # Of the outermost ones, the last comes after its overloads.
        node = [n for n in found if n.col_offset == found[0].col_offset][-1]
    return node


def parameters(node):
    """The name and annotation of a function's parameters, or a class's fields and methods' parameters."""
    if isinstance(node, ast.FunctionDef):
        for each in ast.walk(node.args):
            if isinstance(each, ast.arg) and each.arg not in ("self", "cls"):
                yield f"({each.arg})", each.annotation
        return
    for member in node.body:
        if isinstance(member, ast.AnnAssign) and not member.target.id.startswith("_"):
            yield f".{member.target.id}", member.annotation
        elif isinstance(member, ast.FunctionDef) and (
            member.name in ("__init__", "__call__") or not member.name.startswith("_")
        ):
            yield from ((f".{member.name}{name}", kind) for name, kind in parameters(member))


def is_any(node, scope, allowed=PYTREES):
    """Whether an annotation is `Any` at its top level, outright or through an alias not `allowed`."""
    match node:
        case None:
            return True
        case ast.Constant(str(text)):
            return is_any(ast.parse(text, mode="eval").body, scope, allowed)
        case ast.BinOp(left, ast.BitOr(), right):
            return is_any(left, scope, allowed) or is_any(right, scope, allowed)
        case ast.Subscript(ast.Name("Annotated"), ast.Tuple([kind, *_])):
            return is_any(kind, scope, allowed)
        case ast.Name(name) | ast.Attribute(attr=name):
            return name not in allowed and admits_anything(resolve(node, scope))
    return False


def resolve(node, scope):
    if isinstance(node, ast.Attribute):
        return getattr(resolve(node.value, scope), node.attr, None)
    return scope.get(node.id)


def admits_anything(kind):
    if get_origin(kind) is Annotated:
        return admits_anything(get_args(kind)[0])
    if get_origin(kind) in (Union, types.UnionType):
        return any(map(admits_anything, get_args(kind)))
    return kind is Any


def full_name(value):
    return f"{value.__module__}.{value.__qualname__}"


def of_learners():
    return {value for learner in LEARNERS.values() for value in exported(learner)}


def untyped(allowed=PYTREES):
    """For each public parameter, whether it is `Any`. What is inherited counts once."""
    public = {*exported(fa), *of_learners()}
    public |= {base for value in public for base in getattr(value, "__mro__", ()) if is_ours(base)}
    return {
        full_name(value) + name: is_any(kind, vars(sys.modules[value.__module__]), allowed)
        for value in public
        for name, kind in parameters(definition(value))
    }


def docstring(value):
    """Its own: not one that it inherits, nor the signature that a dataclass makes up."""
    return ast.get_docstring(definition(value)) or ""


def test_few_public_parameters_are_any():
    found = untyped()
    offenders = sorted(name for name in found if found[name])
    if len(offenders) >= 0.05 * len(found):
        pytest.fail("\n".join([f"{len(offenders)} of {len(found)} are Any:", *offenders]), False)


def test_every_public_name_has_a_docstring_with_an_example():
    """A learner's module has one example for all of its functions."""
    offenders = {full_name(value) for value in exported(fa) if ">>>" not in docstring(value)}
    offenders |= {full_name(value) for value in of_learners() if not docstring(value)}
    offenders |= {
        learner.__name__
        for learner in LEARNERS.values()
        if ">>>" not in (learner.__doc__ or "") + docstring(learner.Config)
    }
    if offenders:
        pytest.fail("\n".join([f"{len(offenders)} lack one:", *sorted(offenders)]), False)


def test_the_walk_reaches_every_kind_of_name():
    assert {
        "jaxrl_fa.runner.sweep.sweep(seeds)",
        "jaxrl_fa.analysis.selection.select(scores)",
        "jaxrl_fa.envs.base.Env.step(action)",
        "jaxrl_fa.control.dqn.Config.target_period",
        "jaxrl_fa.control.sarsa.update(transition)",
    } <= untyped().keys()


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        *((text, True) for text in ("Any", "'Any | None'", "Annotated[Any, 1]", "Alias")),
        *((text, False) for text in ("int | None", "dict[str, Any]", "Obs | None")),
    ],
)
def test_what_counts_as_any(annotation, expected):
    scope = {"Any": Any, "Obs": Any, "Alias": Annotated[Any | None, "help"]}
    assert is_any(ast.parse(annotation, mode="eval").body, scope) == expected


def test_a_module_of_environments_can_be_the_first_import():
    program = "from jaxrl_fa.envs import textbook, game2048, tic_tac_toe"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_docstring_describes_one_argument_on_each_line():
    # The reference would show "low, high:" as an argument `low,` of type `high`.
    shared_line = re.compile(r"^ {4}\w+(, \w+)+: ", re.MULTILINE)
    assert not {full_name(value) for value in exported(fa) if shared_line.search(docstring(value))}

"""A hash of what host callbacks compute, which a traced program does not show."""

import functools
import hashlib
import inspect
import numbers
import site
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import jax
import numpy as np

from jaxrl_fa.runner.loop.program import is_key

_DATA = (numbers.Number, str, bytes, np.generic, np.ndarray, jax.Array, types.NoneType)
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def fingerprint(callbacks: Iterable[Any]) -> bytes:
    """A hash of some Python functions: the user's code that they reach, and the data that it names.

    Installed code counts by its name, and its objects by their numbers, strings and arrays.
    """
    digest = hashlib.sha256()
    for part in _parts(list(callbacks), {}):
        digest.update(part if isinstance(part, bytes) else part.encode())
    return digest.digest()


def _parts(value: Any, seen: dict[int, Any]) -> Iterator[str | bytes]:
    if isinstance(value, np.ndarray | jax.Array) and value.dtype != object:
        yield np.asarray(jax.random.key_data(value) if is_key(value) else value).tobytes()
    elif isinstance(value, _DATA) and not isinstance(value, np.ndarray):
        yield repr(value)
    elif id(value) not in seen:
        seen[id(value)] = value  # kept alive, so that no later object takes its id
        yield type(value).__name__
        for part in _contents(value):
            yield from _parts(part, seen)


def _contents(value: Any) -> list[Any]:
    """What decides how `value` behaves."""
    match value:
        case Mapping():
            return [part for item in value.items() for part in item]
        case list() | tuple():
            return list(value)
        case np.ndarray():
            return value.ravel().tolist()
        case set() | frozenset():
            return sorted(repr(item) for item in value if isinstance(item, (*_DATA, tuple)))
        case types.CodeType():
            return [value.co_code, *value.co_consts, *value.co_names]
        case types.MethodType():
            return [value.__func__, value.__self__]
        case functools.partial():
            return [value.func, value.args, value.keywords]
        case property():
            return [value.fget]
        case types.ModuleType():
            return [value.__name__]
        case type() if not _is_installed(value):
            members = vars(value).items()
            return [value.__bases__, {n: x for n, x in members if callable(x) or n[:2] != "__"}]
        case types.FunctionType() if not _is_installed(value):
            return _function_contents(value)
    attributes = {} if isinstance(value, type) else getattr(value, "__dict__", {})
    if _is_installed(type(value)) and not isinstance(value, types.SimpleNamespace):
        attributes = {name: x for name, x in attributes.items() if isinstance(x, _DATA)}
    wrapped = inspect.getattr_static(value, "__wrapped__", None)
    return [getattr(value, "__qualname__", None), type(value), attributes, wrapped]


def _function_contents(function: types.FunctionType) -> list[Any]:
    names, closure = sorted(_names(function.__code__)), function.__closure__ or ()
    reached = [cell.cell_contents for cell in closure]
    reached += [function.__globals__[name] for name in names if name in function.__globals__]
    # Of a user's module, only the names that the function mentions can matter.
    members = [
        vars(module).get(name)
        for module in reached
        if isinstance(module, types.ModuleType) and not _is_installed(module)
        for name in names
    ]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, *reached, *members]


def _names(code: types.CodeType) -> set[str]:
    inner = (_names(const) for const in code.co_consts if isinstance(const, types.CodeType))
    return set(code.co_names).union(*inner)


def _is_installed(definition: Any) -> bool:
    """Whether a module, class or function is Python's, an installed package's or ours."""
    name = definition.__name__ if inspect.ismodule(definition) else definition.__module__ or ""
    if name.partition(".")[0] in ("jaxrl_fa", *sys.stdlib_module_names):
        return True
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return name != "__main__" and file.startswith(_INSTALLED)

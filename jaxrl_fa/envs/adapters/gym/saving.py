"""The state of a Gymnasium environment and its wrappers, as bytes that name no code to import.

It is a pickle in which each class and function is only a label. Loading looks the labels up among
what a freshly built environment is made of, and puts the state into that environment's own layers.
"""

import collections
import io
import pickle
import random
import types
from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium
import numpy as np


def layers_of(env: gymnasium.Env) -> list[Any]:
    """The wrappers from the outside in, and last the environment that they wrap."""
    return [env, *(layers_of(env.env) if isinstance(env, gymnasium.Wrapper) else ())]


def save(env: gymnasium.Env) -> bytes | None:
    """None if it cannot be saved."""
    layers = layers_of(env)
    if any(isinstance(layer, gymnasium.utils.EzPickle) for layer in layers):
        return None  # its pickle holds only the constructor's arguments
    saver = _Saver(layers)
    try:
        saver.dump([layer.__getstate__() for layer in layers])
    except Exception:  # each kind of object has its own way to refuse
        return None
    return saver.file.getvalue()


def load(env: gymnasium.Env, saved: bytes) -> bool:
    """Put a saved state into an environment that has been reset, and say whether that could be done."""
    layers = layers_of(env)
    known = _Saver(layers)
    try:
        known.dump([[layer.__getstate__() for layer in layers], *_likely_later(layers)])
        states = _Loader(saved, known.labelled).load()
    except (pickle.PickleError, TypeError):
        return False
    for layer, state in zip(layers, states, strict=True):
        getattr(layer, "__setstate__", vars(layer).update)(state or {})
    return True


class _Saver(pickle.Pickler):
    def __init__(self, layers: Sequence[Any]) -> None:
        self.file = io.BytesIO()
        super().__init__(self.file, protocol=4)
        self.labelled = {f"layer {i}": layer for i, layer in enumerate(layers)}
        self._labels = {id(layer): label for label, layer in self.labelled.items()}

    def persistent_id(self, value: Any) -> str | None:
        if value is getattr:  # with it, a file could reach any code
            raise pickle.PicklingError
        if id(value) not in self._labels and _is_code(value):
            label = f"{getattr(value, '__module__', '')}.{value.__name__}"
            while label in self.labelled:  # lambdas go by the order in which they are met
                label += "'"
            self._labels[id(value)], self.labelled[label] = label, value
        return self._labels.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.MethodType):
            return types.MethodType, (value.__func__, value.__self__)
        return NotImplemented


class _Loader(pickle.Unpickler):
    def __init__(self, saved: bytes, labelled: dict[str, Any]) -> None:
        super().__init__(io.BytesIO(saved))
        self._labelled = labelled

    def persistent_load(self, label: str) -> Any:
        if label not in self._labelled:
            raise pickle.UnpicklingError(label)
        return self._labelled[label]

    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(name)


def _is_code(value: Any) -> bool:
    if isinstance(value, type | types.ModuleType):
        return True
    is_bound = not isinstance(getattr(value, "__self__", None), types.ModuleType | None)
    return callable(value) and hasattr(value, "__name__") and not is_bound


def _likely_later(layers: Sequence[Any]) -> Iterator[Any]:
    """What a state may come to hold: common containers, and the classes beside the layers' own."""
    yield from (np.zeros(1), np.float32(0), np.random.default_rng(0), np.random.RandomState(0))
    yield from (collections.deque, collections.OrderedDict, collections.defaultdict)
    yield from (collections.Counter, random.Random, range, complex, int, float, list, dict, set)
    for kind in (kind for layer in layers for kind in type(layer).__mro__):
        methods = (x for x in vars(kind).values() if isinstance(x, types.FunctionType))
        named = (x for method in methods for x in method.__globals__.values())
        yield from (x for x in named if isinstance(x, type) and x.__module__ == kind.__module__)

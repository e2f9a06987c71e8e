"""scikit-learn regressors as value functions, for fitted Q iteration."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Annotated, Any, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxrl_fa._config import checks
from jaxrl_fa.approximators.base import Action, Approximator
from jaxrl_fa.transition import Obs, flatten
from jaxrl_fa.vectors import Vector


class Estimator(Protocol):
    """What `Regressor` uses of scikit-learn's interface."""

    def fit(self, rows: np.ndarray, targets: np.ndarray, /) -> Self: ...

    def predict(self, rows: np.ndarray, /) -> np.ndarray: ...


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, eq=False)
class Models:
    """The fitted regressor of each action; None where there has been no data, and the value is 0."""

    models: tuple[Any, ...]
    shape: tuple[int, ...]

    def predict(self, rows: ArrayLike) -> np.ndarray:
        rows = np.asarray(rows)
        flat = rows.reshape(-1, rows.shape[-1])
        columns = [np.zeros(len(flat)) if m is None else m.predict(flat) for m in self.models]
        return np.stack(columns, axis=1).reshape(rows.shape[:-1] + self.shape).astype(rows.dtype)


def _check_estimator(name: str, value: Any) -> Any:
    if isinstance(value, type) or not (hasattr(value, "fit") and hasattr(value, "predict")):
        raise checks.InputError(
            f"{name} must be a regressor such as ExtraTreesRegressor(), not {value!r}"
        )
    return value


class Regressor(Approximator):
    """One copy of a scikit-learn regressor for each action.

    It is fitted on the host, so it serves `fitted_q.update` called eagerly, and no other learner.
    A fitted state can still act and be evaluated under `jit`.

    Attributes:
        estimator: any object with scikit-learn's `fit` and `predict`, such as
            `ExtraTreesRegressor()`. It is copied, and never fitted itself.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import numpy as np
        >>> import jaxrl_fa as fa
        >>> class Mean:
        ...     def fit(self, rows, targets):
        ...         self.mean = targets.mean()
        ...         return self
        ...
        ...     def predict(self, rows):
        ...         return np.full(len(rows), self.mean)
        >>> regressor, obs = fa.Regressor(Mean()), jnp.zeros((2, 1))
        >>> params = regressor.init(jax.random.key(0), obs[0], num_actions=None)
        >>> params = regressor.fit(params, obs, None, jnp.array([1.0, 3.0]), regularization=0)
        >>> float(regressor.values(params, obs[0]))
        2.0

    References:
        Ernst et al., Tree-Based Batch Mode Reinforcement Learning (2005).
    """

    estimator: Annotated[Estimator, _check_estimator]

    def init(self, key: jax.Array, obs: Obs, num_actions: int | None) -> Models:
        return Models((None,) * (num_actions or 1), () if num_actions is None else (num_actions,))

    def values(self, params: Models, obs: Obs) -> jax.Array:
        result = jax.ShapeDtypeStruct(params.shape, jnp.result_type(float))
        return jax.pure_callback(params.predict, result, _row(obs), vmap_method="expand_dims")

    def gradient(self, params: Models, obs: Obs, action: Action) -> Vector:
        raise checks.InputError("a Regressor has no gradient; use it with fitted_q")

    def loss_gradient(
        self, params: Models, obs: Obs, action: Action, loss: Callable[[jax.Array], jax.Array]
    ) -> Vector:
        return self.gradient(params, obs, action)

    def fit(
        self,
        params: Models,
        obs: Obs,
        action: Action,
        targets: jax.Array,
        regularization: ArrayLike,
    ) -> Models:
        if isinstance(targets, jax.core.Tracer):
            raise checks.InputError(
                "a Regressor is fitted on the host, so not under jit or in fa.sweep; call "
                "fitted_q.update in a Python loop"
            )
        rows, y = np.asarray(jax.vmap(_row)(obs)), np.asarray(targets)
        actions = np.zeros(len(rows)) if action is None else np.asarray(action)
        models = [
            copy.deepcopy(self.estimator).fit(rows[actions == a], y[actions == a])
            if a in actions
            else old
            for a, old in enumerate(params.models)
        ]
        return Models(tuple(models), params.shape)


def _row(obs: Obs) -> jax.Array:
    return flatten(obs).astype(float)

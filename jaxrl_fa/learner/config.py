"""The settings that learners share, each described once."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from jax.typing import ArrayLike

from jaxrl_fa import traces
from jaxrl_fa._config import checks
from jaxrl_fa._config.pytrees import optional
from jaxrl_fa._config.settings import LEAF, Settings, part
from jaxrl_fa.approximators import base as approximators
from jaxrl_fa.policies import Exploration
from jaxrl_fa.schedules import StepFunction, or_schedule
from jaxrl_fa.step_rules import StepRule, optimizers
from jaxrl_fa.step_rules.base import check_takes_minibatches
from jaxrl_fa.transition import Obs

Gamma = Annotated[float, checks.fraction, LEAF, "γ, the discount."]
Lambda = Annotated[float, checks.fraction, LEAF, "λ, from one-step TD at 0 to Monte Carlo at 1."]
StepSize = Annotated[
    float | StepFunction, or_schedule(checks.non_negative), LEAF, "α, the learning rate."
]
Epsilon = Annotated[
    float | StepFunction, or_schedule(checks.fraction), LEAF, "ε, the chance of a random action."
]
NumEnvs = Annotated[int, checks.count, "Environments that each run steps side by side."]
ClipRewards = Annotated[bool, checks.flag, "Learn from rewards clipped to [-1, 1]."]
Regularization = Annotated[
    float, checks.non_negative, LEAF, "ε, added to the diagonal in least squares."
]
Optimizer = Annotated[optimizers.OptimizerLike, optimizers.check, ", ".join(optimizers.NAMES) + "."]


class Config(Settings):
    """What every learner has. Numbers are pytree leaves, and the other fields are static.

    Examples:
        >>> import jaxrl_fa as fa
        >>> table = fa.Linear(fa.features.OneHot(2))
        >>> fa.learner.Config(table).gamma
        0.99
    """

    needs: ClassVar[tuple[str, ...]] = ()
    """The optional fields of `Transition` that the learner cannot do without."""

    refuses: ClassVar[tuple[str, ...]] = ()
    """Those that it cannot honour."""

    approximator: Annotated[approximators.Approximator, approximators.check]
    gamma: Gamma = 0.99

    def check_observation(self, obs: Obs) -> None:
        """Refuse settings that do not suit observations of this shape and type."""

    @property
    def value_function(self) -> approximators.Approximator:
        """What gives the values: the approximator, unless a part reads its outputs."""
        return self.approximator

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The leading axes of the transitions that `update` takes."""
        return batch_shape_of(self)


def batch_shape_of(config: object) -> tuple[int, ...]:
    """`Config.batch_shape`, for a config of any type."""
    num_envs = getattr(config, "num_envs", 1)
    return (num_envs,) if num_envs > 1 else ()


class GradientConfig(Config):
    """For learners that take gradient steps.

    Examples:
        >>> import jaxrl_fa as fa
        >>> table = fa.Linear(fa.features.OneHot(2))
        >>> class Config(fa.learner.GradientConfig):
        ...     momentum: float = 0.9
        >>> Config(table, step_size="1e-3").step_size
        0.001
    """

    uses_minibatches: ClassVar[bool] = False
    """Whether it steps down the gradient of a loss, which not every step rule can take."""

    step_size: StepSize = 0.01
    optimizer: Optimizer = "sgd"
    step_rule: Annotated[StepRule | None, part(StepRule), LEAF] = optional()

    def check(self) -> None:
        super().check()
        self.refuse_both("step_rule", "optimizer")
        if self.uses_minibatches:
            check_takes_minibatches(self.step_rule)


class LinearConfig(Config):
    """For methods that are defined only for linear functions.

    Examples:
        >>> import jaxrl_fa as fa
        >>> table = fa.Linear(fa.features.OneHot(2))
        >>> fa.learner.LinearConfig(table).approximator.is_linear
        True
    """

    def check(self) -> None:
        super().check()
        if not self.approximator.is_linear:
            method = type(self).__module__.rpartition(".")[2]
            raise checks.InputError(
                f"{method} is defined only for linear approximators such as fa.Linear, not for "
                f"{type(self.approximator).__name__}"
            )


class ControlConfig(Config):
    """For learners that choose their actions.

    Examples:
        >>> import jaxrl_fa as fa
        >>> table = fa.Linear(fa.features.OneHot(2))
        >>> fa.learner.ControlConfig(table, exploration=fa.policies.Softmax(0.5)).exploration
        Softmax(temperature=0.5)
    """

    needs: ClassVar[tuple[str, ...]] = ("action",)

    epsilon: Epsilon = 0.1
    exploration: Annotated[Exploration | None, part(Exploration), LEAF] = optional()

    def check(self) -> None:
        super().check()
        self.refuse_both("exploration", "epsilon")


class Extra(NamedTuple):
    """An array in `Transition.extras` that a buffer keeps."""

    name: str
    shape: tuple[int, ...]
    dtype: str


def _check_extras(name: str, examples: Any) -> tuple[Extra, ...]:
    if isinstance(examples, tuple) and all(isinstance(extra, Extra) for extra in examples):
        return examples
    arrays = (
        {k: np.asarray(x) for k, x in examples.items()} if isinstance(examples, Mapping) else {}
    )
    if examples and not (arrays and all(x.dtype.kind in "biuf" for x in arrays.values())):
        raise checks.InputError(
            f"{name} must be a dict from names to example arrays, as in {{'log_p': 0.0}}, not {examples!r}"
        )
    return tuple(Extra(k, x.shape, x.dtype.name) for k, x in sorted(arrays.items()))


class BufferConfig(Config):
    """For learners that store transitions. A buffer is built before the first one is seen.

    Examples:
        >>> import jaxrl_fa as fa
        >>> table = fa.Linear(fa.features.OneHot(2))
        >>> config = fa.learner.BufferConfig(table, variable_discount=True, extras={"log_p": 0.0})
        >>> sorted(fa.learner.example(config, obs=0).extras)
        ['log_p']
    """

    variable_discount: Annotated[bool, checks.flag, "Keep each transition's own discount."] = (
        dataclasses.field(default=False, kw_only=True)
    )
    extras: Annotated[Mapping[str, ArrayLike] | tuple[Extra, ...], _check_extras] = (
        dataclasses.field(default=(), kw_only=True)
    )


class TraceConfig(GradientConfig):
    """For learners with eligibility traces.

    Examples:
        >>> import jaxrl_fa as fa
        >>> table = fa.Linear(fa.features.OneHot(2))
        >>> fa.learner.TraceConfig(table, trace="Replacing").trace
        'replacing'
    """

    lam: Lambda = 0.9
    trace: Annotated[str, checks.one_of(*traces.KINDS), " or ".join(traces.KINDS)] = "accumulating"

    def check(self) -> None:
        super().check()
        self._check_binary(self.approximator.is_linear)

    def check_observation(self, obs: Obs) -> None:
        self._check_binary(self.approximator.is_binary(obs))

    def _check_binary(self, is_binary: bool) -> None:
        if self.trace == "replacing" and not is_binary:
            raise checks.InputError(
                "trace='replacing' needs fa.Linear over binary features (tile coding, one-hot, or "
                "a function that returns a bool array); use trace='accumulating'"
            )

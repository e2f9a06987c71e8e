"""Learning from logged data."""

from jaxrl_fa._config import checks
from jaxrl_fa.envs.adapters.log import Log
from jaxrl_fa.envs.policy import PolicyLike
from jaxrl_fa.protocols import C, Learner, S
from jaxrl_fa.runner.planning.devices import DeviceLike
from jaxrl_fa.runner.planning.plan import source_for
from jaxrl_fa.runner.sweep import train
from jaxrl_fa.transition import Transition


def fit(
    learner: Learner[C, S],
    config: C,
    data: Transition,
    *,
    epochs: int = 1,
    seed: int = 0,
    num_actions: int | None = None,
    policy: PolicyLike | None = None,
    behaviour: PolicyLike | None = None,
    device: DeviceLike | None = None,
) -> S:
    """Give a learner some logged transitions, in their order. It is one run of `fa.sweep` over them.

    Args:
        learner: a `fa.Learner`. A batch learner takes `config.iterations` updates on all the data
            at the end of each epoch.
        config: the learner's config.
        data: transitions with a leading axis, as from `fa.logged.read` or `fa.collect`.
        epochs: passes over the data.
        seed: the source of the first weights, and of any minibatches.
        num_actions: by default, one more than the highest logged action.
        policy: for prediction, a policy to evaluate in place of the logged one. The data must have
            `extras["probability"]`, unless `behaviour` is given.
        behaviour: the policy that the data was logged under.
        device: as for `fa.sweep`.

    Returns:
        The learner's last state.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.prediction import lstd
        >>> turns = fa.envs.FiniteMDP([[0, 1], [1, 0]], rewards=[3, 0])
        >>> data = fa.collect(turns, jax.random.key(0), 10)
        >>> state = fa.fit(lstd, lstd.Config(fa.Linear(fa.features.OneHot(2)), gamma=0.5), data)
        >>> state.params.round(3).tolist()
        [4.0, 2.0]
    """
    if not isinstance(data, Transition):
        raise checks.InputError(
            f"data must be a fa.Transition, as fa.logged.read gives, not a {type(data).__name__}"
        )
    log = source_for(learner, config, Log(data, num_actions))
    assert isinstance(log, Log)
    steps = checks.count("epochs", epochs) * log.rows
    return train(
        learner,
        config,
        log,
        seed=seed,
        steps=steps,
        policy=policy,
        behaviour=behaviour,
        device=device,
    )

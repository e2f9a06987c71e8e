"""SwiftTD's authors' package, from Python. Its tile indices are computed beforehand, and not timed."""

import jax
import swifttd
import timing
from ours import build
from workloads import WORKLOADS

import jaxrl_fa as fa

_, config, env = build("swift")
steps = WORKLOADS["swift"].peer_steps
data = fa.collect(env, jax.random.key(0), steps)
active = jax.vmap(config.approximator.features)(data.next_obs).indices.tolist()
bounds = config.max_step_size, config.step_size_decay, config.meta_step_size, config.min_step_size


def learn():
    model = swifttd.SwiftTDBinaryFeatures(
        648, config.lam, config.step_size, config.gamma, 1e-5, *bounds
    )
    for indices in active:
        model.step(indices, -1.0)


timing.report(rate=steps / timing.best_of(3, learn)[0])

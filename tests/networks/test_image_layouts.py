"""Images in another layout than a network's own are understood, or the cause is named."""

import jax
import numpy as np
import pytest

import jaxrl_fa as fa
from tests.support import KEY, assert_close

GRIDS = fa.networks.MinAtar(), fa.networks.Streaming(filters=4)


@pytest.mark.usefixtures("float32_products")
@pytest.mark.parametrize("name", ["Nature", "StreamingAtari"])
def test_screens_have_the_same_values_with_channels_first_or_last(name):
    values = fa.Neural(getattr(fa.networks, name)())
    first = np.random.default_rng(0).integers(256, size=(3, 60, 84), dtype=np.uint8)
    run = jax.jit(lambda obs: values.values(values.init(KEY, obs, 5), obs))
    assert np.ptp(run(first)) > 0.01
    assert_close(run(np.moveaxis(first, 0, -1)), run(first), tolerance=1e-4)


@pytest.mark.parametrize(
    ("torso", "obs", "message"),
    [
        *[(torso, np.zeros((4, 10, 10)), "channels first") for torso in GRIDS],
        *[(torso, np.zeros((10, 10)), r"one channel.*\(10, 10\)") for torso in GRIDS],
        (fa.networks.Nature(), np.zeros((84, 84)), r"one channel.*\(84, 84\)"),
        (fa.networks.Nature(), {"screen": np.zeros((4, 84, 84))}, "one array.*screen"),
        (fa.networks.Nature(), np.zeros((4, 32, 32)), "too small"),
        (fa.networks.Nature(), np.zeros((10, 10, 4)), "too small"),
    ],
)
def test_images_that_do_not_suit_a_network_are_named(torso, obs, message):
    with pytest.raises(fa.InputError, match=message):
        jax.eval_shape(lambda: fa.Neural(torso).init(KEY, obs, 3))

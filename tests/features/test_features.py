import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxrl_fa as fa
from jaxrl_fa import features as f
from jaxrl_fa.prediction import td0
from tests.support import KEY, assert_close, step

BOX = (-1, 0), (3, 2)
MAPS = [
    f.Identity(),
    f.TileCoding(*BOX, tiles=(3, 2), tilings=4),
    f.TileCoding(*BOX, hash_size=64),
    f.TileCoding(*BOX).over([[0], [1], [0, 1]]),
    f.Polynomial(*BOX, order=2),
    f.Fourier(*BOX, order=3, scaled=True),
    f.RadialBasis(*BOX, normalised=True),
    f.CoarseCoding(*BOX),
    f.Concatenation([f.Identity(), f.TileCoding(*BOX), lambda obs: jnp.ones(1)]),
]


@pytest.mark.parametrize("features", MAPS, ids=lambda features: type(features).__name__)
def test_features_work_alone_and_under_jit_and_vmap(features):
    points = np.random.default_rng(0).uniform(*BOX, (5, 2))
    alone = np.array([fa.vectors.dense(features(list(point))) for point in points])
    assert_close(jax.jit(jax.vmap(lambda obs: fa.vectors.dense(features(obs))))(points), alone)
    assert_close(f.matrix(features, points), alone)


@given(st.integers(0, 63), st.integers(0, 63))
def test_tilings_are_offset_by_one_and_three(i, j):
    x, y, k = (i + 0.5) / 8, (j + 0.5) / 8, np.arange(8)
    expected = 81 * k + 9 * np.floor(x + k / 8) + np.floor(y + 3 * k % 8 / 8)
    assert f.TileCoding((0, 0), (8, 8))([x, y]).indices.tolist() == expected.tolist()


@pytest.mark.parametrize("tilings", [3, 6, 15])
def test_tilings_never_line_up(tilings):
    line = np.column_stack([np.zeros(1000), np.linspace(0, 1, 1000)])
    codes = jax.vmap(f.TileCoding((0, 0), (1, 1), tiles=2, tilings=tilings))(line).indices
    assert len(np.unique(codes, axis=0)) == 2 * tilings


@pytest.mark.parametrize("tilings", [1, 4])
def test_points_outside_the_box_use_the_edge(tilings):
    tiles = f.TileCoding(0, 1, tiles=4, tilings=tilings)
    for outside, edge in (-0.1, 0.001), (1.0, 0.999), (1.3, 0.999), (np.inf, 0.999):
        assert tiles(outside).indices.tolist() == tiles(edge).indices.tolist()
        assert (tiles(outside).indices // (tiles.size // tilings)).tolist() == list(range(tilings))
    assert f.Fourier(0, 1, order=1)(1.3)[1] == pytest.approx(-1)


def test_hashing_spreads_tiles_and_keeps_neighbours_close():
    tiles = f.TileCoding([0] * 20, [1] * 20, hash_size=2**16)
    points = np.random.default_rng(0).random((2048, 20))
    indices = jax.vmap(tiles)(points).indices
    assert len(np.unique(indices)) == pytest.approx(2**16 * (1 - np.exp(-0.25)), rel=0.02)
    assert (jax.vmap(tiles)(points + 1e-4).indices == indices).mean() > 0.95


def test_dense_bases_by_hand():
    assert f.Polynomial(*BOX, order=1)([0, 1]).tolist() == [1, 0.5, 0.25, 0.125]
    assert_close(f.Fourier(*BOX, order=1)([0, 1]), np.cos(np.pi * np.array([0, 0.5, 0.25, 0.75])))
    assert_close(
        f.RadialBasis(0, 4, centres=3, width=0.5)(1.0), np.exp(-2 * np.array([0.5, 0.5, 1.5]) ** 2)
    )
    assert f.CoarseCoding(0, 4, centres=5, radius=1.2)(1.5).tolist() == [
        False,
        True,
        True,
        False,
        False,
    ]


def test_fourier_features_are_accurate_at_high_orders():
    s = np.linspace(0, 1, 257)
    assert_close(
        jax.vmap(f.Fourier(0, 1, order=64))(s), np.cos(np.pi * np.outer(s, range(65))), 3e-7
    )


def test_scaled_fourier_features_act_as_step_sizes():
    config = td0.Config(fa.Linear(f.Fourier(0, 1, order=3, scaled=True)), step_size=0.1)
    state = td0.update(td0.init(config, KEY, 0.2), step(0.2, 1, 0.2, "terminated"))
    c = np.arange(4)
    assert_close(
        td0.predict(state, 0.7),
        (0.1 / np.maximum(c, 1) * np.cos(0.2 * np.pi * c)) @ np.cos(0.7 * np.pi * c),
    )


def test_lookups_by_hand():
    assert [f.Aggregation(1000, 10)(s).indices.item() for s in (0, 99, 100, 999)] == [0, 0, 1, 9]
    assert f.Table([[1, 2], [3, 4]])(1).tolist() == [3, 4]
    tuples = f.NTuple([(0, 1), (2,)], levels=3, symmetries=[(0, 1, 2), (2, 1, 0)])
    assert tuples([1, 2, 0]).indices.tolist() == [1 + 2 * 3, 0 + 2 * 3, 9 + 0, 9 + 1]
    both = f.Concatenation([f.OneHot(3), f.Aggregation(3, 1)])(2)
    assert (both.indices.tolist(), both.size, both.values.dtype) == ([2, 3], 4, bool)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: f.TileCoding((0, -np.inf), (1, 1)), r"low\[1\] is -inf"),
        (lambda: f.Fourier((0, 0), np.float32([1, 3.4e38]), 2), r"high\[1\] is .* no usable bound"),
        (lambda: f.RadialBasis((0, 1), (1, 1)), "dimension 1 has low 1.0 and high 1.0"),
        (lambda: f.TileCoding((0, 0), (1,)), "low has 2 dimensions and high has 1"),
        (lambda: f.TileCoding(0, 1)([1.0, 2.0]), "bounds for 1 dimensions"),
        (lambda: f.TileCoding(0, 1)(np.nan), "out of range"),
        (lambda: f.TileCoding([0] * 20, [1] * 20)(np.zeros(20)), "hash_size"),
        (lambda: f.Fourier([0] * 20, [1] * 20, 3), "above the limit"),
        (lambda: f.CoarseCoding(*BOX, radius=0.5), "some points have no feature"),
        (lambda: f.OneHot(5)(5), "out of range"),
        (lambda: f.OneHot(5)(-1), "out of range"),
        (lambda: f.OneHot(5)(1.5), "out of range"),
        (lambda: f.NTuple([(0,)], levels=2)([2]), "out of range"),
        (lambda: fa.Linear(f.Identity), r"Identity\(...\)"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(fa.InputError, match=message):
        build()


def test_tiles_go_round_a_dimension_that_wraps():
    tiles = fa.features.TileCoding([0, 0], [4, 1], tiles=[4, 1], tilings=2, wrap=[0])
    # Each tiling has 4 × 2 tiles, and the second is shifted by half of one.
    active = {angle: tiles([angle, 0.0]).indices.tolist() for angle in (0.25, 3.25, 3.75, -0.25, 4)}
    assert active == {0.25: [0, 8], 3.25: [6, 14], 3.75: [6, 8], -0.25: [6, 8], 4: [0, 8]}
    assert (tiles.size, tiles.replace(wrap=[True, False])) == (16, tiles)
    assert tiles([0.25, 9.0]).indices.tolist() == [
        0,
        9,
    ]  # the other dimension still stops at its edge
    assert [part.features.wrap for part in tiles.over([[1, 0], [1]]).parts] == [(1,), ()]
    for wrong in [2], True:
        with pytest.raises(fa.InputError, match="wrap"):
            tiles.replace(wrap=wrong)

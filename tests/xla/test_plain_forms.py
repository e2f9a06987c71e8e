"""Each workaround for the compiler equals the plain form that it stands for."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxrl_fa import _xla as xla
from jaxrl_fa._xla import cpu, jaxprs
from jaxrl_fa._xla.ordering import scaling_last
from jaxrl_fa._xla.rewriting import in_fewer_kernels
from jaxrl_fa._xla.target import Target, target
from tests.support import KEY, assert_close, plain

pytestmark = pytest.mark.optimised

TARGETS = [Target(), Target(cpu_loop=True), Target(accelerator_runs=4)]
BOARD = np.random.default_rng(0).normal(size=(4, 5, 3)).astype("f4")


def assert_same(actual, expected):
    np.testing.assert_equal(plain(actual), plain(expected))


@pytest.mark.parametrize("where", TARGETS, ids=str)
def test_only_if_is_a_select_even_where_the_change_is_nan(where):
    def change(old):
        table, rows, count = old
        table = xla.add_at(table, jnp.array([1, 1, 7]), jnp.array([1.0, 2, jnp.nan]), False)
        table = xla.overwrite_at(table, jnp.array([0, 2]), jnp.array([5.0, 0]))
        rows = xla.when(count > 0, lambda rows: xla.put(rows, count, jnp.ones(3)), rows)
        rows = xla.repeat(count, lambda i, rows: xla.put(rows, (i, i), -1.0), rows, between=(0, 3))
        return 2 * table, rows, count + 1

    def by_hand(allowed, count):
        table, rows = np.arange(8.0).reshape(2, 4), np.zeros((4, 3))
        if allowed:
            table = 2 * np.array([[5, 4, 2, 3], [4, 5, 6, np.nan]])
            rows[count] = count > 0
            rows[range(count), range(count)] = -1
        return table, rows, count + allowed

    def run(allowed, count):
        return xla.only_if(
            allowed, change, (jnp.arange(8.0).reshape(2, 4), jnp.zeros((4, 3)), count)
        )

    cases = np.array([True, False, True, False]), np.array([2, 2, 0, 3], "i4")
    with target(where):
        together = jax.jit(jax.vmap(run))(*cases)
        for i, case in enumerate(zip(*cases, strict=True)):
            assert_same(jax.jit(run)(*case), by_hand(*case))
            assert_same([x[i] for x in together], by_hand(*case))


def test_only_if_makes_no_pass_over_an_array_that_is_only_written_into():
    def run(allowed, table):
        return xla.only_if(allowed, lambda table: xla.put(table, 3, 1.0), table)

    assert jaxprs.numbers_computed(jax.make_jaxpr(run)(True, jnp.zeros(10**6)).jaxpr) < 100


WRITES = {
    "entry": lambda x, i: x.at[i, i + 1, 1].set(9),
    "row": lambda x, i: x.at[i].set(x[0] * 2),
    "plane": lambda x, i: x.at[:, :, i].set(x[..., 0] + 1),
    "clipped": lambda x, i: x.at[1, i].set(7, mode="clip"),
    "slice": lambda x, i: x.at[1:3, i].set(7),
    "several": lambda x, i: x.at[jnp.array([0, 3]), i].set(7),
    "constant": lambda _, i: jnp.zeros((4, 2), bool).at[i, 1].set(True),
    "reductions": lambda x, i: (x.max(2), x.min(0), (x > i).any(1), (x > 0).all(2), (x > 0).sum(0)),
}


@pytest.mark.parametrize("name", WRITES)
def test_small_writes_and_reductions_give_the_same_when_written_out(name):
    indices = np.array([0, 2, -1, 4, 9, -9], "i4")  # JAX drops a write that is out of range
    boards = BOARD + indices[:, None, None, None].astype("f4")
    for function, arguments in [
        *((WRITES[name], (BOARD, i)) for i in indices),
        (jax.vmap(WRITES[name]), (boards, indices)),
        (jax.vmap(WRITES[name], (0, None)), (boards, indices[1])),
        (jax.vmap(jax.vmap(WRITES[name])), (boards.reshape(2, 3, 4, 5, 3), indices.reshape(2, 3))),
    ]:
        rewritten = in_fewer_kernels(function)
        assert_same(rewritten(*arguments), jax.jit(function)(*arguments))
        is_left = jaxprs.uses(jax.make_jaxpr(rewritten)(*arguments).jaxpr, "scatter") > 0
        assert is_left == (name in ("slice", "several"))


def test_a_packed_fold_keeps_every_bit():
    def turn(value, x):
        key, flags, *numbers = value
        return jax.random.fold_in(key, x), ~flags, *(n[::-1] for n in numbers)

    odd = jnp.array([jnp.nan, -0.0, jnp.inf]), jnp.array([-1, 1, 2**31 - 1]), jnp.arange(20.0)
    first = KEY, jnp.array([True, False]), *odd, jnp.arange(3, dtype=jnp.uint8)
    expected = first
    for x in range(5):
        expected = turn(expected, x)
    with target(TARGETS[2]):
        assert_same(xla.fold(turn, first, jnp.arange(5)), expected)


def test_clipping_by_the_norm_of_joined_arrays():
    tree = {"small": [jnp.array(BOARD), jnp.ones(3)], "large": jnp.full(2**18, 0.01)}
    with target(TARGETS[2]):
        for most in 1.0, 100.0:
            expected = optax.clip_by_global_norm(most).update(tree, ())[0]
            assert_close(xla.clip_by_norm(tree, most), expected)


@pytest.mark.parametrize("weight", [-3.0, 0.5, 7.0, np.nan, np.inf])
def test_ordering_changes_no_number(weight):
    def step(value):
        return value[0] + value[1], 0.5 * value[1]

    value = jnp.full(2000, weight), jnp.arange(2000.0)
    assert_same(scaling_last(step)(value), step(value))


def test_with_reciprocals_divides():
    def divide(x, c):
        return x / c, c / x, jax.jit(jnp.divide)(x, 4.0), x.astype(int) // 2

    with target(Target(cpu_loop=True)):
        assert_close(xla.with_reciprocals(divide)(BOARD, 3.0), divide(jnp.array(BOARD), 3.0))


def test_cos_pi_is_the_cosine():
    x = np.random.default_rng(0).uniform(-130, 130, 10_000).astype(np.float32)
    np.testing.assert_allclose(xla.cos_pi(jnp.array(x)), np.cos(np.pi * np.float64(x)), atol=5e-7)


def test_a_step_in_the_form_for_one_kernel_adds_up_repeated_indices():
    indices, unused = np.array([3, 1, 3, 4000]), np.ones((4, 5000), np.float32)

    def step(x, angle, unused):
        def write(x, entry):
            return x.at[entry[0]].add(jnp.sin(angle)), None

        return jax.lax.scan(write, x, (indices, unused))[0], angle + jnp.cos(angle)

    def three_steps(x, angle, unused):
        return jax.lax.fori_loop(0, 3, lambda _, now: rewritten(*now, unused), (x, angle))

    rewritten = cpu.for_one_kernel(step)
    assert str(jax.make_jaxpr(rewritten)(unused[0], 0.5, unused)).count("unroll=4") == 1
    options = cpu.options(fused=True, keep_barriers=False, round_as_vmap=False, vmapped=False)
    with jax.default_device(jax.devices("cpu")[0]):
        x, _ = jax.jit(cpu.fuse(three_steps), compiler_options=options)(
            unused[0], np.float32(0.5), unused
        )

    expected, angle = np.ones(5000), 0.5
    for _ in range(3):
        np.add.at(expected, indices, np.sin(angle))
        angle += np.cos(angle)
    np.testing.assert_allclose(x, expected, rtol=1e-5)


@pytest.mark.parametrize("where", TARGETS, ids=str)
def test_sparse_sums_are_those_of_plain_indexing(where):
    table, weights = np.arange(30.0).reshape(3, 10) ** 2, jnp.array([1.0, -2.0, 0.5])
    indices = jnp.array([9, 0, 9])
    with target(where):
        of_each_row = xla.weighted_sum(jnp.array(table), indices, weights)
        of_one_row = xla.weighted_sum_in_row(jnp.array(table), jnp.int32(2), indices, weights)
    expected = table[:, [9, 0, 9]] @ [1, -2, 0.5]
    np.testing.assert_array_equal(of_each_row, expected)
    assert of_one_row == expected[2]


@pytest.mark.parametrize("where", TARGETS, ids=str)
def test_reads_that_are_needed_are_made(where):
    def read(needed, table, indices):
        return xla.with_reads_only_if(needed, jax.jit(lambda at: table[:, at].sum(1)))(indices)

    needed, indices = (
        np.array([True, False, True, True]),
        np.array([[2, 1], [1, 1], [0, 2], [2, 2]]),
    )
    with target(where):
        sums = jax.vmap(read)(needed, BOARD, indices)
    expected = np.array([table[:, at].sum(1) for table, at in zip(BOARD, indices, strict=True)])
    assert_close(sums[needed], expected[needed])

"""Sweeps for the tests that need a process of their own: `python -m tests.runner.worker ...`."""

import json
import os
import sys

import jax

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, sarsa_lambda


def sweep(kind, **options):
    if kind == "linear":
        learner, env, weights = sarsa_lambda, "MountainCar-v0", lambda state: state.params
        config = sarsa_lambda.Config(
            fa.Linear(fa.features.TileCoding((-1.2, -0.07), (0.5, 0.07))),
            step_size=0.03,
            epsilon=0.05,
        )
    else:
        learner, env, weights = dqn, "CartPole-v1", lambda state: state.params["head"]["kernel"]
        config = dqn.Config(
            fa.Neural(fa.networks.MLP((16,))),
            replay_capacity=64,
            learning_starts=0,
            train_period=1,
            target_period=7,
        )
    return fa.sweep(learner, config, env, measure={"w": weights}, progress=False, **options)


if __name__ == "__main__":
    job = json.loads(sys.argv[1])
    if cluster := job.pop("cluster", None):
        address = f"127.0.0.1:{cluster['port']}"
        jax.distributed.initialize(
            address,
            2,
            cluster["id"],
            cluster_detection_method="deactivate",
            coordinator_bind_address=address,
        )
    if os.environ.get("LOOP") == "accelerator":
        from tests.support import force_accelerator_loop

        force_accelerator_loop(setattr)
    if job.pop("small_chunks", False):
        from jaxrl_fa.runner.execution import wave

        wave._CHUNK_SECONDS = 0
        job["callback"] = lambda _: print("chunk", flush=True)
    copy = job.pop("copy", None)
    for kind in job.pop("kinds"):
        results = sweep(kind, **job | {"out": f"{job['out']}/{kind}"})
        if copy:
            results.to_netcdf(f"{copy}-{kind}.nc", engine="h5netcdf")

"""The entry point. Commands import what they need, so that `--help` is quick."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import platformdirs
import tyro

from jaxrl_fa._config import checks
from jaxrl_fa.cli.saved import Saved


def train() -> None:
    """Run a learner over seeds and settings; see `jaxrl-fa train LEARNER --help`."""


def run(
    file: tyro.conf.Positional[Path],
    out: Path | None = None,
    device: str | None = None,
    distributed: bool = False,
) -> None:
    """Run a study file, and write its figure, table and report. The same command resumes.

    Args:
        file: The study, in TOML.
        out: The folder, in place of the file's `out`.
        device: cpu, gpu or tpu. By default, whichever should be faster.
        distributed: Share the runs among all processes of a Slurm or MPI job.
    """
    from jaxrl_fa.cli import run

    _keep_compiled_code()
    run.run(file, {"out": out, "device": device})


def evaluate(
    saved: tyro.conf.OmitArgPrefixes[Saved],
    seed: int | None = None,
    episodes: int = 100,
    epsilon: float = 0.0,
) -> None:
    """Score the agents of a saved sweep, without their exploration.

    Args:
        seed: Whose agent; by default, every seed's.
        episodes: How many each agent plays.
        epsilon: The chance of a random action.
    """
    from jaxrl_fa.cli import playing

    _keep_compiled_code()
    playing.evaluate(saved, seed, episodes, epsilon)


def watch(
    saved: tyro.conf.OmitArgPrefixes[Saved],
    seed: int | None = None,
    out: Path | None = None,
    epsilon: float = 0.0,
) -> None:
    """Record one episode of a saved agent as a GIF.

    Args:
        seed: Whose agent; by default, the first.
        out: The file to write; by default, seed-N.gif in the folder.
        epsilon: The chance of a random action.
    """
    from jaxrl_fa.cli import playing

    _keep_compiled_code()
    playing.watch(saved, seed, out, epsilon)


def demo(out: Path = Path("runs/demo.png")) -> None:
    """Sweep SARSA(λ) on mountain car and DQN on CartPole, and plot both.

    Args:
        out: Where to save the plot.
    """
    from jaxrl_fa.cli import demo

    _keep_compiled_code()
    demo.run(out)


def list_() -> None:
    """List the learners and the environments."""
    from jaxrl_fa import _catalogue as catalogue
    from jaxrl_fa import envs, protocols
    from jaxrl_fa.envs import registry

    print("Learners:")
    for name in catalogue.modules():
        learner = catalogue.learner(name)
        title = (learner.__doc__ or "").split(" (")[0].splitlines()[0].rstrip(".")
        task = "control" if protocols.is_controller(learner) else "prediction"
        print(f"  {name:22} {task:11} {title}")
    print(
        "Environments:",
        *envs.names(),
        "ALE/Pong-v5 and the other Atari games (with the extra `atari`)",
        "gymnasium/Taxi-v4 and any other that Gymnasium has registered",
        *(f"{name}/... (with the extra `{name}`)" for name in registry.PACKAGES),
        sep="\n  ",
    )


def report(folders: tyro.conf.Positional[list[Path]], out: Path = Path("report.html")) -> None:
    """Write one HTML page that compares saved sweeps.

    Args:
        folders: Folders that `train --out` or `fa.sweep(out=...)` filled, or that of one study.
        out: The page to write.
    """
    import jaxrl_fa as fa
    from jaxrl_fa.runner.storage.folder import STUDY

    if not folders:
        raise checks.InputError("give at least one folder to report on")
    if len(folders) == 1 and (folders[0].expanduser() / STUDY).exists():
        fa.analysis.write_report(fa.load_study(folders[0]), out)
    else:
        fa.analysis.write_report({str(folder): fa.load(folder) for folder in folders}, out)
    print(f"Wrote {out}")


def export(folder: tyro.conf.Positional[Path], csv: tyro.conf.Positional[Path]) -> None:
    """Write a saved sweep as CSV, with a row for each run and point.

    Args:
        folder: A folder that `train --out` or `fa.sweep(out=...)` filled.
        csv: The file to write, which must not exist yet.
    """
    import jaxrl_fa as fa

    fa.analysis.to_csv(fa.load(folder), csv)
    print(f"Wrote {csv}")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status."""
    argv = list(sys.argv[1:] if argv is None else argv)
    commands: dict[str, Any] = {
        "train": train,
        "run": run,
        "evaluate": evaluate,
        "watch": watch,
        "demo": demo,
        "list": list_,
        "report": report,
        "export": export,
    }
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(
                f"warning: {message}", file=sys.stderr
            )
            if "--distributed" in argv:
                _join_cluster()
            if argv[:1] == ["train"]:  # its flags depend on the learner, so it parses them itself
                from jaxrl_fa.cli import train as command

                _keep_compiled_code()
                command.run(argv[1:])
            else:
                description = "Reinforcement learning with value-function approximation, in JAX."
                tyro.extras.subcommand_cli_from_dict(
                    commands, prog="jaxrl-fa", description=description, args=argv
                )
    except (checks.InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("stopped; with --out, the same command carries on from here", file=sys.stderr)
        return 130
    return 0


def _join_cluster() -> None:
    """This must come before a command's imports, since gymnax starts JAX's backend."""
    import jax

    try:
        jax.distributed.initialize()
    except ValueError as error:
        raise checks.InputError(f"--distributed found no cluster to join: {error}") from None


def _keep_compiled_code() -> None:
    """Turn on JAX's persistent cache, which a library must not do to its user's process."""
    import jax

    cache = os.environ.get("JAX_COMPILATION_CACHE_DIR", platformdirs.user_cache_dir("jaxrl_fa"))
    jax.config.update("jax_compilation_cache_dir", cache)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def program() -> None:
    """`main`, as a process of its own."""
    # Searching the libraries' objects for garbage, as they load and at exit, takes about a second.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    # Redirected output on Windows has no Greek letters.
    cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    sys.path.append(os.getcwd())  # for a user's own learner or environment
    sys.exit(main())


if __name__ == "__main__":
    program()

"""`--distributed`."""

import jax

from jaxrl_fa._config import checks


def join(is_asked_for: bool) -> None:
    """Join the job's other processes. This must come before gymnax starts the backend."""
    if is_asked_for:
        try:
            jax.distributed.initialize()
        except ValueError as error:
            raise checks.InputError(f"--distributed found no cluster to join: {error}") from None

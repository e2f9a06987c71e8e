"""The worker processes, one for each core at most, which all hosted environments share."""

import atexit
import contextlib
import dataclasses
import itertools
import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, cast

from jaxrl_fa._config import checks, cores
from jaxrl_fa.envs.hosted import messages
from jaxrl_fa.envs.hosted.messages import Kind

_SECONDS_TO_CLOSE = 2
_PIPE_BYTES = 2**19  # for all workers, so that a few can each send many screens and rest
_USUAL_PIPE_BYTES = 2**16
_ONE_CORE_EACH = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu"}


@dataclasses.dataclass(frozen=True)
class Subject:
    """An environment's name, for messages, and its pickled `Blueprint`."""

    name: str
    blueprint: bytes


class _Worker:
    def __init__(self) -> None:
        self.lock, self._subjects = threading.Lock(), dict[Subject, int]()
        pipe_bytes = _PIPE_BYTES // cores.count()
        # multiprocessing would run the user's script again in each worker, or fork JAX's threads.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "jaxrl_fa.envs.hosted.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ONE_CORE_EACH | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            pipesize=pipe_bytes if pipe_bytes > _USUAL_PIPE_BYTES else -1,
            start_new_session=True,  # Ctrl-C is for the sweep to answer
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)

    def define(self, subject: Subject) -> None:
        if subject not in self._subjects:
            self._subjects[subject] = len(self._subjects)
            self.ask(subject, Kind.DEFINE, subject.blueprint)

    def ask(self, subject: Subject, kind: Kind, body: bytes) -> None:
        self.define(subject)
        with contextlib.suppress(BrokenPipeError):  # `answer` says what happened
            messages.send(self._requests, kind, self._subjects[subject], body)

    def answer(self, subject: Subject) -> bytes:
        try:
            kind, _, body = messages.receive(self._replies)
        except EOFError:
            status = self._process.wait()
            how = (
                f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            )
            raise checks.InputError(f"the process that ran {subject.name} {how}") from None
        if kind == Kind.FAILED:
            raise checks.InputError(f"{subject.name} {body.decode()}")
        return body

    def dismiss(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._requests.close()

    def stop(self) -> None:
        """Once dismissed, it closes its simulators and exits, unless it is stuck."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_CLOSE)
        self._process.kill()
        self._process.wait()
        self._replies.close()


class Pool:
    """Workers start when they are needed. No two ever have one number, so an old handle finds none."""

    def __init__(self) -> None:
        self._workers: dict[int, _Worker] = {}
        self._at_place: dict[int, int] = {}
        self._numbers, self._lock = itertools.count(), threading.RLock()
        self._places: Sequence[int] | None = None
        self._users, self._has_outside_users = 0, False
        self._failure: BaseException | None = None

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Stop the workers after the outermost such block. If one fails, raise that and not XLA's error."""
        with self._lock:
            self._failure = self._failure if self._users else None
            self._users += 1
        try:
            yield
        except Exception:
            if self._failure is None:
                raise
            raise self._failure from None
        finally:
            with self._lock:
                self._users -= 1
                if not (self._users or self._has_outside_users):
                    self.stop()

    @contextlib.contextmanager
    def sharing_among(self, places: Sequence[int]) -> Iterator[None]:
        """Put the simulators that are built in this block on only some of the cores' workers."""
        self._places = places
        try:
            yield
        finally:
            self._places = None

    def homes(self, count: int) -> list[int]:
        """The number of a worker for each of some new simulators."""
        with self._lock:
            # Under a user's `jit`, or by hand, nothing says when the last step has been taken.
            self._has_outside_users |= not self._users
            places = (self._places or range(cores.count()))[:count]
            for place in places:
                if self._at_place.get(place) not in self._workers:
                    self._at_place[place] = next(self._numbers)
                    self._workers[self._at_place[place]] = _Worker()
            return [self._at_place[places[i % len(places)]] for i in range(count)]

    def prepare(self, subject: Subject, count: int) -> None:
        """Start the workers for so many simulators, so that they import what they need together."""
        for number in set(self.homes(count)):
            with self._workers[number].lock:
                self._workers[number].define(subject)

    def exchange(self, subject: Subject, kind: Kind, bodies: Mapping[int, bytes]) -> list[bytes]:
        """The answers of some workers, which work side by side. Give their numbers in order."""
        held = []
        try:
            for number, body in bodies.items():
                if (worker := self._workers.get(number)) is None:
                    raise checks.InputError(f"the simulator behind this {subject.name} has stopped")
                worker.lock.acquire()
                held.append(worker)
                worker.ask(subject, kind, body)
            return [worker.answer(subject) for worker in held]
        except BaseException as error:
            self._failure = self._failure or error
            self._stop(list(bodies))  # an answer may be left unread
            raise
        finally:
            for worker in held:
                worker.lock.release()

    def stop(self) -> None:
        """End every worker."""
        self._stop(list(self._workers))
        self._has_outside_users = False

    def _stop(self, numbers: list[int]) -> None:
        workers = [worker for number in numbers if (worker := self._workers.pop(number, None))]
        for worker in workers:
            worker.dismiss()
        for worker in workers:
            worker.stop()


POOL = Pool()
atexit.register(POOL.stop)

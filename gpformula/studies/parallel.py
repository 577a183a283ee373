"""The one parallel map, on joblib and therefore on any of its back ends, Dask included."""

import math
import pickle
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import Any, TypeVar

import cloudpickle
import joblib
import numpy as np

from gpformula.errors import GpError
from gpformula.linalg.threads import one_blas_thread
from gpformula.options import check_count
from gpformula.progress import progress_bar

MAX_REPS = 10_000_000
CHUNKS_PER_WORKER = 25

Result = TypeVar("Result")
Task = Callable[[np.random.Generator], Result]


def choose_seed(seed: int | None) -> int:
    """The user's seed, or a fresh one that the result can report."""
    if seed is None:
        return int(np.random.default_rng().integers(2**32))
    check_count("seed", seed, 0, ", or None")
    return int(seed)


def _run(task: Task[Result], seed: int, replicates: range) -> list[Result]:
    # BLAS may round differently on two threads, and workers get different numbers of them.
    with one_blas_thread():
        return [task(np.random.default_rng([replicate, seed])) for replicate in replicates]


def _run_pickled(task: bytes, seed: int, replicates: range) -> list[Any]:
    return _run(pickle.loads(task), seed, replicates)


def _pickled(task: Task[Result]) -> bytes:
    try:
        return cloudpickle.dumps(task)
    except Exception as error:
        raise pickle.PicklingError from error


def _parts(tasks: Sequence[Task[Result]], chunks: list[tuple[int, range]], seed: int, n_jobs: Any) -> Iterator[Any]:
    """Each chunk's results, in order."""
    try:
        if getattr(joblib.parallel.get_active_backend()[0], "supports_return_generator", False):
            calls = (joblib.delayed(_run)(tasks[at], seed, replicates) for at, replicates in chunks)
            yield from joblib.Parallel(n_jobs, return_as="generator")(calls)
        else:  # The multiprocessing back end gives all its results at once, and cannot pickle a lambda itself.
            sent = list(map(_pickled, tasks))
            calls = (joblib.delayed(_run_pickled)(sent[at], seed, replicates) for at, replicates in chunks)
            yield from joblib.Parallel(n_jobs)(calls)
    except pickle.PicklingError as error:
        raise GpError(
            "A function that you gave cannot be sent to another process, as one from R cannot. Use n_jobs=1."
        ) from error


def replicate(
    tasks: Sequence[Task[Result]], n_reps: int, seed: int, n_jobs: Any, label: str, progress: bool | None
) -> list[list[Result]]:
    """Run each task `n_reps` times. A replicate's random numbers depend on its number and `seed` alone."""
    check_count("n_reps", n_reps, 1)
    if n_reps * len(tasks) > MAX_REPS:
        raise GpError(f"That is {n_reps * len(tasks):,} replicates; the limit is {MAX_REPS:,}. Lower n_reps.")
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise GpError(f"n_jobs={n_jobs!r} is not allowed. Use a number of workers, -1 for all cores, or None.")
    if not (progress is None or isinstance(progress, (bool, np.bool_))):
        raise GpError(f"progress={progress!r} is not allowed. Use True, False or None.")
    n_chunks = CHUNKS_PER_WORKER * joblib.effective_n_jobs(n_jobs)
    step = math.ceil(n_reps * len(tasks) / n_chunks)
    chunks = [(at, range(n_reps)[first : first + step]) for at in range(len(tasks)) for first in range(0, n_reps, step)]
    results: list[list[Result]] = [[] for _ in tasks]
    with progress_bar(label, progress) as report:
        for done, part in enumerate(_parts(tasks, chunks, seed, n_jobs)):
            results[chunks[done][0]] += part
            report((done + 1) / len(chunks), "")
    return results

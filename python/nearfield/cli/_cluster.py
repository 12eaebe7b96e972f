"""Starts or joins a Dask cluster."""

import logging
import signal
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from typing import Any

from nearfield.io import _laz_threads


@contextmanager
def dask_client(workers: int | None, scheduler: str | None, threads: int | None) -> Iterator[Any]:
    """None if neither local workers nor a scheduler is asked for."""
    if not workers and scheduler is None:
        yield None
        return
    try:
        import distributed
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"--workers and --scheduler need {error.name}: pip install 'nearfield[cli]'",
            name=error.name,
        ) from error

    with ExitStack() as stack:
        # Dask would log the traceback of every error that we then report in one line.
        logging.disable(logging.CRITICAL)
        stack.callback(logging.disable, logging.NOTSET)
        address: Any = scheduler
        if workers:
            with _deaf_children():
                address = stack.enter_context(_local_cluster(distributed, workers))
        client = stack.enter_context(_connect(distributed, address))
        if workers:
            client.run(_laz_threads.allow, threads)
        try:
            yield client
        except distributed.KilledWorker as error:
            raise RuntimeError(
                "a tile ended every worker that tried it, perhaps for lack of memory; "
                "use fewer workers, and --skip-existing to resume"
            ) from error
        except CancelledError as error:
            raise RuntimeError("the cluster dropped the job; --skip-existing resumes it") from error


def _local_cluster(distributed: Any, workers: int) -> Any:
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,  # A task has nearfield's threads.
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        memory_limit=0,  # Dask would end a worker whose tile needs more than its share.
        silence_logs=logging.CRITICAL,
    )


def _connect(distributed: Any, address: Any) -> Any:
    try:
        return distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"no Dask scheduler answers at {address}: {error}") from error


@contextmanager
def _deaf_children() -> Iterator[None]:
    """Processes started in this block never hear Ctrl-C, and so leave it to this one."""
    resource_tracker.ensure_running()  # Starting it would unblock the signal.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)

"""A pool of processes that never outlives the command."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager


@contextmanager
def workers(count: int) -> Iterator[ProcessPoolExecutor]:
    """After Ctrl-C it cleans up, and then passes the signal on."""
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _follow_parent)
    others = set(multiprocessing.active_children())
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        try:
            yield pool
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()
            raise
        finally:
            pool.shutdown(cancel_futures=True)
            signal.signal(signal.SIGINT, handler)
    except KeyboardInterrupt:
        signal.raise_signal(signal.SIGINT)
        raise


def _follow_parent() -> None:
    """A parent that is killed outright cleans nothing up."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    assert parent

    def exit_with_it() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=exit_with_it, daemon=True).start()

"""Running work on fixed-size chunks of rows, so that results do not depend on `n_jobs`."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

_CHUNK_VALUES = 800_000
_MOST_ROWS = 4096


def chunk_rows(n_channels: int) -> int:
    """Return how many rows to handle at once: enough to hide Python, few enough for the cache."""
    return max(1, min(_CHUNK_VALUES // n_channels, _MOST_ROWS))


@cache
def _usable_cores() -> int:
    # joblib also knows about affinity masks and container quotas, but is slow to import.
    from joblib import cpu_count

    return int(cpu_count())


def count_workers(n_jobs: int | None) -> int:
    """Return the number of threads for `n_jobs`: None and -1 are all cores, -2 all but one."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    return max(1, _usable_cores() + 1 + (n_jobs or -1))


def for_each_chunk(
    work: Callable[[slice], None], n_rows: int, chunk: int, n_jobs: int | None
) -> None:
    """Call `work` on consecutive slices of the rows. Threads end with the call, so fork is safe."""
    if n_rows <= chunk:
        work(slice(0, n_rows))
        return
    waiting = deque(slice(start, min(start + chunk, n_rows)) for start in range(0, n_rows, chunk))

    def drain() -> None:
        try:
            while True:
                try:
                    rows = waiting.popleft()
                except IndexError:
                    return
                work(rows)
        finally:
            waiting.clear()  # After an error or Ctrl-C, the other threads stop too.

    n_helpers = min(count_workers(n_jobs), len(waiting)) - 1
    with ThreadPoolExecutor(max(n_helpers, 1)) as pool:
        helpers = [pool.submit(drain) for _ in range(n_helpers)]
        drain()
        for helper in helpers:
            helper.result()

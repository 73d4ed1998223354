"""Runs a long call so that it shows its progress and can be interrupted.

The call goes to another thread, because Python handles Ctrl-C only between its own instructions.
That also leaves the caller's current GPU as it was.
"""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from sapwood._explainer.task import Result

# Takes the number of rows done, and returns whether to go on.
Report = Callable[[int], bool]

_QUIET_SECONDS = 1.0
_POLL_SECONDS = 0.1


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _open_bar(rows: int, done: int) -> Any:
    from tqdm.auto import tqdm

    return tqdm(desc="Explaining", total=rows, initial=done, unit=" rows", unit_scale=True)


def run(work: Callable[[Report], Result], rows: int = 0) -> Result:
    done, wanted, bar = 0, True, None

    def report(count: int) -> bool:
        nonlocal done
        done = count
        return wanted

    start = time.monotonic()
    with ThreadPoolExecutor(1, "sapwood") as pool:
        try:
            future = pool.submit(work, report)
            while wait([future], _POLL_SECONDS).not_done:
                if bar is not None:
                    bar.update(done - bar.n)
                elif rows and time.monotonic() - start >= _QUIET_SECONDS and _is_watched():
                    bar = _open_bar(rows, done)
            result = future.result()
            if bar is not None:
                bar.update(rows - bar.n)
            return result
        finally:
            wanted = False
            if bar is not None:
                bar.close()

"""What the benchmarks share: timing, profiling, memory and their tables of results.

Each takes an optional pattern, and runs the cases whose names match it.
"""

import contextlib
import os
import re
import statistics
import sys
import threading
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import forkserver, get_context
from typing import Any, TypeVar
from unittest import mock

import sapwood  # noqa: F401

import cupy

T = TypeVar("T")

os.environ["SAPWOOD_FALLBACK"] = "error"
warnings.filterwarnings("ignore", "(?s).*mismatched devices")


def wanted(name: str) -> bool:
    return re.search(sys.argv[1] if len(sys.argv) > 1 else "", name) is not None


def setting(**values: object) -> contextlib.AbstractContextManager[Any]:
    return mock.patch.dict(os.environ, {name: str(value) for name, value in values.items()})


def stock() -> contextlib.AbstractContextManager[Any]:
    """Inside this every call goes to XGBoost's own code."""
    return setting(SAPWOOD_BACKEND="off")


def processes() -> Any:
    """New processes, which have this one's libraries loaded but have not touched the GPU."""
    context = get_context("forkserver")
    context.set_forkserver_preload(["sapwood", "cupy", "pandas", "xgboost"])
    with setting(SAPWOOD_BACKEND="auto"):
        forkserver.ensure_running()
    return context


def with_environment(values: dict[str, str], job: Callable[..., T], *arguments: Any) -> T:
    with setting(**values):
        return job(*arguments)


def apart(job: Callable[..., T], *arguments: Any) -> T:
    """Run in a new process."""
    with ProcessPoolExecutor(1, processes()) as pool:
        return pool.submit(with_environment, dict(os.environ), job, *arguments).result()


def timed(
    job: Callable[..., T], fresh: Callable[[], Any] | None = None, runs: int = 5
) -> tuple[float, T]:
    """The median of the runs that start within half a second. `fresh` makes each one's argument."""
    times: list[float] = []
    while len(times) < runs and sum(times) < 0.5:
        arguments = [fresh()] if fresh else []
        cupy.cuda.runtime.deviceSynchronize()
        start = time.perf_counter()
        result = job(*arguments)
        cupy.cuda.runtime.deviceSynchronize()
        times.append(time.perf_counter() - start)
        del arguments  # So that nothing comes between making the next one and using it.
    return statistics.median(times), result


def kernel_seconds(job: Callable[[], object]) -> dict[str, float]:
    """Device time by kernel, from PyTorch's profiler, which sees every library's launches."""
    from torch import profiler

    with profiler.profile(activities=[profiler.ProfilerActivity.CUDA]) as profile:
        job()
        cupy.cuda.runtime.deviceSynchronize()
    seconds: dict[str, float] = defaultdict(float)
    for event in profile.key_averages():
        ours = re.search(r"Run<sapwood::(?:\w+::|\(anonymous namespace\)::)*(\w+)", event.key)
        seconds[ours[1] if ours else "other"] += event.device_time_total / 1e6
    return seconds


def bytes_per_second() -> float:
    """Of device memory, from a copy."""
    source = cupy.zeros(2**28, "float32")
    target = source.copy()
    return float(2 * source.nbytes / timed(lambda: cupy.copyto(target, source))[0])


def lanes_per_second(per_clock: int) -> float:
    """Of an instruction that each processor issues for `per_clock` lanes a clock."""
    device = cupy.cuda.Device().attributes
    return float(per_clock * device["MultiProcessorCount"] * device["ClockRate"] * 1e3)


def device_bytes() -> int:
    """In use on the card, less CuPy's arrays."""
    import pynvml

    pynvml.nvmlInit()
    card = pynvml.nvmlDeviceGetHandleByIndex(0)
    used = pynvml.nvmlDeviceGetMemoryInfo(card, pynvml.nvmlMemory_v2).used
    return int(used - cupy.get_default_memory_pool().total_bytes())


@contextlib.contextmanager
def peak_memory() -> Iterator[list[int]]:
    """Yields a list that ends up with the most that `device_bytes` was."""
    peak, done = [device_bytes()], threading.Event()

    def watch() -> None:
        while not done.wait(0.01):
            peak[0] = max(peak[0], device_bytes())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()


def heading(*columns: str) -> None:
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def times(slow: float, fast: float) -> str:
    return f"{slow / fast:,.1f}x"

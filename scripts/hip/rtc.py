"""Compiles every kernel against ROCm's device headers: ``rtc.py LIBHIPRTC TARGET``."""

import ctypes
import os
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path

# hipRTC's headers have stand-ins for these, which are renamed to make way for the real ones.
STAND_INS = ("std", "int64_t", "uint64_t")


def system_folders() -> list[str]:
    command = [os.environ.get("CXX", "c++"), "-xc++", "-fsyntax-only", "-v", os.devnull]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return re.findall(r"^ (/\S+)$", listing, re.MULTILINE)


def kernels_in(source: Path, library: str, options: list[str]) -> int:
    """How many were compiled. Prints the compiler's log if that failed."""
    rtc, program, size = ctypes.CDLL(library), ctypes.c_void_p(), ctypes.c_size_t()
    lines = [*(f"#undef {name}" for name in STAND_INS), f'#include "{source.resolve()}"']
    text = "\n".join(lines).encode()
    rtc.hiprtcCreateProgram(ctypes.byref(program), text, b"kernels.hip", 0, None, None)
    words = (ctypes.c_char_p * len(options))(*map(str.encode, options))
    failed = rtc.hiprtcCompileProgram(program, len(options), words)
    part = "ProgramLog" if failed else "Code"
    rtc[f"hiprtcGet{part}Size"](program, ctypes.byref(size))
    result = ctypes.create_string_buffer(size.value + 1)
    rtc[f"hiprtcGet{part}"](program, result)
    if failed:
        print(result.value.decode(), file=sys.stderr)
        return 0
    return len(set(re.findall(rb"_ZN7sapwood\w+\.kd", result.raw)))


def main(library: str, target: str) -> int:
    options = [f"--offload-arch={target}", "-std=c++17", "-O1", "-DSAPWOOD_BACKEND_HIP"]
    options += [f"-I{Path(folder).resolve()}" for folder in ("scripts/hip/rtc", "include", "src")]
    options += [f"-D{name}=hiprtc_{name}" for name in STAND_INS]
    options += [f"-idirafter{folder}" for folder in system_folders()]
    sources = sorted(set(Path("src").rglob("*.cu")) - {Path("src/runtime/vendor.cu")})
    with ProcessPoolExecutor() as pool:
        counts = list(pool.map(kernels_in, sources, repeat(library), repeat(options)))
    print(f"{sum(counts)} kernels, from {sum(map(bool, counts))} of {len(counts)} sources.")
    return 0 if counts and all(counts) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

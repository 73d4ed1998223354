"""Runs clang-tidy once on each source that a build compiles: ``tidy.py BUILD [PATTERN]``.

Kernels are read as the emulator's C++. What only nvcc compiles is read as CUDA host code.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_SHARED_OPTIONS = ("-I", "-D", "-std=", "-isystem", "-fopenmp")


def options_of(command: str) -> list[str]:
    """Those that decide what the source means. The rest may be unknown to Clang."""
    compiler, *words = shlex.split(re.sub(r"-isystem[ =]", "-isystem", command))
    options = [word for word in words if word.startswith(_SHARED_OPTIONS)]
    # Clang's wheel has no omp.h.
    own_headers = subprocess.check_output(["c++", "-print-file-name=include"], text=True).strip()
    options += ["-idirafter", own_headers, "-D__malloc__(...)=__malloc__"]
    if Path(compiler).name == "nvcc":
        toolkit = Path(compiler).resolve().parents[1]
        options += ["-xcuda", "--cuda-host-only", "-nocudalib", f"--cuda-path={toolkit}"]
        options += ["-Wno-unknown-cuda-version"]
        options += [f"-isystem{folder}" for folder in toolkit.glob("targets/*/include/cccl")]
    return options


def sources_of(build: Path) -> dict[str, list[str]]:
    entries = json.loads((build / "compile_commands.json").read_text())
    commands = {entry["file"]: entry["command"] for entry in reversed(entries)}
    return {
        file: options_of(command)
        for file, command in commands.items()
        if f"{file}.cc" not in commands
    }


def is_clean(file: str, options: list[str]) -> bool:
    command = ["clang-tidy", "--quiet", "--config-file=.clang-tidy", file, "--", *options]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main(build: str, pattern: str = "") -> int:
    sources = sources_of(Path(build))
    # The build has no rule for the programs that the tests compile themselves.
    sources |= {str(path): ["-Iinclude", *_host_headers(sources)] for path in _c_programs()}
    sources = {file: options for file, options in sources.items() if re.search(pattern, file)}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        clean = list(pool.map(is_clean, sources, sources.values()))
    print(f"{sum(clean)} of {len(clean)} sources are clean.")
    return 0 if clean and all(clean) else 1


def _c_programs() -> list[Path]:
    return sorted(Path("tests/c").glob("*.c"))


def _host_headers(sources: dict[str, list[str]]) -> list[str]:
    options = next(
        options for file, options in sources.items() if file.endswith("/threads_test.cc")
    )
    return [option for option in options if option.startswith("-isystem")]


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

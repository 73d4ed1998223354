"""The command line: ``python -m sapwood info`` and ``python -m sapwood run``."""

import argparse
import runpy
import sys
from pathlib import Path

import sapwood
from sapwood import _loader


def _info() -> int:
    print(f"sapwood {sapwood.__version__}")
    print(_loader.describe(), end="")
    return 0 if _loader.is_attached() else 1


def _run(script: str, arguments: list[str]) -> int:
    if not Path(script).exists():
        print(f"sapwood: cannot open `{script}`: no such file", file=sys.stderr)
        return 2
    sys.argv = [script, *arguments]
    if Path(script).is_file() and not sys.flags.safe_path:
        sys.path[0] = str(Path(script).resolve().parent)
    runpy.run_path(script, run_name="__main__")
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m sapwood", description=sapwood.__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="show the host library, backends and devices")
    run = commands.add_parser("run", help="run an unchanged script with the plugin loaded")
    run.add_argument("script")
    run.add_argument("arguments", nargs=argparse.REMAINDER)
    # Whatever follows the script is the script's, even `--` or `--help`.
    args = parser.parse_args(sys.argv[1:3])
    return _info() if args.command == "info" else _run(args.script, sys.argv[3:])


if __name__ == "__main__":
    sys.exit(main())

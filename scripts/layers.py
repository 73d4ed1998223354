"""Checks what the product's folders include: no cycle, and XGBoost's headers in plugin/ alone."""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

_ROOTS = ("include", "src", "plugin")
_INCLUDE = re.compile(r'^\s*#\s*include\s*(["<])([^">]+)', re.MULTILINE)


def _folder_of(path: Path) -> str:
    """Subfolders belong to their parent: src/runtime/emulator is part of src/runtime."""
    return "/".join(path.parent.parts[:2])


def problems(top: Path) -> Iterator[str]:
    uses: dict[str, set[str]] = defaultdict(set)
    sources = [path for root in _ROOTS for path in sorted((top / root).rglob("*.[ch]*"))]
    for source in (path.relative_to(top) for path in sources):
        text, folder = (top / source).read_text(), _folder_of(source)
        for bracket, name in _INCLUDE.findall(text):
            places = [source.parent, Path("include"), Path("src"), Path()]
            own = next((place / name for place in places if (top / place / name).is_file()), None)
            if own is not None:
                uses[folder] |= {_folder_of(own)} - {folder}
                foreign = own.parts[0] == "plugin"
            else:
                foreign = bracket == '"' or name.startswith(("xgboost/", "dmlc/"))
            if foreign and source.parts[0] != "plugin":
                yield f"{source} includes {name}, which only plugin/ may."
        if "SAPWOOD_EXPOSE" in text and folder != "plugin/internals":
            yield f"{source} reaches a private member, which only plugin/internals may."
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        yield f"These folders include each other: {' <- '.join(error.args[1])}."


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(sys.argv[1] if sys.argv[1:] else "."))) or 0)

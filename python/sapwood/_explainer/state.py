"""All that an explainer is made of, and the form in which it is pickled.

That form is a dict of builtins and arrays, with a version. Users keep pickles, so a change to it,
or to the fields of `Forest`, `Tree` or `Rows`, needs the next version and an upgrade from this one.
"""

import threading
from typing import Any

from sapwood._explainer import version1
from sapwood._explainer.dispatch import Dispatcher
from sapwood._explainer.rows import Rows
from sapwood._explainer.scales import Scale
from sapwood._models.forest import Forest, Tree

from scipy import sparse

KEY = "sapwood.state"  # Among an explainer's attributes. It cannot be the name of a user's own.
_VERSION = 2
_restoring = threading.Lock()


class State:
    def __init__(
        self, forest: Forest, scale: Scale, names: list[Any] | None, background: Rows | None
    ) -> None:
        self.forest, self.scale, self.names, self.background = forest, scale, names, background
        self.largest_margin = forest.largest_margin()
        self.dispatcher = Dispatcher(forest, background, scale)

    def __reduce__(self) -> tuple[Any, ...]:
        """It packs itself, so that a subclass's own `__getstate__` need not call for that."""
        forest = vars(self.forest) | {"trees": list(map(tuple, self.forest.trees))}
        rows = self.background and vars(self.background)
        if rows and rows["layout"] == "sparse":
            matrix = rows["values"]
            rows = rows | {"values": (matrix.data, matrix.indices, matrix.indptr)}
        parts = {"forest": forest, "scale": int(self.scale), "background": rows}
        return dict, ({"version": _VERSION, "names": self.names} | parts,)


def _from_pickled(saved: dict[str, Any]) -> State:
    if saved["version"] > _VERSION:
        raise ValueError(
            "This explainer was pickled by a later Sapwood: its state has version"
            f" {saved['version']}, and this one reads up to {_VERSION}. Upgrade Sapwood."
        )
    forest = Forest(**saved["forest"] | {"trees": list(map(Tree._make, saved["forest"]["trees"]))})
    rows = saved["background"]
    if rows and rows["layout"] == "sparse":
        matrix = sparse.csr_matrix(rows["values"], shape=(rows["count"], forest.features))
        rows = rows | {"values": matrix}
    return State(forest, Scale(saved["scale"]), saved["names"], rows and Rows(**rows))


def restore(attributes: dict[str, Any]) -> None:
    """Make a `State` of the pickled one among an explainer's attributes, if there is one."""
    if isinstance(attributes.get(KEY), State):
        return
    with _restoring:
        saved = attributes.get(KEY) or version1.upgrade(attributes)
        if isinstance(saved, dict):
            attributes[KEY] = _from_pickled(saved)

"""A model of trees, in terms that belong to no library."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# `TreeNode` in include/sapwood/model.h.
NODE = np.dtype(
    [
        ("left", "i4"),
        ("right", "i4"),
        ("feature", "u4"),
        ("value", "f4"),
        ("cover", "f4"),
        ("offset", "u4"),
        ("category_words", "u4"),
        ("categorical", "?"),
        ("default_left", "?"),
    ],
    align=True,
)


class Tree(NamedTuple):
    nodes: NDArray[Any]  # Of `NODE`.
    sets: NDArray[np.uint32]  # The categories that go right, as bits.
    leaf_vectors: NDArray[np.float32]  # Empty if each leaf is a number.
    output: int
    weight: float

    def largest_leaf(self) -> float:
        vectors = self.leaf_vectors
        leaves = vectors if len(vectors) else self.nodes["value"][self.nodes["left"] < 0]
        return abs(self.weight * float(np.abs(leaves).max(initial=0)))


@dataclass(frozen=True)
class Forest:
    """A copy of the trees that a model predicts with. Its fields hold only builtins and arrays."""

    library: str
    original: dict[str, Any]  # What the importer needs to give the model back to its library.
    trees: list[Tree]
    intercepts: NDArray[np.float32]  # The margins before any tree.
    objective: str  # In the library's words.
    features: int
    # Each of these three has an entry for each feature, or is empty if the model does not say.
    feature_names: list[str]
    numeric: list[bool]
    categories: list[list[Any]]  # Names, in the order of their codes.
    missing: float
    ordinal: int  # Of the GPU that the model asks for.

    @property
    def outputs(self) -> int:
        return len(self.intercepts)

    def largest_margin(self) -> float:
        """No margin is larger, so this is the scale of their rounding errors."""
        return sum(map(Tree.largest_leaf, self.trees), float(np.abs(self.intercepts).max()))

    def has_covers(self) -> bool:
        roots = [tree.nodes[0] for tree in self.trees if tree.nodes["left"][0] >= 0]
        return not roots or any(root["cover"] != 0 for root in roots)

"""What the explainer needs of a model, read from the form in which XGBoost saves it."""

import itertools
import json
import os
from typing import Any

from sapwood._explainer import ubjson

import numpy as np
import xgboost as xgb
from numpy.typing import NDArray

# `TreeNode` in include/sapwood/model.h.
_NODE = np.dtype(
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
_NODE_KEYS = {
    "left": "left_children",
    "right": "right_children",
    "feature": "split_indices",
    "value": "split_conditions",
    "cover": "sum_hessian",
    "default_left": "default_left",
}
_CATEGORY_LIMIT = 2**24
# By XGBoost's number for the type. UBJSON stores these as signed.
_UNSIGNED_MASKS: dict[int | None, int] = {12: 0xFFFF, 14: 0xFFFFFFFF}

Json = dict[str, Any]


def _booster_of(model: Any) -> xgb.Booster:
    if isinstance(model, str | os.PathLike):
        return xgb.Booster(model_file=os.fspath(model))
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    if not isinstance(booster, xgb.Booster):
        raise TypeError(
            f"`model` is a {type(model).__name__}. Pass an XGBoost Booster, one of XGBoost's"
            " scikit-learn estimators, or the path of a saved model."
        )
    return booster


def _category_sets(tree: Json, nodes: NDArray[Any]) -> NDArray[np.uint32]:
    """Pack a tree's lists of categories into bits, and point its nodes at them."""
    splits = np.asarray(tree["categories_nodes"], np.int64)
    if len(splits) == 0:
        return np.empty(0, np.uint32)
    categories = np.asarray(tree["categories"], np.int64)
    if categories.min(initial=0) < 0 or categories.max(initial=0) >= _CATEGORY_LIMIT:
        raise ValueError("The model is malformed: a split names an invalid category.")
    owners = np.repeat(np.arange(len(splits)), tree["categories_sizes"])
    words = np.zeros(len(splits), np.int64)
    np.maximum.at(words, owners, categories // 32 + 1)
    starts = np.cumsum(words) - words
    sets = np.zeros(words.sum(), np.uint32)
    bits = (0x80000000 >> categories % 32).astype(np.uint32)
    np.bitwise_or.at(sets, starts[owners] + categories // 32, bits)
    nodes["categorical"][splits] = True
    nodes["offset"][splits] = starts
    nodes["category_words"][splits] = words
    return sets


def _leaf_vectors(tree: Json, nodes: NDArray[Any]) -> NDArray[np.float32]:
    """A tree's vector leaves, if it has them, with its nodes pointed at them."""
    width = int(tree["tree_param"]["size_leaf_vector"])
    if width <= 1:
        return np.empty(0, np.float32)
    leaves = np.flatnonzero(nodes["left"] < 0)
    if "leaf_weights" in tree:
        values, places = tree["leaf_weights"], nodes["right"][leaves]
    else:  # Older versions keep a vector for every node.
        values, places = tree["base_weights"], leaves
    nodes["offset"][leaves] = np.arange(len(leaves)) * width
    return np.asarray(values, np.float32).reshape(-1, width).take(places, axis=0).ravel()


def category_key(name: Any) -> Any:
    """XGBoost does not tell text from bytes."""
    return name.decode(errors="surrogateescape") if isinstance(name, bytes) else name


def _category_names(column: Json) -> list[Any]:
    if "offsets" not in column:
        mask = _UNSIGNED_MASKS.get(column.get("type"), -1)
        return [int(value) & mask for value in column["values"]]
    text = np.asarray(column["values"], np.int8).tobytes()
    return [category_key(text[begin:end]) for begin, end in itertools.pairwise(column["offsets"])]


def _intercepts(document: Json, features: int) -> NDArray[np.float32]:
    """Ask XGBoost for the margin of a copy with no trees, so that no link function is guessed."""
    trees = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": "0"},
        "iteration_indptr": [0],
        "tree_info": [],
        "trees": [],
    }
    learner = document["learner"] | {"gradient_booster": {"name": "gbtree", "model": trees}}
    # Otherwise XGBoost would take the copy for a model that has yet to estimate its intercept.
    learner["learner_model_param"] = learner["learner_model_param"] | {"boost_from_average": "0"}
    text = json.dumps(
        document | {"learner": learner}, default=np.ndarray.tolist, ensure_ascii=False
    )
    booster = xgb.Booster({"device": "cpu", "nthread": 1}, model_file=bytearray(text, "utf-8"))
    row = xgb.DMatrix(np.zeros((1, features), np.float32), nthread=1)
    return booster.predict(row, output_margin=True, validate_features=False).ravel()


class SavedModel:
    """A model's trees up to its best iteration. Later changes to the model do not reach it."""

    def __init__(self, model: Any) -> None:
        booster = _booster_of(model)
        self.raw = bytes(booster.save_raw("ubj"))
        device = json.loads(booster.save_config())["learner"]["generic_param"].get("device", "")
        self.ordinal = int(device.partition(":")[2]) if device.startswith("cuda:") else 0
        missing = getattr(model, "missing", None)
        self.missing = float("nan" if missing is None else missing)

        document = ubjson.loads(self.raw)
        learner = document["learner"]
        outer = learner["gradient_booster"]
        if outer["name"] not in ("gbtree", "dart"):
            raise TypeError(f"The model's booster is `{outer['name']}`, which has no trees.")
        forest = outer.get("gbtree", outer)["model"]
        self.objective: str = learner["objective"]["name"]
        self.features = int(learner["learner_model_param"]["num_feature"])
        self.feature_names: list[str] = learner.get("feature_names", [])
        self.feature_types: list[str] = learner.get("feature_types", [])
        self.categories = [_category_names(c) for c in forest.get("cats", {}).get("enc", [])]
        self.intercepts = _intercepts(document, self.features)
        self.outputs = len(self.intercepts)

        self.rounds = len(forest["iteration_indptr"]) - 1
        if best := learner["attributes"].get("best_iteration"):
            self.rounds = min(self.rounds, int(best) + 1)
        count = forest["iteration_indptr"][self.rounds]
        self.tree_outputs = np.array(forest["tree_info"][:count], np.int32)
        self.weights = np.ones(count, np.float32)
        weights = outer.get("weight_drop", forest.get("weight_drop", []))[:count]
        self.weights[: len(weights)] = weights
        self._read_trees(forest["trees"][:count])

    def _read_trees(self, trees: list[Json]) -> None:
        self.nodes: list[NDArray[Any]] = []
        self.sets: list[NDArray[np.uint32]] = []
        self.leaf_vectors: list[NDArray[np.float32]] = []
        # No margin is larger, so this is the scale of their rounding errors.
        self.largest_margin = float(np.abs(self.intercepts).max())
        for tree, weight in zip(trees, self.weights, strict=True):
            nodes = np.zeros(len(tree["left_children"]), _NODE)
            for field, key in _NODE_KEYS.items():
                nodes[field] = tree.get(key, 0)
            vectors = _leaf_vectors(tree, nodes)
            leaves = vectors if len(vectors) else nodes["value"][nodes["left"] < 0]
            self.largest_margin += abs(float(weight) * float(np.abs(leaves).max(initial=0)))
            self.nodes.append(nodes)
            self.sets.append(_category_sets(tree, nodes))
            self.leaf_vectors.append(vectors)

    def has_covers(self) -> bool:
        """Older versions of XGBoost save none with vector leaves."""
        forks = [nodes for nodes in self.nodes if nodes["left"][0] >= 0]
        return not forks or any(nodes["cover"][0] != 0 for nodes in forks)

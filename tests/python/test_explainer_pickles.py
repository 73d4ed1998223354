"""A pickled sapwood.TreeExplainer opens in every later release, and gives the same answers."""

import lzma
import pickle
from pathlib import Path

import numpy as np
import pytest
from helpers import output_of, setting
from old_explainers import usage

SAVED = {
    path.name.partition(".")[0]: pickle.loads(lzma.decompress(path.read_bytes()))
    for path in sorted((Path(__file__).parent / "old_explainers").glob("*.pickle.xz"))
}
each_case = pytest.mark.parametrize(
    ("version", "name"), [(version, name) for version in SAVED for name in SAVED[version]["cases"]]
)
each_moment = pytest.mark.parametrize("moment", ["unused", "used"])


def assert_answers(explainer, version, name, expected):
    pytest.importorskip("shap")
    found = usage.answers(explainer, SAVED[version]["cases"][name]["table"], SAVED[version]["rows"])
    for call, parts in expected.items():
        assert found[call].keys() == parts.keys(), f"{call} gave {found[call]}"
        for key, value in parts.items():
            if isinstance(value, str):
                assert found[call][key] == value, call
            else:
                np.testing.assert_allclose(
                    found[call][key], value, rtol=0, atol=1e-6, err_msg=call, strict=True
                )


@each_case
@each_moment
def test_an_old_pickle_gives_its_answers(version, name, moment):
    case = SAVED[version]["cases"][name]
    assert_answers(pickle.loads(case["pickles"][moment]), version, name, case["answers"])


@each_case
@each_moment
def test_an_old_pickle_gives_its_answers_without_a_gpu(version, name, moment, fallback_allowed):
    case = SAVED[version]["cases"][name]
    # A call that was refused may come to be served.
    expected = {k: v for k, v in case["without a GPU"][moment].items() if "error" not in v}
    with setting(SAPWOOD_BACKEND="emulator", _SAPWOOD_EMULATOR_DEVICES=0):
        assert_answers(pickle.loads(case["pickles"][moment]), version, name, expected)


@pytest.mark.parametrize("version", SAVED)
def test_an_old_pickle_needs_no_import(version, tmp_path):
    """The `expected_value` of a loss is a method, so its pickle holds the whole explainer."""
    (tmp_path / "kept").write_bytes(SAVED[version]["expected_value of logistic loss"])
    code = f"import pickle; print(*pickle.load(open('kept', 'rb'))({usage.LABELS.tolist()}))"
    found = np.array(output_of(code=code, cwd=tmp_path).split(), float)
    expected = SAVED[version]["cases"]["logistic loss"]["answers"]["expected_value"]["value"]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)

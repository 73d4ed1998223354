"""sapwood.TreeExplainer gives each version of XGBoost its own answers."""

import base64
import json
import lzma
import os
from pathlib import Path

import sapwood

import pytest
import xgboost as xgb
from helpers import BACKEND, on_device, output_of
from xgboost_versions import models

FOLDER = Path(__file__).parent
SAVED = {
    path.name.removesuffix(".json.xz"): json.loads(lzma.decompress(path.read_bytes()))
    for path in sorted(FOLDER.glob("xgboost_versions/*.json.xz"))
}


class BoosterOfAnotherVersion(xgb.Booster):
    """Saves what that version saved. Loading it would rewrite it in this version's form."""

    def __init__(self, saved):
        super().__init__(model_file=xgb.train({}, xgb.DMatrix([[0]], [0]), 0).save_raw())
        self._saved = saved

    def save_raw(self, raw_format):
        assert raw_format == "ubj"
        return base64.b64decode(self._saved["model"])


def explainer_of(version, name):
    return sapwood.TreeExplainer(BoosterOfAnotherVersion(SAVED[version][name]))


@pytest.mark.parametrize(("version", "name"), [(v, n) for v in SAVED for n in SAVED[v]])
def test_a_saved_model(version, name):
    if name in ("normal", "poisson") and version >= "3.5" and models.VERSION < (3, 5):
        pytest.skip("the link function is XGBoost's, and this one cannot load that objective")
    with on_device("shap"):
        models.assert_explains(explainer_of(version, name), name, SAVED[version][name])


@pytest.mark.parametrize("version", ["3.2.0", "3.3.0", "3.4.1", "3.5.0"])
def test_an_unknown_category_is_refused(version):
    x = models.table("accents")
    x["kind"] = x["kind"].cat.rename_categories({"Köln": "Kiel"})
    with pytest.raises(ValueError, match="not trained on"):
        explainer_of(version, "accents").shap_values(x)


@pytest.mark.parametrize(
    ("version", "name"), [("3.2.0", "ascii"), ("3.4.1", "accents"), ("3.5.0", "ideographs")]
)
def test_categories_in_another_order(version, name):
    x = models.table(name)
    other = x.assign(kind=x["kind"].cat.reorder_categories(models.NAMES[name][::-1]))
    explainer = explainer_of(version, name)
    assert (explainer.shap_values(other) == explainer.shap_values(x)).all()


BESIDE = """
    import os, warnings
    warnings.simplefilter("ignore")
    import xgboost as xgb, sapwood
    from xgboost_versions import models
    backend = os.environ["SAPWOOD_BACKEND"]
    for name, booster, answers in models.trained():
        for os.environ["SAPWOOD_BACKEND"] in [backend] + ["off"] * ("values" in answers):
            models.assert_explains(sapwood.TreeExplainer(booster), name, answers)
    print(xgb.__version__, *sorted(sapwood.stats()["shap"]))
"""
# With no GPU, XGBoost is given the model that 3.4.1 saved in the pickle.
PICKLED_DART = """
    import pickle, pytest, xgboost as xgb
    from test_explainer_pickles import SAVED, assert_answers
    case = SAVED["1"]["cases"]["dart"]
    explainer = pickle.loads(case["pickles"]["unused"])
    if xgb.__version__ < "3.4":
        with pytest.raises(RuntimeError, match="ignores the DART weights"):
            explainer.shap_values(SAVED["1"]["rows"])
    else:
        assert_answers(explainer, "1", "dart", case["without a GPU"]["unused"])
"""


@pytest.mark.packaging
@pytest.mark.parametrize(
    "release", ["xgboost-cpu==2.1.4", "xgboost-cpu==3.2.0", "xgboost-cpu==3.3.0"]
)
def test_beside_that_version(release, tmp_path):
    output_of("-m", "pip", "install", "--no-deps", "--target", tmp_path, release)
    path = os.pathsep.join([str(tmp_path), str(FOLDER), os.environ.get("PYTHONPATH", "")])
    # The plugin may be off beside this version. A fallback of the explainer shows in the output.
    output = output_of(code=BESIDE, SAPWOOD_ENABLE=None, SAPWOOD_FALLBACK=None, PYTHONPATH=path)
    assert output.split() == [release.partition("==")[2], "cpu", BACKEND]
    output_of(code=PICKLED_DART, SAPWOOD_ENABLE=None, SAPWOOD_BACKEND="off", PYTHONPATH=path)

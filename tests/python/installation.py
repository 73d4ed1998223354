"""What is installed, and altered copies of it."""

import json
import os
import shutil
import site
import subprocess
import textwrap
from pathlib import Path

import sapwood

import pytest
import xgboost as xgb
from helpers import BACKEND, output_of

CHECKOUT = Path(__file__).resolve().parents[2]
LIBRARIES = (Path(sapwood.__file__).parent / "lib").resolve()
PLUGIN = LIBRARIES / "libsapwood.so"
HOST = Path(xgb.build_info()["libxgboost"])


def other_host(name):
    """The folder in which scripts/test has put another build of XGBoost."""
    if "_SAPWOOD_TEST_HOSTS" not in os.environ:
        pytest.skip("needs the builds of XGBoost that scripts/test fetches")
    return Path(os.environ["_SAPWOOD_TEST_HOSTS"]) / name


needs_startup_hook = pytest.mark.skipif(
    not any((Path(folder) / "sapwood.pth").exists() for folder in site.getsitepackages()),
    reason="sapwood.pth is not in site-packages",
)


def copy_without_libraries(module, folder):
    """Copy a package into `folder`, for putting first on the path."""
    source = Path(module.__file__).parent
    ignored = shutil.ignore_patterns("lib", "__pycache__")
    return shutil.copytree(source, folder / source.name, ignore=ignored)


def path_with(folder):
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def compile_c(output, *arguments):
    """Build some of tests/c."""
    compiler = os.environ.get("CC", "cc")
    if shutil.which(compiler) is None:
        pytest.skip("needs a C compiler")
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", f"-I{CHECKOUT}/include"]
    command = [compiler, *flags, "-o", output, *arguments, "-ldl"]
    subprocess.run(command, cwd=CHECKOUT / "tests" / "c", check=True)
    return output


REPORT = """
import json, sys, warnings
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
{imports}
import numpy as np
x = np.arange(40.0).reshape(-1, 1)
model = xgboost.train({{"device": "cuda", "eta": 1}}, xgboost.DMatrix(x, x[:, 0] > 9), 2)
assert list(model.predict(xgboost.DMatrix(x)) > 0.5) == list(x[:, 0] > 9)
module = sys.modules.get("sapwood")
print(json.dumps({{
    "warnings": [str(warning.message) for warning in caught],
    "library": xgboost.build_info()["libxgboost"],
    "rounds": module and module.stats()["train"],
    "patched": hasattr(xgboost.core._prediction_output, "__wrapped__"),
}}))
"""


def report_after(imports, **settings):
    """Run `imports` in a new process, and check that XGBoost then trains and predicts."""
    code = REPORT.format(imports=textwrap.indent(textwrap.dedent(imports), "    "))
    defaults = {"SAPWOOD_ENABLE": None, "SAPWOOD_FALLBACK": "warn"}
    return json.loads(output_of(code=code, **(defaults | settings)))


def assert_on(report):
    assert report["warnings"] == []
    assert (report["rounds"], report["patched"]) == ({BACKEND: 2}, True)


def assert_off(report, *phrases):
    """One warning, and an XGBoost that is untouched."""
    (warning,) = report["warnings"]
    for phrase in ("Sapwood is off", *phrases):
        assert phrase in warning
    assert (report["rounds"], report["patched"]) == ({}, False)


# Given SAPWOOD_ENABLE, the plugin gets in through the start-up hook, or else through the import.
MAIN_JOB = """
    import numpy as np, xgboost as xgb
    import sapwood
    x = np.random.default_rng(0).standard_normal((300, 4))
    x[:, 3] = np.arange(300) % 5
    y = x[:, 0] * x[:, 1] + x[:, 2] + (x[:, 3] == 2) > 0
    kinds = {"feature_types": list("qqqc")}
    params = {"device": "cuda", "objective": "binary:logistic"}
    matrix = sapwood.QuantileDMatrix(x, y, **kinds)
    model = xgb.train(params, matrix, 5, evals=[(matrix, "train")], verbose_eval=False)
    assert np.mean((model.inplace_predict(x) > 0.5) == y) > 0.9
    reference = model.copy()
    reference.set_param({"device": "cpu"})
    for flag in ("output_margin", "pred_leaf", "pred_contribs", "pred_interactions"):
        found, expected = (
            m.predict(xgb.DMatrix(x, **kinds), **{flag: True}) for m in (model, reference)
        )
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)
    print(sapwood.__file__, xgb.build_info()["libxgboost"], sep="\\n")
    for operation in ("bin", "train", "predict", "leaf", "shap", "interactions"):
        print(*sapwood.stats()[operation].keys() - {"cpu"})
"""


def run_main_job(**options):
    """Returns the paths of the Sapwood and the XGBoost library that it ran on."""
    package, library, *places = output_of(code=MAIN_JOB, **options).splitlines()
    assert places == [BACKEND] * 6
    return Path(package), Path(library)

"""How the plugin gets into a Python process, and what happens when it cannot."""

import json
import pickle
import shutil
import textwrap
from pathlib import Path

import sapwood

import numpy as np
import pytest
import xgboost as xgb
from helpers import BACKEND, on_device, output_of, table
from installation import (
    HOST,
    LIBRARIES,
    STOCK_LIBRARY,
    copy_without_libraries,
    needs_startup_hook,
    needs_stock_wheel,
    path_with,
)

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
}}))
"""


def report_after(imports, **settings):
    """Run `imports` in a new process, and check that XGBoost then trains and predicts."""
    code = REPORT.format(imports=textwrap.indent(textwrap.dedent(imports), "    "))
    return json.loads(output_of(code=code, **({"SAPWOOD_ENABLE": None} | settings)))


def assert_on(report):
    assert report["warnings"] == []
    assert report["rounds"] == {BACKEND: 2}


def assert_off(report, *phrases):
    """One warning, and XGBoost on the library that it would have had anyway."""
    (warning,) = report["warnings"]
    for phrase in phrases:
        assert phrase in warning
    assert report["rounds"] == {}
    assert Path(report["library"]).samefile(STOCK_LIBRARY)


def test_import_brings_the_bundled_host():
    report = report_after("import sapwood, xgboost")
    assert_on(report)
    assert Path(report["library"]).samefile(HOST)


def test_import_opens_no_backend_and_imports_no_xgboost():
    code = "import sapwood, sys; print('xgboost' in sys.modules, open('/proc/self/maps').read())"
    output = output_of(code=code)
    assert output.startswith("False")
    assert "libsapwood_plugin" in output
    for name in ("cuda", "hip", "emulator"):
        assert f"libsapwood_{name}" not in output


def test_wheel_imported_first_gets_one_warning():
    needs_stock_wheel()
    report = report_after("import xgboost, sapwood")
    assert_off(report, "imported first", "Put `import sapwood` before", "SAPWOOD_ENABLE=1")


def test_symbol_exporting_xgboost_may_be_imported_first(tmp_path):
    package = copy_without_libraries(xgb, tmp_path)
    (package / "lib").mkdir()
    (package / "lib" / "libxgboost.so").symlink_to(HOST)
    assert_on(report_after("import xgboost, sapwood", PYTHONPATH=path_with(tmp_path)))


@pytest.mark.parametrize("imports", ["import sapwood, xgboost", "import xgboost, sapwood"])
def test_another_version_gets_one_warning(tmp_path, imports):
    # XGBoost's Python code and library must match, so it is Sapwood that wants another version.
    package = copy_without_libraries(sapwood, tmp_path)
    (package / "lib").symlink_to(LIBRARIES)
    source = package / "_xgboost.py"
    source.write_text(source.read_text().replace('"3.4.1"', '"3.4.0"'))
    report = report_after(imports, PYTHONPATH=path_with(tmp_path))
    assert_off(report, "xgboost 3.4.1 is installed", "pip install xgboost==3.4.0")


@pytest.mark.parametrize("missing", ["libxgboost.so.3", "libsapwood.so", "libsapwood_plugin_"])
def test_damaged_installation_gets_one_warning(tmp_path, missing):
    folder = copy_without_libraries(sapwood, tmp_path) / "lib"
    folder.mkdir()
    for library in LIBRARIES.iterdir():
        if not library.name.startswith(missing):
            shutil.copy(library, folder)
    report = report_after("import sapwood, xgboost", PYTHONPATH=path_with(tmp_path))
    assert_off(report, "Sapwood is off", "did not load")


def test_cuda_host_is_never_traded_for_a_cpu_one():
    if xgb.build_info()["USE_CUDA"] or not sapwood._loader._has_cuda_code(STOCK_LIBRARY):
        pytest.skip("needs a bundled CPU host beside an xgboost with CUDA")
    imports = f"""
        import os, sapwood
        sapwood._loader._has_nvidia_gpu = lambda: True
        os.environ["SAPWOOD_BACKEND"] = "{BACKEND}"
        sapwood._loader.load()
        import xgboost
        assert xgboost.build_info()["USE_CUDA"]
    """
    report = report_after(imports, SAPWOOD_BACKEND="off")
    assert_off(report, "CPU-only XGBoost", "Reinstall Sapwood on this machine")


def test_cuda_code_is_recognised():
    assert sapwood._loader._has_cuda_code(HOST) == xgb.build_info()["USE_CUDA"]


def test_backend_off_leaves_xgboost_alone():
    report = report_after("import sapwood, xgboost", SAPWOOD_BACKEND="off")
    assert (report["warnings"], report["rounds"]) == ([], {})
    assert Path(report["library"]).samefile(STOCK_LIBRARY)


@needs_startup_hook
@pytest.mark.parametrize("imports", ["import xgboost", "import sapwood, xgboost"])
def test_enable_makes_import_order_unimportant(imports):
    assert_on(report_after(imports, SAPWOOD_ENABLE="1"))


@pytest.mark.parametrize("setting", [None, "0"])
def test_installing_alone_changes_nothing(setting):
    report = report_after("import xgboost", SAPWOOD_ENABLE=setting)
    assert (report["warnings"], report["rounds"]) == ([], None)


def test_enable_loads_nothing_until_xgboost_is_imported():
    code = "import json, sys; print('sapwood' in sys.modules)"
    assert output_of(code=code, SAPWOOD_ENABLE="1") == "False\n"


@pytest.mark.parametrize(
    "method",
    ["fork", *(pytest.param(m, marks=needs_startup_hook) for m in ("spawn", "forkserver"))],
)
def test_plugin_reaches_child_processes(tmp_path, method):
    # Children import this file too, but skip the guarded import.
    script = """
        import multiprocessing, sys
        if __name__ == "__main__":
            import sapwood
        import numpy as np, xgboost

        def train():
            xgboost.train({"device": "cuda"}, xgboost.DMatrix(np.eye(4), np.arange(4)), 2)
            return sys.modules["sapwood"].stats()["train"]

        if __name__ == "__main__":
            with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
                print(pool.apply_async(train).get(120), sapwood.stats()["train"])
    """
    (tmp_path / "parent.py").write_text(textwrap.dedent(script))
    output = output_of(tmp_path / "parent.py", method, SAPWOOD_ENABLE=None)
    assert output == f"{ {BACKEND: 2} } {{}}\n"


@needs_startup_hook
def test_plugin_reaches_grid_search_workers():
    code = f"""
        import os, sys
        import sapwood
        import numpy as np, xgboost
        from sklearn.model_selection import GridSearchCV

        def score(model, x, y):
            rounds = sys.modules["sapwood"].stats()["train"]
            return {{"rounds": rounds["{BACKEND}"], "places": len(rounds), "process": os.getpid()}}

        model = xgboost.XGBRegressor(device="cuda", n_estimators=2)
        search = GridSearchCV(model, {{"max_depth": [1, 2]}}, scoring=score, cv=2, n_jobs=2,
                              refit=False, error_score="raise")
        results = search.fit(np.eye(8), np.arange(8)).cv_results_
        assert os.getpid() not in results["split0_test_process"]
        print(min(results["mean_test_rounds"]) >= 2, max(results["mean_test_places"]))
    """
    assert output_of(code=code, SAPWOOD_ENABLE=None) == "True 1.0\n"


@pytest.mark.parametrize(
    "params",
    [{"device": "cuda"}, {"device": "hip"}, {"device": "cuda", "updater": "grow_sapwood"}],
    ids=["cuda", "hip", "updater"],
)
@pytest.mark.filterwarnings("ignore:.*`updater`")
def test_what_is_saved_opens_without_sapwood(tmp_path, params):
    x, y = table(200)
    with on_device("train"):
        booster = xgb.Booster(params, [matrix := xgb.DMatrix(x, y)])
        booster.update(matrix, 0)
        estimator = xgb.XGBRegressor(n_estimators=1, **params).fit(x, y)
    for name in ("model.json", "model.ubj"):
        booster.save_model(tmp_path / name)
    (tmp_path / "config.json").write_text(booster.save_config())
    (tmp_path / "saved.pickle").write_bytes(pickle.dumps((x, y, booster, estimator)))
    code = """
        import pathlib, pickle, sys
        import numpy as np, xgboost as xgb
        x, y, unpickled, estimator = pickle.loads(pathlib.Path("saved.pickle").read_bytes())
        configured = xgb.Booster(model_file="model.ubj")
        configured.load_config(pathlib.Path("config.json").read_text())
        boosters = [unpickled, configured, xgb.Booster(model_file="model.json")]
        np.save("found", [b.predict(xgb.DMatrix(x)) for b in boosters] + [estimator.predict(x)])
        for booster in boosters:
            booster.update(xgb.DMatrix(x, y), 1)
            assert booster.num_boosted_rounds() == 2
        estimator.fit(x, y)
        assert "sapwood" not in sys.modules
    """
    output_of(code=code, cwd=tmp_path, SAPWOOD_ENABLE=None)
    expected = [booster.predict(xgb.DMatrix(x))] * 3 + [estimator.predict(x)]
    np.testing.assert_allclose(np.load(tmp_path / "found.npy"), expected, rtol=0, atol=1e-6)

"""How the plugin gets into a Python process, and what happens when it cannot."""

import os
import pickle
import shutil
import textwrap
from pathlib import Path

import sapwood

import numpy as np
import pytest
import xgboost as xgb
from helpers import BACKEND, on_device, output_of, run_python, table
from installation import (
    HOST,
    LIBRARIES,
    assert_off,
    assert_on,
    copy_without_libraries,
    needs_startup_hook,
    other_host,
    path_with,
    report_after,
    run_main_job,
)


@pytest.mark.parametrize("imports", ["import sapwood, xgboost", "import xgboost, sapwood"])
def test_either_order_enters_the_packages_own_library(imports):
    report = report_after(imports)
    assert_on(report)
    assert Path(report["library"]).samefile(HOST)


@pytest.mark.parametrize("name", ["xgboost", "xgboost-cpu", "xgboost-cu12"])
def test_the_other_wheels(name):
    _, library = run_main_job(PYTHONPATH=path_with(other_host(name)), SAPWOOD_ENABLE=None)
    assert library.is_relative_to(other_host(name))


def test_conda_forge(tmp_path):
    (tmp_path / "sapwood").symlink_to(Path(sapwood.__file__).parent)
    prefix = other_host("conda-forge")
    _, library = run_main_job(python=prefix / "bin" / "python", PYTHONPATH=str(tmp_path))
    assert library.is_relative_to(prefix)


@pytest.mark.parametrize(("python", "host"), [("oldest", "3.2"), ("newest", "xgboost")])
def test_other_pythons(python, host, tmp_path):
    (tmp_path / "sapwood").symlink_to(Path(sapwood.__file__).parent)
    options = {
        "python": other_host(f"{python}-python") / "bin" / "python",
        "PYTHONPATH": os.pathsep.join([str(tmp_path), str(other_host(host))]),
    }
    assert run_main_job(**options)[1].is_relative_to(other_host(host))
    assert "12 of 12 checks agree" in output_of("-m", "sapwood", "selftest", **options)
    (tmp_path / "script.py").write_text("print(6 * 7)")
    assert output_of("-m", "sapwood", "run", tmp_path / "script.py", **options) == "42\n"


def test_dir_lists_the_public_names():
    assert dir(sapwood) == ["QuantileDMatrix", "TreeExplainer", "__version__", "stats"]


def test_import_starts_no_gpu_and_imports_no_xgboost():
    code = "import sapwood, sys; print('xgboost' in sys.modules, open('/proc/self/maps').read())"
    output = output_of(code=code)
    assert output.startswith("False")
    assert "libsapwood_plugin" in output
    for name in ("libcuda.so", "libsapwood_cuda", "libsapwood_hip", "libsapwood_emulator"):
        assert name not in output


def test_import_needs_no_tool_and_writes_no_file(tmp_path):
    places = dict.fromkeys(["PATH", "HOME", "TMPDIR", "XDG_CACHE_HOME"], str(tmp_path))
    imports = "import os, xgboost, sapwood; assert os.listdir() == []"
    assert_on(report_after(imports, cwd=tmp_path, **places))


def test_no_stack_becomes_executable_and_no_symbol_global():
    code = """
        import ctypes, sapwood
        print(*[line.split()[1] for line in open("/proc/self/maps") if "[stack]" in line])
        print(hasattr(ctypes.CDLL(None), "_ZTVN7xgboost3gbm6GBTreeE"))
    """
    assert output_of(code=code).split() == ["rw-p", "False"]


def test_loops_run_on_xgboosts_own_threads():
    """A wheel has a private OpenMP runtime, and a second set of threads would fight its."""
    code = """
        import os, sapwood, numpy as np, xgboost as xgb
        x = np.random.default_rng(0).normal(size=(200, 3))
        model = xgb.train({"nthread": 2}, xgb.DMatrix(x, x[:, 0]), 40)
        def threads(): return {t for t in os.listdir("/proc/self/task")
                               if open(f"/proc/self/task/{t}/comm").read().startswith("python")}
        before = threads()
        model.set_param({"device": "gpu"})
        model.predict(xgb.DMatrix(x[:4], nthread=2), pred_contribs=True)
        print(threads() - before, sapwood.stats()["shap"])
    """
    assert output_of(code=code, OMP_NUM_THREADS="2") == f"set() { {BACKEND: 1} }\n"


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_what_was_made_before_the_import_keeps_working(device):
    code = f"""
        import pickle, numpy as np, xgboost as xgb
        x = np.round(np.random.default_rng(0).normal(size=(200, 3)), 1)
        y = x[:, 0] + x[:, 0] * x[:, 1] / 2
        params = {{"device": "{device}", "max_depth": 2}}
        plain, binned = xgb.DMatrix(x, y), xgb.QuantileDMatrix(x, y)
        finished = xgb.train(params, binned, 4)
        expected = finished.predict(plain)
        values = finished.predict(plain, pred_contribs=True)
        estimator = xgb.XGBRegressor(n_estimators=4, **params).fit(x, y)
        halfway, unused = xgb.Booster(params, [binned]), xgb.Booster(params, [plain])
        halfway.update(binned, 0), halfway.update(binned, 1)
        loaded = xgb.Booster(model_file=finished.save_raw())
        unpickled = pickle.loads(pickle.dumps(finished))

        import sapwood
        def check(found, right=expected): np.testing.assert_allclose(found, right, atol=1e-5)
        check(finished.predict(xgb.DMatrix(x)))
        for booster in (finished, halfway, unused, loaded, unpickled):
            booster.set_param({{"device": "gpu"}})
        for k in range(2, 4): halfway.update(binned, k)
        for k in range(4): unused.update(plain, k)
        for booster in (finished, halfway, unused, loaded, unpickled):
            check(booster.inplace_predict(x))
            check(booster.predict(plain, pred_contribs=True), values)
        check(estimator.set_params(device="gpu").predict(x))
        print(*(sapwood.stats()[name] for name in ("train", "shap")))
    """
    assert output_of(code=code, SAPWOOD_ENABLE=None) == f"{ {BACKEND: 6} } { {BACKEND: 5} }\n"


def without(prefix, folder):
    """A copy of Sapwood that lacks some libraries."""
    libraries = copy_without_libraries(sapwood, folder) / "lib"
    libraries.mkdir()
    for library in LIBRARIES.iterdir():
        if not library.name.startswith(prefix):
            shutil.copy(library, libraries)
    return path_with(folder)


@pytest.mark.parametrize("missing", ["libsapwood.so", "libsapwood_plugin_"])
def test_damaged_installation_gets_one_warning(tmp_path, missing):
    report = report_after("import sapwood, xgboost", PYTHONPATH=without(missing, tmp_path))
    assert_off(report, "did not load", "Reinstall Sapwood")


def test_a_pipeline_can_insist_on_the_plugin(tmp_path):
    settings = {"PYTHONPATH": without("libsapwood_plugin_", tmp_path), "SAPWOOD_FALLBACK": "error"}
    result = run_python("-W", "ignore", code="import sapwood", **settings)
    assert result.returncode == 1
    assert "RuntimeError: Sapwood is off" in result.stderr
    assert "Reinstall Sapwood" in run_python("-m", "sapwood", "info", **settings).stdout
    assert output_of("-W", "error", code="import sapwood", SAPWOOD_BACKEND="off", **settings) == ""


def test_a_package_without_its_library_is_named(tmp_path):
    copy_without_libraries(xgb, tmp_path)
    result = run_python(code="import sapwood", PYTHONPATH=path_with(tmp_path))
    assert "XGBoost's library did not load" in result.stderr


def test_an_xgboost_from_a_later_search_path_is_left_alone():
    folder = other_host("xgboost-cu12")
    imports = f"import sapwood; sys.path.insert(0, {str(folder)!r}); import xgboost"
    assert_off(report_after(imports), "xgboost then loaded", str(folder))


def test_backend_off_leaves_xgboost_alone():
    report = report_after("import sapwood, xgboost", SAPWOOD_BACKEND="off")
    assert (report["warnings"], report["rounds"], report["patched"]) == ([], {}, False)


@needs_startup_hook
@pytest.mark.parametrize("imports", ["import xgboost", "import sapwood, xgboost"])
def test_enable_needs_no_import(imports):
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

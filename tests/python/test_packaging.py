"""Sapwood installed by pip outside the checkout, into a new environment."""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
import xgboost as xgb
from helpers import BACKEND, output_of
from installation import CHECKOUT

pytestmark = pytest.mark.packaging

# XGBoost comes first, so the plugin can get in only through the installed start-up hook.
MAIN_JOB = """
    import sys
    import numpy as np, xgboost as xgb
    import sapwood
    assert sapwood.__file__.startswith(sys.prefix)
    x = np.random.default_rng(0).standard_normal((300, 4))
    y = x[:, 0] * x[:, 1] + x[:, 2] > 0
    params = {"device": "cuda", "objective": "binary:logistic"}
    model = xgb.train(params, xgb.QuantileDMatrix(x, y), 5)
    assert np.mean((model.inplace_predict(x) > 0.5) == y) > 0.9
    reference = model.copy()
    reference.set_param({"device": "cpu"})
    for flag in ("output_margin", "pred_leaf", "pred_contribs", "pred_interactions"):
        found, expected = (m.predict(xgb.DMatrix(x), **{flag: True}) for m in (model, reference))
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)
    for operation in ("train", "predict", "leaf", "shap", "interactions"):
        print(*sapwood.stats()[operation].keys() - {"cpu"})
"""


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("packaging")


@pytest.fixture(scope="module")
def cache(scratch):
    """A cache with the hosts that are already built, but without XGBoost's source."""
    default = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "sapwood"
    folder = scratch / "cache"
    folder.mkdir()
    for host in Path(os.environ.get("SAPWOOD_CACHE_DIR", default)).glob("host-*"):
        (folder / host.name).symlink_to(host.resolve())
    return folder


def pip(python, *arguments, cache):
    # pip unpacks into TMPDIR, so with paths relative to it ccache sees each build as the same,
    # and much of it as the checkout's own.
    scratch = str(cache.parent)
    options = [f"-DSAPWOOD_{name.upper()}=OFF" for name in ("cuda", "hip") if name != BACKEND]
    if xgb.build_info()["USE_CUDA"]:
        options = []
    settings = {
        "SAPWOOD_CACHE_DIR": str(cache),
        "TMPDIR": scratch,
        "CCACHE_BASEDIR": scratch,
        "SKBUILD_BUILD_DIR": "build/main",
        "CMAKE_ARGS": " ".join(options),
    }
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | settings
    subprocess.run([python, "-m", "pip", *arguments], env=env, cwd=scratch, check=True)


def assert_installs_and_runs(requirement, folder, cache):
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    python = folder / "venv" / "bin" / "python"
    pip(python, "install", "--no-compile", requirement, cache=cache)
    output = output_of(
        code=MAIN_JOB, python=python, cwd=folder, PYTHONPATH=None, SAPWOOD_ENABLE="1"
    )
    assert output.splitlines() == [BACKEND] * 5
    shutil.rmtree(folder / "venv")  # It takes most of a gigabyte.


def test_git_url(tmp_path, cache):
    if not (CHECKOUT / ".git").exists() or shutil.which("git") is None:
        pytest.skip("needs git and a clone")
    assert_installs_and_runs(f"git+{CHECKOUT.as_uri()}", tmp_path, cache)
    assert (cache / "xgboost-3.4.1" / "cpp_src" / "dmlc-core").is_dir()


def test_wheel_built_from_the_source_distribution(tmp_path, cache):
    code = f"from scikit_build_core.build import build_sdist; build_sdist({str(tmp_path)!r})"
    output_of(code=code, cwd=CHECKOUT)
    (source,) = tmp_path.glob("sapwood-*.tar.gz")
    with tarfile.open(source) as archive:
        assert not [name for name in archive.getnames() if ".so" in Path(name).suffixes]
    pip(sys.executable, "wheel", "--no-deps", "--wheel-dir", tmp_path, source, cache=cache)
    (wheel,) = tmp_path.glob("sapwood-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        top_level = {name.split("/")[0] for name in archive.namelist() if "-info/" not in name}
    assert top_level == {"sapwood", "sapwood.pth", "_sapwood_enable.py"}
    assert_installs_and_runs(wheel, tmp_path, cache)

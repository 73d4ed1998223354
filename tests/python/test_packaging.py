"""Sapwood installed by pip outside the checkout, into a new environment."""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from helpers import BACKEND, output_of
from installation import CHECKOUT, compile_c, other_host, run_main_job

pytestmark = pytest.mark.packaging


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("packaging")


@pytest.fixture(scope="module")
def cache(scratch):
    """An empty one, so that XGBoost's source is downloaded."""
    return scratch / "cache"


def without_cuda_toolkit(env):
    """The official wheel is a CUDA host, and its plugin must build on a machine with no nvcc."""
    folders = [f for f in env["PATH"].split(os.pathsep) if "cuda" not in f.lower()]
    kept = {name: value for name, value in env.items() if not name.startswith("CUDA")}
    return kept | {"PATH": os.pathsep.join(folders)}


def pip(python, *arguments, cache):
    # pip unpacks into TMPDIR, so with paths relative to it ccache sees each build as the same,
    # and much of it as the checkout's own.
    scratch = str(cache.parent)
    options = [f"-DSAPWOOD_{name.upper()}=OFF" for name in ("cuda", "hip") if name != BACKEND]
    settings = {
        "SAPWOOD_CACHE_DIR": str(cache),
        "TMPDIR": scratch,
        "CCACHE_BASEDIR": scratch,
        "SKBUILD_BUILD_DIR": "build/main",
        "CMAKE_ARGS": " ".join(options),
    }
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | settings
    if BACKEND != "cuda":
        env = without_cuda_toolkit(env)
    subprocess.run([python, "-m", "pip", *arguments], env=env, cwd=scratch, check=True)


def assert_installs_and_runs(requirement, folder, cache):
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    python = folder / "venv" / "bin" / "python"
    pip(python, "install", "--no-compile", requirement, cache=cache)
    package, library = run_main_job(python=python, cwd=folder, PYTHONPATH=None, SAPWOOD_ENABLE="1")
    assert package.is_relative_to(folder)
    assert library.parts[-3:] == ("xgboost", "lib", "libxgboost.so")
    assert not list(package.parent.glob("lib/*xgboost*"))
    shutil.rmtree(folder / "venv")  # It takes most of a gigabyte.


def test_git_url(tmp_path, cache):
    if not (CHECKOUT / ".git").exists() or shutil.which("git") is None:
        pytest.skip("needs git and a clone")
    assert_installs_and_runs(f"git+{CHECKOUT.as_uri()}", tmp_path, cache)
    for version in ("3.2.0", "3.3.0", "3.4.1", "3.5.0"):
        assert (cache / f"xgboost-{version}" / "cpp_src" / "dmlc-core").is_dir()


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


@pytest.mark.source_host
def test_an_xgboost_built_from_its_source(tmp_path):
    default = Path.home() / ".cache" / "sapwood"
    kept = tmp_path / "kept"
    kept.symlink_to(os.environ.get("SAPWOOD_CACHE_DIR", default))
    site = tmp_path / "site"
    options = ["--no-deps", "--target", site, "-Ccmake.define.SAPWOOD_HOST=cpu"]
    pip(sys.executable, "install", *options, f"git+{CHECKOUT.as_uri()}", cache=kept)
    folder = site / "sapwood" / "lib"
    host = folder / "libxgboost.so.3"
    libraries = [host, folder / "libsapwood.so", f"-Wl,-rpath,{folder}"]
    program = compile_c(tmp_path / "linked", "linked.c", "train.c", *libraries)
    assert f'"{BACKEND}": 3' in subprocess.check_output([program], text=True)

    assert not run_main_job(PYTHONPATH=str(site))[1].samefile(host)
    ignored = shutil.ignore_patterns("lib", "__pycache__")
    package = shutil.copytree(other_host("xgboost") / "xgboost", site / "xgboost", ignore=ignored)
    (package / "lib").mkdir()
    (package / "lib" / "libxgboost.so").symlink_to(host)
    assert run_main_job(PYTHONPATH=str(site))[1].samefile(host)

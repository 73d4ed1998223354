"""The C programs of tests/c, with the plugin linked, preloaded and opened."""

import json
import os
import shutil
import subprocess

import pytest
from helpers import BACKEND
from installation import CHECKOUT, HOST, LIBRARIES, PLUGIN, STOCK_LIBRARY, needs_stock_wheel

COMPILER = os.environ.get("CC", "cc")
SOURCES = CHECKOUT / "tests" / "c"

pytestmark = pytest.mark.skipif(shutil.which(COMPILER) is None, reason="needs a C compiler")


def build(output, *arguments):
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", f"-I{CHECKOUT}/include"]
    command = [COMPILER, *flags, "-o", output, *arguments, f"-Wl,-rpath,{LIBRARIES}", "-ldl"]
    subprocess.run(command, cwd=SOURCES, check=True)
    return output


def run(*command, **settings):
    env = os.environ | {name: str(value) for name, value in settings.items()}
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result


def assert_served(result):
    stats = json.loads(result.stdout)
    assert stats["train"] == {"cpu": 3, BACKEND: 3}
    assert set(stats["predict"]) == {"cpu", BACKEND}
    assert "Sapwood" not in result.stderr


@pytest.fixture(scope="module")
def opener(tmp_path_factory):
    return build(tmp_path_factory.mktemp("c") / "opened", "opened.c")


@pytest.mark.parametrize("libraries", [(HOST, PLUGIN), (PLUGIN, HOST)], ids=["after", "before"])
class TestEitherOrder:
    def test_linked(self, libraries, tmp_path):
        assert_served(run(build(tmp_path / "linked", "linked.c", "train.c", *libraries)))

    def test_opened(self, libraries, opener, tmp_path):
        trainer = build(tmp_path / "libtrain.so", "-shared", "-fPIC", "train.c", HOST)
        assert_served(run(opener, *libraries, trainer))


def test_preloaded(tmp_path):
    program = build(tmp_path / "plain", "-DPRELOADED", "-fPIE", "-pie", "linked.c", "train.c", HOST)
    assert_served(run(program, LD_PRELOAD=PLUGIN))


def test_preloading_is_silent_in_a_program_without_xgboost():
    result = run("echo", "hello", LD_PRELOAD=PLUGIN)
    assert (result.stdout, result.stderr) == ("hello\n", "")


def test_no_host_is_reported(opener):
    assert "found no XGBoost in this process" in run(opener, PLUGIN).stdout


@pytest.mark.parametrize("plugin_first", [False, True])
def test_host_of_another_version_is_refused(opener, tmp_path, plugin_first):
    mock = build(tmp_path / "libxgboost.so", "-shared", "-fPIC", "other_version.c")
    result = run(opener, *((PLUGIN, mock) if plugin_first else (mock, PLUGIN)))
    assert f"{mock} is XGBoost 3.4.0 and Sapwood needs 3.4.1" in result.stdout
    assert "Use the libxgboost.so that comes with Sapwood" in result.stdout
    # Unasked, it speaks only as it loads.
    assert result.stderr == ("" if plugin_first else result.stdout)


def test_host_that_hides_its_symbols_is_refused_and_still_works(opener, tmp_path):
    needs_stock_wheel()
    trainer = build(tmp_path / "libtrain.so", "-shared", "-fPIC", "train.c", STOCK_LIBRARY)
    result = run(opener, STOCK_LIBRARY, PLUGIN, trainer)
    assert "hides its C++ symbols" in result.stdout
    assert "Use the libxgboost.so that comes with Sapwood" in result.stdout
    assert result.stderr.count(result.stdout) == 1

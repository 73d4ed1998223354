"""The C programs of tests/c, with the plugin linked, preloaded and opened."""

import json
import os
import subprocess

import pytest
from helpers import BACKEND
from installation import HOST, LIBRARIES, PLUGIN, compile_c


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """A wheel's file lacks the name that programs ask for, so they get a link to it."""
    folder = tmp_path_factory.mktemp("c")
    for name in ("libxgboost.so.3", "libxgboost.so"):  # The second is 3.2's.
        (folder / name).symlink_to(HOST)
    search = ":".join(map(str, [folder, *HOST.parents[2].glob("xgboost*.libs"), LIBRARIES]))
    return lambda *arguments: compile_c(*arguments, f"-Wl,--disable-new-dtags,-rpath,{search}")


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
def opener(build, tmp_path_factory):
    return build(tmp_path_factory.mktemp("c") / "opened", "opened.c")


@pytest.mark.parametrize("libraries", [(HOST, PLUGIN), (PLUGIN, HOST)], ids=["after", "before"])
class TestEitherOrder:
    def test_linked(self, build, libraries, tmp_path):
        assert_served(run(build(tmp_path / "linked", "linked.c", "train.c", *libraries)))

    def test_opened(self, build, libraries, opener, tmp_path):
        trainer = build(tmp_path / "libtrain.so", "-shared", "-fPIC", "train.c", HOST)
        assert_served(run(opener, *libraries, trainer))


def test_preloaded(build, tmp_path):
    program = build(tmp_path / "plain", "-DPRELOADED", "-fPIE", "-pie", "linked.c", "train.c", HOST)
    assert_served(run(program, LD_PRELOAD=PLUGIN))


def test_both_preloaded(tmp_path):
    arguments = ["-DPRELOADED", "-fPIE", "-pie", "linked.c", "train.c", HOST]
    assert_served(run(compile_c(tmp_path / "plain", *arguments), LD_PRELOAD=f"{HOST}:{PLUGIN}"))


def test_preloading_is_silent_in_a_program_without_xgboost():
    result = run("echo", "hello", LD_PRELOAD=PLUGIN)
    assert (result.stdout, result.stderr) == ("hello\n", "")


def test_no_host_is_reported(opener):
    assert "found no XGBoost in this process" in run(opener, PLUGIN).stdout


@pytest.mark.parametrize("plugin_first", [False, True])
def test_host_of_another_version_is_refused(build, opener, tmp_path, plugin_first):
    mock = build(tmp_path / "libxgboost.so", "-shared", "-fPIC", "other_version.c")
    result = run(opener, *((PLUGIN, mock) if plugin_first else (mock, PLUGIN)))
    assert f"{mock} is XGBoost 3.1.0, and Sapwood needs 3.2 to 3.5" in result.stdout
    assert "pip install 'xgboost~=3.5.0'" in result.stdout
    # Unasked, it speaks only as it loads.
    assert result.stderr == ("" if plugin_first else result.stdout)

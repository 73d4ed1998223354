"""scripts/layers.py finds what it is there to find."""

import pytest
from helpers import run_python
from installation import CHECKOUT

SOUND = {
    "src/a/a.h": "#include <vector>",
    "src/b/b.h": '#include "a/a.h"',
    "plugin/c/c.h": '#include "b/b.h"\n#include "xgboost/data.h"',
}


@pytest.mark.parametrize(
    ("extra", "phrase"),
    [
        ({}, ""),
        ({"src/a/more.cc": '#include "b/b.h"'}, "include each other"),
        ({"src/a/more.cu": '#include "gbm/gbtree.h"'}, "only plugin/ may"),
        ({"include/sapwood/more.h": "#include <xgboost/data.h>"}, "only plugin/ may"),
        ({"src/d/d.h": '#include "plugin/c/c.h"'}, "only plugin/ may"),
        ({"plugin/c/more.cc": "SAPWOOD_EXPOSE(A, B, C, d);"}, "only plugin/internals may"),
    ],
)
def test_layers(tmp_path, extra, phrase):
    for name, text in (SOUND | extra).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    result = run_python(CHECKOUT / "scripts" / "layers.py", tmp_path)
    assert result.returncode == bool(extra)
    assert phrase in result.stderr

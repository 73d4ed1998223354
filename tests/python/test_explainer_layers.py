"""The explainer knows no library, and the importers do not know the explainer."""

import ast
from pathlib import Path

import sapwood

PACKAGE = Path(sapwood.__file__).parent


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def files_that_import(module):
    paths = [*PACKAGE.glob("_explainer/**/*.py"), *PACKAGE.glob("_models/**/*.py")]
    return {
        path.relative_to(PACKAGE).as_posix()
        for path in paths
        if any(f"{name}.".startswith(f"{module}.") for name in imports_of(path))
    }


def test_only_its_importer_imports_xgboost():
    assert files_that_import("xgboost") == {"_models/xgboost/__init__.py"}


def test_the_explainer_names_no_importer():
    folders = {str(Path(file).parent) for file in files_that_import("sapwood._models.xgboost")}
    assert folders == {"_models/xgboost"}


def test_the_models_do_not_import_the_explainer():
    folders = {Path(file).parts[0] for file in files_that_import("sapwood._explainer")}
    assert folders == {"_explainer"}

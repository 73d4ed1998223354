"""The checks that ship in `xgboost.testing` pass on Sapwood's kernels, with no fallback.

Each is called twice: with its input on the host, and on a CUDA host with its input in CuPy or cuDF.
"""

import ast
import contextlib
import inspect
import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from helpers import VERSION, on_device
from sklearn import datasets

VECTOR, SCALAR = "multi_output_tree", "one_output_per_tree"
BOTH = [False, True]
STRATEGIES = [SCALAR, VECTOR]
POLICIES = ["depthwise", "lossguide"]
SAMPLERS = ["uniform", "gradient_based"]


class GpuWithHostInput(str):
    """A check picks NumPy and pandas if its device equals "cpu". XGBoost reads the text itself."""

    def __eq__(self, other):
        return other == "cpu"

    def __ne__(self, other):
        return other != "cpu"

    def __hash__(self):
        return hash("cpu")


CASES = []


def check(name, *, big=False, runs=("train",), falls_back=False, arrow=False, **choices):
    """Add a case for each combination of the arguments that are lists.

    `big` is too much for the emulator. `runs` names what must be seen to run on the device.
    """
    lists = {key: value if isinstance(value, list) else [value] for key, value in choices.items()}
    for values in itertools.product(*lists.values()):
        arguments = dict(zip(lists, values, strict=True))
        varied = [getattr(v, "__name__", v) for k, v in arguments.items() if len(lists[k]) > 1]
        CASES.append(
            pytest.param(
                name,
                arguments,
                runs,
                falls_back,
                arrow,
                id="-".join(map(str, [name, *varied])),
                marks=pytest.mark.gpu if big else pytest.mark.slow,
            )
        )


check("basic_models.run_custom_objective")
check("callbacks.run_eta_decay")
check(
    "callbacks.run_eta_decay_leaf_output",
    objective=["binary:logistic", "reg:absoluteerror", "reg:quantileerror"],
)
check("continuation.run_training_continuation_model_output")
for sampler, drop, classes, ranks in [
    ("uniform", 0.0, 1, False),
    ("gradient_based", 0.5, 3, False),
    ("uniform", 0.5, 1, True),
]:
    check(
        "continuation.run_training_continuation_determinism",
        subsample=0.5,
        colsample_bylevel=0.5,
        sampling_method=sampler,
        rate_drop=drop,
        num_class=classes,
        learning_to_rank=ranks,
        seed_per_iteration=BOTH,
    )
check("data.run_base_margin_info", DType=np.asarray, DMatrixT=xgb.DMatrix, runs=())
check("data_iter.run_mixed_sparsity", runs=())
check("data_iter.check_invalid_cat_batches", runs=())
check("data_iter.check_uneven_sizes", runs=())
check("interaction_constraints.run_interaction_constraints", n_targets=[1, 3])
check("interaction_constraints.training_accuracy")
check("intercept.run_init_estimation", big=True)
# Before 3.4 its bound on a sampled fit fails for one seed in eleven, on XGBoost's own CPU code too.
check("intercept.run_adaptive", weighted=BOTH if VERSION >= (3, 4) else True)
check("intercept.run_exp_family")
check("intercept.run_logistic_degenerate")
check("metrics.check_precision_score")
check("metrics.check_quantile_error")
check("metrics.check_expectile_error")
check("metrics.run_roc_auc_binary", n_samples=[100, 1000])
check("metrics.run_roc_auc_multi", n_samples=100, weighted=BOTH, multi_label=BOTH)
check("metrics.run_pr_auc_multi", multi_label=BOTH, multi_strategy=STRATEGIES)
check("metrics.run_pr_auc_ltr")
check("metrics.run_pr_auc_binary")
check("monotone_constraints.run_parent_gain", multi_strategy=STRATEGIES)
check(
    "monotone_constraints.run_monotone_constraints", grow_policy=POLICIES, multi_strategy=STRATEGIES
)
check(
    "monotone_constraints.run_multi_output_monotone",
    grow_policy=POLICIES,
    multi_strategy=STRATEGIES,
    big=True,
)
check("multi_target.check_categorical_mixed")
check("multi_target.run_multiclass", learning_rate=[1.0, None])
check("multi_target.run_multilabel", learning_rate=[1.0, None])
check("multi_target.run_quantile_loss", weighted=BOTH, big=True)
check("multi_target.run_eta")
check("multi_target.run_grow_policy", grow_policy=POLICIES, big=True)
check("multi_target.run_mixed_strategy", use_dart=BOTH, big=True)
check("multi_target.run_subsample", sampling_method=SAMPLERS, big=True)
for each in [
    "absolute_error",
    "binary_hinge",
    "binary_logitraw",
    "column_sampling",
    "count_poisson",
    "expectile_loss",
    "feature_importance_strategy_compare",
    "reg_gamma",
    "reg_logistic",
    "reg_pseudohubererror",
    "reg_squarederror",
    "reg_squaredlogerror",
    "reg_tweedie",
]:
    check(f"multi_target.run_{each}", big=True)
# Before 3.4, its reduced gradients fall back.
check("multi_target.run_gradient_based_sampling_accuracy", big=True, falls_back=VERSION < (3, 4))
# 3.5's also tries a projection.
check("multi_target.run_with_iter", big=True, falls_back=VERSION >= (3, 5))
check("ordinal.run_cat_container", arrow=True)
check("ordinal.run_cat_container_mixed", arrow=True, big=True)
check("ordinal.run_cat_container_iter", arrow=True, runs=())
check("ordinal.run_basic_predict", DMatrixT=[xgb.DMatrix, xgb.QuantileDMatrix], tdevice="cuda")
check("ordinal.run_cat_predict", runs=("train", "predict"))
check("ordinal.run_cat_invalid")
check("ordinal.run_cat_oov_in_range")
check("ordinal.run_cat_thread_safety", big=True)
check("ordinal.run_cat_shap", runs=("train", "shap", "interactions"))
check("ordinal.run_cat_leaf", runs=("train", "leaf"))
check("ordinal.run_specified_cat", big=True)
check("ordinal.run_validation", big=True)
check("ordinal.run_recode_dmatrix", arrow=True, big=True, runs=())
check("ordinal.run_training_continuation", big=True)
check("ordinal.run_update", big=True, falls_back=True)  # It prunes.
check("ordinal.run_recode_dmatrix_predict", big=True)
check("parse_tree.run_tree_to_df_categorical")
check("parse_tree.run_tree_to_df_vector_leaf_mixed")
check("parse_tree.run_split_value_histograms", big=True)
check("plotting.run_categorical")
check(
    "predict.run_predict_leaf",
    DMatrixT=[xgb.DMatrix, xgb.QuantileDMatrix] + [xgb.ExtMemQuantileDMatrix] * (VERSION >= (3, 4)),
    runs=("leaf",),
)
check("predict.run_base_margin_vs_base_score")
check("quantile_dmatrix.check_ref_quantile_cut", runs=())
check("quantile_dmatrix.check_categorical_strings", runs=())
check("ranking.run_ranking_categorical", big=True)
check("ranking.run_normalization")
check("ranking.run_score_normalization", objective=["rank:pairwise", "rank:ndcg", "rank:map"])
check("updater.check_quantile_loss", weighted=BOTH, big=True)
check("updater.check_quantile_loss_rf", multi_strategy=STRATEGIES, big=True)
BATCHES = {"n_samples_per_batch": 128, "n_features": 4, "n_batches": 3}
check("updater.check_quantile_loss_extmem", **BATCHES)
check(  # It also tries `approx`.
    "updater.check_extmem_qdm",
    **BATCHES,
    n_bins=16,
    on_host=BOTH,
    is_cat=BOTH,
    falls_back=True,
)
check("updater.check_get_quantile_cut", runs=())
check("updater.check_categorical_ohe", rows=200, cols=3, rounds=3, cats=5, extmem=BOTH)
check("updater.check_categorical_ohe", rows=200, cols=3, rounds=3, cats=5, multi_target=True)
check("updater.check_categorical_bitfield_boundaries", cats=[31, 32, 33, 64], multi_target=BOTH)
check("updater.check_categorical_missing", rows=200, cols=3, cats=5, extmem=BOTH)
check("updater.run_max_cat")
check("updater.run_invalid_category", runs=())
CANCER = dict(zip("Xy", datasets.load_breast_cancer(return_X_y=True), strict=True))
WINE = dict(zip("Xy", datasets.load_wine(return_X_y=True), strict=True))
check("with_skl.run_boost_from_prediction_binary", **CANCER, as_frame=pd.DataFrame)
check(
    "with_skl.run_boost_from_prediction_multi_clasas",
    **WINE,
    estimator=[xgb.XGBClassifier, xgb.XGBRegressor],
    as_frame=None,
)
check("with_skl.run_housing_rf_regression", big=True)
check("with_skl.run_recoding")
check("with_skl.run_intercept", big=True, falls_back=True)  # It also tries gblinear.
if VERSION < (3, 5):
    check("multi_target.run_deterministic", big=True)
    check("multi_target.run_reduced_grad", big=True)
    check("ranking.run_ranking_qid_df", impl=pd)
else:
    from xgboost.testing.predict import predict_shape_cases

    check("data_iter.check_iterator_gc", on_host=BOTH)
    check("interaction_constraints.run_reconfigure_interaction_constraints")
    check("intercept.run_tweedie_degenerate")
    check(  # It also tries a projection.
        "multi_target.run_deterministic",
        sampling_method=SAMPLERS,
        model_format="raw",
        big=True,
        falls_back=True,
    )
    check("multi_target.run_multi_projection_ratio_gamma", ratio=1.0, grow_policy=POLICIES)
    check("multi_target.run_multi_projection_ratio_leaves", ratio=1.0, custom=BOTH)
    check(  # It also tries approximate values.
        "predict.run_predict_shape",
        case=predict_shape_cases("cuda"),
        runs=("train", "predict", "shap", "interactions"),
        falls_back=True,
    )
    check("ranking.run_ranking_qid_df", impl=pd, early_stopping_rounds=2, custom_metric=BOTH)
    check("updater.check_scalar_base_weights", categorical=BOTH)
    check("updater.check_split_gain_extremes", multi_strategy=STRATEGIES)

DISTRIBUTED = {"dask", "federated"}
NOT_CHECKS = {
    "data.make_categorical",
    "ordinal.asarray",
    "ordinal.comp_booster",
    "ordinal.get_df_impl",
    "ordinal.make_recoded",
    "predict.predict_shape_cases",
    "utils.assert_allclose",
}


def test_no_check_is_missing():
    found = {
        f"{path.stem}.{node.name}"
        for path in (Path(xgb.__file__).parent / "testing").glob("*.py")
        if path.stem not in DISTRIBUTED
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.FunctionDef)
        and not node.name.startswith("_")
        and "device" in [a.arg for a in node.args.args + node.args.kwonlyargs]
    }
    listed = {case.values[0] for case in CASES}
    assert found - NOT_CHECKS <= listed
    assert listed <= found or VERSION < (3, 4)


def write_mushrooms():
    """Stands in for XGBoost's `agaricus` files: binary features, of which a few decide."""
    rng = np.random.default_rng(0)
    for part in ("train", "test"):
        x = rng.random((4000, 10)) < [0.45, 0.1, 0.08, 0.05, 0.04, 0.5, 0.5, 0.5, 0.5, 1]
        y = x[:, :5].any(axis=1) ^ (rng.random(4000) < 0.01)
        datasets.dump_svmlight_file(x * 1.0, y * 1, f"agaricus.txt.{part}", zero_based=False)


def call(function, arguments, device):
    wanted = inspect.signature(function).parameters
    common = {"device": device, "tree_method": "hist", "dpath": "./"}
    if "dtrain" in wanted or "dpath" in wanted:
        write_mushrooms()
        common |= {
            f"d{p}": xgb.DMatrix(f"agaricus.txt.{p}?format=libsvm") for p in ("train", "test")
        }
    if VERSION < (3, 4):  # Its checks take fewer arguments.
        arguments = {key: value for key, value in arguments.items() if key in wanted}
    np.random.seed(0)  # Some checks draw their tables from NumPy's global generator.
    function(**{key: value for key, value in common.items() if key in wanted} | arguments)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("inputs", ["host", pytest.param("device", marks=pytest.mark.cuda_host)])
@pytest.mark.parametrize(("name", "arguments", "runs", "falls_back", "arrow"), CASES)
def test_check(name, arguments, runs, falls_back, arrow, inputs, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # The checks leave caches in the working folder.
    if arrow:
        pytest.importorskip("pyarrow")
    if falls_back:
        monkeypatch.setenv("SAPWOOD_FALLBACK", "silent")
    module, function = name.split(".")
    function = getattr(pytest.importorskip(f"xgboost.testing.{module}"), function, None)
    if function is None:
        pytest.skip("the loaded XGBoost lacks it")
    device = GpuWithHostInput("gpu") if inputs == "host" else "cuda"
    try:
        with on_device(*runs, alone=not falls_back):
            call(function, arguments, device)
    except ModuleNotFoundError as error:
        pytest.skip(f"needs {error.name}")
    except Exception:
        monkeypatch.setenv("SAPWOOD_BACKEND", "off")
        if fails(function, arguments, "cpu" if inputs == "host" and not falls_back else device):
            pytest.xfail("XGBoost's own code fails it too")
        raise


def fails(function, arguments, device):
    with contextlib.suppress(Exception):
        call(function, arguments, device)
        return False
    return True

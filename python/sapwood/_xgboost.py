"""All that Sapwood knows of the inside of XGBoost's Python package.

Nothing here changes a package of another version.
"""

import contextlib
import contextvars
import ctypes
import functools
import importlib.util
import json
import math
import runpy
import sys
import weakref
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from sapwood import _workers
from sapwood._arrays import predict_array
from sapwood._import_hooks import when_imported

_UPDATER = "grow_sapwood"

# While set, a QuantileDMatrix is binned on this device; its data is one batch or an iterator's.
_binning: contextvars.ContextVar[tuple[str, bool] | None] = contextvars.ContextVar(
    "binning", default=None
)


class NoLibraryError(Exception):
    """The message has the cause and the fix."""


def open_library() -> ctypes.CDLL:
    """The library that the package has loaded, or would load. This does not import the package."""
    if isinstance(library := getattr(sys.modules.get("xgboost.core"), "_LIB", None), ctypes.CDLL):
        return library
    spec = importlib.util.find_spec("xgboost")
    if spec is None or spec.origin is None:
        raise NoLibraryError("xgboost is not installed. Run `pip install 'xgboost~=3.4.1'`.")
    try:
        finder = runpy.run_path(str(Path(spec.origin).with_name("libpath.py")))
        paths = finder["find_lib_path"]()
        for path in paths[:-1]:
            with contextlib.suppress(OSError):
                return ctypes.CDLL(path)
        return ctypes.CDLL(paths[-1])
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise NoLibraryError(
            f"XGBoost's library did not load ({reason}). Reinstall xgboost."
        ) from None


def connect(plugin: ctypes.CDLL, core: ModuleType) -> None:
    """Route to the plugin what XGBoost's registries do not reach."""
    _patch_c_api(plugin, core)
    _patch_results(plugin, core)
    _patch_inplace_predict(plugin, core)
    when_imported("xgboost.sklearn", _patch_estimators)
    when_imported("xgboost.dask", _patch_dask)
    when_imported("xgboost.spark.core", _patch_spark)


@contextlib.contextmanager
def binning_on(device: str, data: object) -> Iterator[None]:
    """An empty `device` is the default one."""
    token = _binning.set((device, not isinstance(data, sys.modules["xgboost"].DataIter)))
    try:
        yield
    finally:
        _binning.reset(token)


def _patch_c_api(plugin: ctypes.CDLL, module: ModuleType) -> None:
    """See plugin/python_calls.cc."""
    library = module._LIB
    for name in (
        "BoosterUpdateOneIter",
        "BoosterEvalOneIter",
        "BoosterPredictFromDMatrix",
        "BoosterReset",
    ):
        setattr(library, f"XG{name}", plugin[f"SapwoodXG{name}"])
    library.XGDMatrixSetInfoFromInterface = plugin.SapwoodXGDMatrixSetInfoFromInterface
    stock = library.XGQuantileDMatrixCreateFromCallback

    def create(*arguments: Any) -> Any:
        request = _binning.get()
        if request is None:
            return stock(*arguments)
        _binning.set(None)  # An iterator may make matrices of its own.
        _, proxy, ref, reset, advance, config, out = arguments
        (device, one_batch), options = request, json.loads(config)
        status = plugin.SapwoodQuantise(
            *(device.encode(), proxy, ref, reset, advance, one_batch),
            ctypes.c_float(options["missing"]),
            options.get("nthread") or 0,
            256 if options.get("max_bin") is None else options["max_bin"],
            out,
        )
        return status if status != 0 or out._obj.value else stock(*arguments)

    library.XGQuantileDMatrixCreateFromCallback = create


def _patch_results(plugin: ctypes.CDLL, module: ModuleType) -> None:
    """XGBoost defines a class for each result, which takes longer than predicting a few rows."""
    stock, numpy = module._prediction_output, module.np
    least_offered = plugin.SapwoodLeastOffered()

    def output(shape: Any, dimensions: Any, data: Any, is_cuda: bool) -> Any:
        sizes = shape[: dimensions.value]
        count = math.prod(sizes)
        if count == 0:
            return stock(shape, dimensions, data, is_cuda)
        address = ctypes.addressof(data.contents)
        if is_cuda:
            cupy = sys.modules["xgboost.compat"].import_cupy()
            memory = cupy.cuda.UnownedMemory(address, 4 * count, None)
            return cupy.ndarray(sizes, "float32", cupy.cuda.MemoryPointer(memory, 0)).copy()
        values = (ctypes.c_float * count).from_address(address)
        view = numpy.ndarray(sizes, "float32", values)
        owner = ctypes.c_void_p()
        if count >= least_offered:
            plugin.SapwoodTakeResult(data, ctypes.byref(owner))
        if not owner:
            return view.copy()
        weakref.finalize(values, plugin.SapwoodFreeResult, owner).atexit = False
        return view

    vars(module)["_prediction_output"] = output


def _patch_inplace_predict(plugin: ctypes.CDLL, module: ModuleType) -> None:
    stock, call = module.Booster.inplace_predict, plugin.SapwoodPredictArray
    adopt = plugin.SapwoodAdopt

    @functools.wraps(stock)
    def inplace_predict(self: Any, data: Any, *rest: Any, **options: Any) -> Any:
        module._check_call(adopt(self.handle))
        result = None if rest else predict_array(call, self.handle, data, **options)
        return stock(self, data, *rest, **options) if result is None else result

    module.Booster.inplace_predict = inplace_predict


def _in_stock_names(state: dict[str, Any]) -> dict[str, Any]:
    """An estimator's attributes, without the names that stock XGBoost rejects."""
    device = state.get("device")
    if isinstance(device, str) and device.partition(":")[0] == "hip":
        state = state | {"device": device.replace("hip", "gpu")}
    extra = dict(state.get("kwargs") or {})
    if _UPDATER in str(extra.get("updater")):
        # Alone it is what the device chooses anyway.
        if (names := extra.pop("updater")) != _UPDATER:
            extra["updater"] = names.replace(_UPDATER, "grow_quantile_histmaker")
        state = state | {"kwargs": extra}
    return state


def _patch_estimators(module: ModuleType) -> None:
    base: Any = module.XGBModel
    stock = base._create_dmatrix

    @functools.wraps(stock)
    def create_dmatrix(self: Any, ref: Any, **options: Any) -> Any:
        with binning_on(self.device or "", options["data"]):
            return stock(self, ref, **options)

    def get_state(self: Any) -> Any:
        return _in_stock_names(super(base, self).__getstate__())

    base._create_dmatrix = create_dmatrix
    base.__getstate__ = get_state


def _patch_dask(module: ModuleType) -> None:
    stock = module._train_async

    @functools.wraps(stock)
    async def train(**options: Any) -> Any:
        if options["params"].get("device") not in (None, "cpu"):
            workers = module._get_workers_from_data(options["dtrain"], options["evals"])
            await _workers.check_dask(options["client"], workers)
        return await stock(**options)

    vars(module)["_train_async"] = train


def _patch_spark(module: ModuleType) -> None:
    # The functions that Spark sends to its tasks take this module's globals with them.
    communicator = _workers.SparkCommunicator(module.CommunicatorContext)
    vars(module)["CommunicatorContext"] = communicator
    stock_fit = module._SparkXGBEstimator._fit

    @functools.wraps(stock_fit)
    def fit(self: Any, dataset: Any) -> Any:
        with communicator.checking(self._run_on_gpu(dataset.sparkSession)):
            return stock_fit(self, dataset)

    module._SparkXGBEstimator._fit = fit

    def patch(model_class: Any) -> None:
        stock = model_class._get_predict_func

        @functools.wraps(stock)
        def get_predict_func(self: Any) -> Any:
            session = module.SparkSession.getActiveSession()
            on_gpu = session is not None and self._run_on_gpu(session)
            return _workers.on_the_tasks_gpu(stock(self)) if on_gpu else stock(self)

        model_class._get_predict_func = get_predict_func

    patch(module._SparkXGBModel)
    patch(module._ClassificationModel)

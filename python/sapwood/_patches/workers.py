"""What runs on the workers of Dask and Spark.

Those may lack Sapwood, so what is sent to them is a nested function, which travels by value, and
names nothing of this package.
"""

from collections.abc import Callable


def make_probe() -> Callable[[], str]:
    def probe() -> str:
        import os
        import sys

        import xgboost  # noqa: F401  With SAPWOOD_ENABLE, this is what loads the plugin.

        package = sys.modules.get("sapwood")
        off = os.environ.get("SAPWOOD_BACKEND") == "off"
        if package is None or off or not package._loader.is_attached():
            return "no Sapwood"
        return f"Sapwood {package.__version__}"

    return probe


def make_judge(fix: str) -> Callable[[dict[str, str]], None]:
    def judge(found: dict[str, str]) -> None:
        if len(set(found.values())) > 1:
            listed = "; ".join(f"{worker} has {what}" for worker, what in sorted(found.items()))
            raise RuntimeError(
                f"Training on a GPU needs the same Sapwood on every worker, or on none: {listed}."
                f" Install it on each, and {fix}."
            )

    return judge

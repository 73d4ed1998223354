"""`sapwood.TreeExplainer`. It reads the saved model, so it needs nothing from the plugin."""

from sapwood._explainer.explainer import TreeExplainer

__all__ = ["TreeExplainer"]

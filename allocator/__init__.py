"""Backtests and asset allocation with neural forecasters.

Names are imported on first use, so that `import allocator` loads neither pandas nor torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from allocator import metrics as metrics
    from allocator.costs import Costs as Costs
    from allocator.data.files.tables import read_table as read_table
    from allocator.errors import AllocatorError as AllocatorError
    from allocator.errors import InputError as InputError
    from allocator.forecast.cleaning.estimator import CleaningForecaster as CleaningForecaster
    from allocator.forecast.vgbp.estimator import VGBPForecaster as VGBPForecaster
    from allocator.pipeline.audit import audit as audit
    from allocator.pipeline.rebalance import rebalance as rebalance
    from allocator.pipeline.run import run as run
    from allocator.pipeline.sweep import sweep as sweep
    from allocator.pipeline.tearsheet import tearsheet as tearsheet
    from allocator.portfolio.covariance import estimate_covariance as estimate_covariance
    from allocator.portfolio.markowitz import Markowitz as Markowitz
    from allocator.simulation.backtest import backtest as backtest
    from allocator.simulation.signals import backtest_signals as backtest_signals
    from allocator.strategy import Strategy as Strategy

_HOMES = {
    "AllocatorError": "errors",
    "CleaningForecaster": "forecast.cleaning.estimator",
    "Costs": "costs",
    "InputError": "errors",
    "Markowitz": "portfolio.markowitz",
    "Strategy": "strategy",
    "VGBPForecaster": "forecast.vgbp.estimator",
    "audit": "pipeline.audit",
    "backtest": "simulation.backtest",
    "backtest_signals": "simulation.signals",
    "estimate_covariance": "portfolio.covariance",
    "read_table": "data.files.tables",
    "rebalance": "pipeline.rebalance",
    "run": "pipeline.run",
    "sweep": "pipeline.sweep",
    "tearsheet": "pipeline.tearsheet",
}
__all__ = ["metrics", *_HOMES]


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("allocator.metrics")
    if name not in _HOMES:
        raise AttributeError(f"module 'allocator' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"allocator.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)

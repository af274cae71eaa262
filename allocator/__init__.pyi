from . import metrics as metrics
from .beliefs.risk import estimate_covariance as estimate_covariance
from .costs import Costs as Costs
from .data.files.tables import read_table as read_table
from .errors import AllocatorError as AllocatorError
from .errors import InputError as InputError
from .forecast.cleaning.estimator import CleaningForecaster as CleaningForecaster
from .forecast.vgbp.estimator import VGBPForecaster as VGBPForecaster
from .ledger.backtest import backtest as backtest
from .ledger.signals import backtest_signals as backtest_signals
from .pipeline.audit import audit as audit
from .pipeline.comparing import compare as compare
from .pipeline.projecting import project as project
from .pipeline.rebalance import rebalance as rebalance
from .pipeline.run import run as run
from .pipeline.sweep import sweep as sweep
from .pipeline.tearsheet import tearsheet as tearsheet
from .portfolio.markowitz import Markowitz as Markowitz
from .strategy import Strategy as Strategy

__version__: str

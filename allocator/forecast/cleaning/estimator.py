"""`CleaningForecaster`, the scikit-learn face of the method."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import nn

from allocator.errors import InputError
from allocator.forecast.cleaning.autograd import Eager
from allocator.forecast.cleaning.fitting import PREDICTED_AT_ONCE, FittedNetworks, Problem, fit_networks
from allocator.forecast.cleaning.kernel import Fused
from allocator.forecast.cleaning.module import Ensemble, ForecastModule
from allocator.forecast.cleaning.networks import Network, TanhNetwork
from allocator.forecast.cleaning.own_network import OwnNetwork
from allocator.forecast.cleaning.settings import CleaningSettings, Descent, Loss, Noise, Pruning
from allocator.forecast.cleaning.state import Loop
from allocator.forecast.folds import check_horizon
from allocator.forecast.neural import StoredEstimator, one_thread

_DEFAULT = CleaningSettings()
_MEMBERS_OF_A_MODULE = 8
_RELEVANCE_ROWS = 256


@dataclass(repr=False, eq=False)
class CleaningForecaster(RegressorMixin, StoredEstimator):
    """An ensemble of networks trained by cleaning with noise, for rows in time order.

    Parameters
    ----------
    horizon : how many consecutive targets overlap; validation rows are purged by it.
    rule : "unified" (eq. 22) or "classical" (small batches, no cleaning, no noise). It sets `descent`,
        `cleaning` and `noise` where those are None.
    loss : "squared", or "qlike" for targets such as variances, which are never negative and err in proportion.
    hidden, members : tanh units, and networks (32, or 8 with `module`).
    descent, batch_size : eq. 3 to 5; "vario_eta_then_pattern" is the schedule of section 2.2.
    learning_rate, anneal : η, by default suited to `descent`, and the epochs after which it has halved.
    epochs, pattern_budget : two limits on the length of training.
    folds : spans of rows that the members hold out in turn, for early stopping and shrinkage; 0 for none.
    early_stopping : keep the weights of the least held-out error; if off, held-out rows only judge the result.
    cleaning, cleaning_rate : the weight on the error term of eq. 14, where 0 is off, and the corrections' η: 0.3,
        or with a stated `cleaning` that of the weights.
    noise, noise_level : the input noise, and its constant level; None adapts it (eq. 16 to 18).
    noise_floor : the least adaptive level. Levels are in standard deviations of the input.
    eras : if `cleaning`, `noise` and `noise_level` are all None, the unified rule sets them by row from the data.
    sparsity : how strongly weak inputs' weights decay.
    averaging : forecast with a moving average of the weights.
    pruning : "stochastic" or "early_brain_damage" prunes and retrains while validation error falls.
    shrink : pull forecasts toward a simpler model, as far as held-out rows show no skill beyond it.
    linear : that model is a Bayesian ridge regression; if off, or with "qlike", it is the training mean.
    module, device : any `torch.nn.Module` in place of the built-in network, and where to train it.
    n_jobs : threads, by default one per core. The result does not depend on it.

    Attributes
    ----------
    module_ : the fitted ensemble as a `ForecastModule`.
    shrinkage_ : per output, the weight on the networks; the rest is on the simpler model.
    corrections_, cleaned_inputs_ : Δx, and X + Δx, for the training rows in X's units.
    excess_noise_, treated_share_ : by row and input, the variance beyond the latest rows', in X's units squared;
        and the share of the members that were trained to make up for it.
    noise_levels_, relevance_ : per input, the noise in X's units, and its share of the mean absolute slope.
    held_out_ : for each training row, the unshrunk forecast of members that never saw it, and their mean target.
    compiled_ : whether the kernel trained them, and not autograd, which is hundreds of times slower.
    epochs_, history_ : the epoch kept, and (epoch, validation error) rows, of the group with the most members.
    """

    horizon: int = 1
    _: KW_ONLY
    rule: str = _DEFAULT.rule
    loss: Loss = _DEFAULT.loss
    hidden: int = _DEFAULT.hidden
    members: int | None = None
    descent: Descent | None = None
    batch_size: int = _DEFAULT.batch_size
    learning_rate: float | None = None
    anneal: float | None = None
    epochs: int = _DEFAULT.epochs
    pattern_budget: int = _DEFAULT.pattern_budget
    folds: int = _DEFAULT.folds
    early_stopping: bool = _DEFAULT.early_stopping
    cleaning: float | None = None
    cleaning_rate: float | None = None
    noise: Noise | None = None
    noise_level: float | None = None
    noise_floor: float = _DEFAULT.noise_floor
    eras: bool = _DEFAULT.eras
    sparsity: float = _DEFAULT.sparsity
    averaging: bool = _DEFAULT.averaging
    pruning: Pruning = _DEFAULT.pruning
    shrink: bool = True
    linear: bool = True
    module: nn.Module | None = None
    device: str = "cpu"
    n_jobs: int | None = None
    random_state: Any = None

    def fit(self, X: Any, y: Any, times: Any = None) -> Self:
        """`times` gives each row's period number, where rows are thinned or several share a date."""
        settings = self._settings()
        X, y = validate_data(self, X, y, dtype=np.float64, order="C", multi_output=True, y_numeric=True)
        targets = np.asarray(y, dtype=np.float64).reshape(len(y), -1)
        times = np.arange(len(X)) if times is None else np.asarray(times)
        if times.shape != (len(X),) or times.dtype.kind not in "iu":
            raise InputError(f"times must be {len(X)} whole numbers, one for each row of X.")
        if self.module is not None and settings.members is None:
            settings = settings.replace(members=_MEMBERS_OF_A_MODULE)
        network = self._network(X.shape[1], targets.shape[1])
        if isinstance(network, OwnNetwork):
            network.validate_row_independence()
        problem, loop = Problem(X, targets, times, self.horizon), self._loop(network)
        fitted = fit_networks(
            problem, settings, self.random_state, self.n_jobs, network, loop, self.shrink, self.linear
        )
        return self.adopt(fitted, X, flat_output=y.ndim == 1)

    def adopt(self, fitted: FittedNetworks, X: np.ndarray, flat_output: bool) -> Self:
        """Take networks that were fitted to `X` under these settings as the result of `fit`."""
        network, parts = fitted.network, fitted.parts
        self.n_features_in_, self.n_outputs_, self.flat_output_ = network.inputs, network.outputs, flat_output
        self.n_members_ = fitted.weights.shape[1]
        self.__dict__.update({name: value for name, value in vars(fitted).items() if name.endswith("_")})
        self.cleaned_inputs_ = X + fitted.corrections_
        self.module_ = self._module(network, torch.tensor(fitted.weights))
        for name, values in parts._asdict().items():
            setattr(self.module_, name, torch.tensor(values))
        with one_thread():
            self.relevance_ = self.module_.relevance(torch.tensor(X[:: 1 + len(X) // _RELEVANCE_ROWS]))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The ensemble's mean forecast. Inputs beyond their training range count as its edge."""
        return self.predict_members(X).mean(axis=0)

    def predict_members(self, X: Any) -> np.ndarray:
        """Every member's forecast, along a first axis."""
        check_is_fitted(self)
        rows = torch.tensor(validate_data(self, X, dtype=np.float64, order="C", reset=False))
        rows = rows.to(self.module_.input_scaling.device)
        with torch.no_grad(), one_thread():
            forecasts = torch.cat([self.module_.members(part) for part in rows.split(PREDICTED_AT_ONCE)], dim=1)
        return (forecasts[..., 0] if self.flat_output_ else forecasts).cpu().numpy()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "module_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _settings(self) -> CleaningSettings:
        check_horizon(self.horizon)
        settings = CleaningSettings(**{name: getattr(self, name) for name in CleaningSettings.model_fields})
        settings.check_validation(self.shrink)
        return settings

    def _network(self, inputs: int, outputs: int) -> Network:
        if self.module is None:
            return TanhNetwork(inputs, int(self.hidden), outputs)
        return OwnNetwork(self.module, inputs, outputs)

    def _loop(self, network: Network) -> Loop:
        try:
            device = torch.zeros(1, device=self.device).device
        except (RuntimeError, AssertionError) as error:
            raise InputError(f'device is "{self.device}", but torch cannot use it: {error}') from error
        program = network.program() if device.type == "cpu" else None
        return Eager(network, device) if program is None else Fused(network, program)

    def _module(self, network: Network, weights: torch.Tensor) -> ForecastModule:
        return ForecastModule(Ensemble(network, weights), self.loss == "qlike").eval()

    def _upgrade(self, state: dict[str, torch.Tensor]) -> None:
        """Format 1 has no eras, and no linear model, as if that were 0."""
        self.treated_share_, self.excess_noise_ = 0.0, np.zeros(self.corrections_.shape)
        self.compiled_ = self.module is None
        state["line"] = torch.zeros(self.n_features_in_ + 1, self.n_outputs_, dtype=torch.float64)

    def _blank_module(self) -> nn.Module:
        network = self._network(self.n_features_in_, self.n_outputs_)
        return self._module(network, torch.zeros(network.size, self.n_members_, dtype=torch.float32))

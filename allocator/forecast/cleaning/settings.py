"""The options of `CleaningForecaster`, checked without importing torch."""

from typing import Literal

from pydantic import Field, field_validator

from allocator.errors import InputError
from allocator.settings import Settings

Noise = Literal["none", "resampled", "uniform", "gaussian"]
Descent = Literal["pattern", "small_batch", "batch", "vario_eta", "vario_eta_then_pattern"]
Loss = Literal["squared", "qlike"]
Pruning = Literal["none", "stochastic", "early_brain_damage"]


class CleaningSettings(Settings):
    """`[forecast.network]` for the unified and classical models; `CleaningForecaster` explains each."""

    rule: Literal["unified", "classical"] = "unified"
    loss: Loss = "squared"
    hidden: int = Field(20, ge=1, le=1024)
    members: int | None = Field(None, ge=1, le=4096)
    descent: Descent | None = None
    batch_size: int = Field(20, ge=1)
    learning_rate: float | None = Field(None, gt=0, le=10)
    anneal: float | None = Field(None, gt=0)
    epochs: int = Field(300, ge=1, le=1_000_000)
    pattern_budget: int = Field(500_000, ge=1)
    folds: int = Field(8, ge=0, le=16)
    early_stopping: bool = True
    cleaning: float | None = Field(None, ge=0, le=1000)
    cleaning_rate: float | None = Field(None, gt=0, le=1)
    noise: Noise | None = None
    noise_level: float | None = Field(None, ge=0, le=100)
    noise_floor: float = Field(0.02, ge=0, le=10)
    eras: bool = True
    sparsity: float = Field(3.2, ge=0, le=1000)
    averaging: bool = True
    pruning: Pruning = "none"

    @field_validator("folds")
    @classmethod
    def _refuse_one_fold(cls, folds: int) -> int:
        if folds == 1:
            raise ValueError("one fold would hold out every row. Use 2 or more, or 0 for no validation.")
        return folds

    @property
    def follows_eras(self) -> bool:
        """Whether cleaning and noise are left for the data to choose."""
        is_open = self.cleaning is None and self.noise is None and self.noise_level is None
        return self.eras and is_open and self.rule == "unified" and self.folds > 0 and self.loss == "squared"

    def check_validation(self, shrink: bool) -> None:
        if not self.folds and (shrink or self.pruning != "none"):
            raise InputError("folds is 0, but shrink and pruning are judged on held-out rows. Turn them off.")
        if self.pruning != "none" and not self.early_stopping:
            raise InputError("early_stopping is off, but pruning goes by the held-out error that it tracks.")

    def completed(self) -> "CleaningSettings":
        """With the parts that were left open filled in from `rule`."""
        if self.rule == "unified":
            parts = {"descent": "pattern", "cleaning": 0.1, "noise": "resampled"}
            if self.cleaning is None:  # a stated weight is the paper's, and like it moves at the weights' rate
                parts["cleaning_rate"] = 0.3
        else:
            parts = {"descent": "small_batch", "cleaning": 0.0, "noise": "none"}
        return self.replace(**{name: value for name, value in parts.items() if getattr(self, name) is None})

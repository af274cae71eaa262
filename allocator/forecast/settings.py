"""`[forecast]` and `[walk_forward]`."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_serializer, field_validator, model_validator

from allocator.errors import InputError, suggestion
from allocator.forecast.models import VGBP, Forecaster, Networks, NoModel, Regressor, Ridge
from allocator.formulas.parsing import FormulaText
from allocator.settings import Date, Names, Settings, listed, lower_keys

MODELS: dict[str, type[Forecaster]] = {
    "unified": Networks,
    "classical": Networks,
    "vgbp": VGBP,
    "ridge": Ridge,
    "mean": NoModel,
}

Rows = Annotated[int, Field(ge=1, le=100_000)]


class ForecastSettings(Settings):
    model: Any = "unified"  # one of MODELS, or from Python any scikit-learn regressor
    horizon: Rows | None = None
    inputs: Names = ()
    signals: Annotated[tuple[FormulaText, ...], BeforeValidator(listed)] = Field((), max_length=200)
    given: FormulaText | None = None
    lookbacks: tuple[Rows, ...] | None = Field(None, max_length=20)
    outcome: Literal["excess", "total"] = "excess"
    shrink: bool = True
    share: bool = True
    network: dict[str, Any] = Field(default_factory=dict)

    @field_validator("model")
    @classmethod
    def _check_model(cls, model: Any) -> Any:
        model = model.lower() if isinstance(model, str) else model
        if not (model in MODELS if isinstance(model, str) else hasattr(model, "fit") and hasattr(model, "predict")):
            raise ValueError(f'"{model}" is no model. {suggestion(model, MODELS)}')
        return model

    @field_validator("network")
    @classmethod
    def _lower_network(cls, network: dict[str, Any]) -> dict[str, Any]:
        return lower_keys(network)

    @model_validator(mode="after")
    def _check_network(self) -> Self:
        if self.given and (self.inputs or self.signals or self.network or self.model != "unified"):
            raise ValueError("given is the forecast itself, so it goes with no model, inputs, signals or network.")
        if self.lookbacks == () and not (self.inputs or self.signals or self.given):
            raise ValueError("lookbacks is empty, which leaves a model nothing to read without inputs or signals.")
        try:
            self.forecaster  # noqa: B018
        except InputError as error:
            raise ValueError(f"network: {error}") from None
        return self

    @property
    def formulas(self) -> dict[str, str]:
        """By key."""
        signals = {f"forecast.signals.{place}": text for place, text in enumerate(self.signals)}
        return signals | ({"forecast.given": self.given} if self.given else {})

    @cached_property
    def kind(self) -> type[Forecaster]:
        """Looked up once, since a worker process lacks what a user has registered."""
        if self.given:
            return NoModel
        if isinstance(self.model, str):
            return MODELS[self.model]
        return Networks if hasattr(self.model, "predict_members") else Regressor

    @property
    def forecaster(self) -> Forecaster:
        return self.kind(self.model, self.network)

    @field_serializer("model")
    def _name_model(self, model: Any) -> str:
        return str(model)


class WalkForwardSettings(Settings):
    start: Date | None = None
    end: Date | None = None
    refit_every: Annotated[int, Field(ge=1)] | Literal["never"] | None = None  # decisions
    window: Rows | None = None  # a rolling window; without it the window expands
    train_start: Date | None = None
    min_history: Annotated[int, Field(ge=8)] | None = None  # rows with a known outcome

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.start and self.end and self.start > self.end:
            raise ValueError(f"start is {self.start}, after end, which is {self.end}.")
        return self

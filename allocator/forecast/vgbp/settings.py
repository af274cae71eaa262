"""The options of `VGBPForecaster`, checked without importing torch."""

from typing import Any, Literal

from pydantic import Field

from allocator.settings import Settings

Search = Literal["levenberg_marquardt", "published", "backprop"]

MOST_WEIGHTS = 5000

# In a strategy the inputs hold momentum already, and there are few and noisy rows to learn from.
IN_STRATEGIES: dict[str, Any] = {
    "lags": 1,
    "hidden": 4,
    "steps": 50,
    "restarts": 1,
    "windows": 0,
    "grow": False,
    "linear": False,
}


class VGBPSettings(Settings):
    """`[forecast.network]` for the vgbp model; `VGBPForecaster` explains each."""

    lags: int | None = Field(None, ge=1, le=1000)
    hidden: int | None = Field(None, ge=1, le=500)
    feedback: int = Field(0, ge=0, le=100)
    output_taps: int = Field(1, ge=1, le=100)
    linear: bool = True
    grow: bool = True
    members: int | None = Field(None, ge=1, le=100)
    search: Search = "levenberg_marquardt"
    steps: int | None = Field(None, ge=1, le=100_000_000)
    restarts: int | None = Field(None, ge=1, le=1000)
    guidance: bool = True
    relax: bool | None = None
    windows: int | None = Field(None, ge=0, le=10_000)
    window_steps: int | None = Field(None, ge=2, le=1000)
    root: bool | None = None
    temperature: float = Field(1e-4, ge=0)

    @property
    def second_order(self) -> bool:
        return self.search == "levenberg_marquardt"

    @property
    def grows(self) -> bool:
        return self.grow and self.second_order

    @property
    def most_lags(self) -> int:
        return self.lags or (24 if self.grows else 8)

    @property
    def most_hidden(self) -> int:
        return self.hidden or (24 if self.grows else 12)

    @property
    def most_members(self) -> int:
        return self.members or (16 if self.second_order else 1)

    @property
    def window_count(self) -> int:
        by_search = {"levenberg_marquardt": 20, "published": 3, "backprop": 0}
        return by_search[self.search] if self.windows is None else self.windows

    @property
    def window_length(self) -> int:
        return self.window_steps or (40 if self.second_order else 20)

    @property
    def context(self) -> int:
        """How many rows of inputs one forecast is given; a fed-back state gets twenty to settle."""
        return self.most_lags + self.output_taps - 1 + 20 * self.feedback

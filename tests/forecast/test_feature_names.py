"""Estimators refuse a frame whose columns differ from those of the fit."""

import numpy as np
import pandas as pd
import pytest

from allocator import CleaningForecaster, VGBPForecaster

FRAME = pd.DataFrame(np.random.default_rng(0).standard_normal((60, 2)), columns=["a", "b"])
VGBP_OPTIONS = {"lags": 2, "hidden": 2, "steps": 3, "grow": False, "members": 1, "n_jobs": 1, "random_state": 0}


@pytest.mark.parametrize(
    ("model", "targets", "methods"),
    [
        (VGBPForecaster(**VGBP_OPTIONS), FRAME["a"], ["predict"]),
        (VGBPForecaster(**VGBP_OPTIONS), None, ["predict_steps", "forecast"]),
        (CleaningForecaster(epochs=1, random_state=0), FRAME["a"], ["predict", "predict_members"]),
    ],
)
def test_reordered_or_renamed_columns_are_refused(model, targets, methods, tmp_path):
    model.fit(FRAME, targets).save(tmp_path / "model.safetensors")
    loaded = type(model).load(tmp_path / "model.safetensors")
    for method in methods:
        np.testing.assert_array_equal(getattr(loaded, method)(FRAME), getattr(model, method)(FRAME))
        for estimator in (model, loaded):
            for frame in (FRAME[["b", "a"]], FRAME.rename(columns={"b": "c"})):
                with pytest.raises(ValueError, match="feature names should match"):
                    getattr(estimator, method)(frame)


def test_refit_on_an_array_forgets_the_names():
    model = VGBPForecaster(**VGBP_OPTIONS).fit(FRAME).fit(FRAME["a"].to_numpy())
    assert not hasattr(model, "feature_names_in_")

"""A sweep's finished trials on disk."""

import base64
import json
from pathlib import Path

import numpy as np
import pandas as pd

from allocator import periods
from allocator.evidence.ranking import Rival, Trial

TRIAL_FORMAT = 2  # 1 spelt its numbers out, and had no benchmark


def trial_text(trial: Trial) -> str:
    def packed(values: np.ndarray, kind: str) -> str:
        return base64.b64encode(values.astype(kind).tobytes()).decode()

    stored = {
        "format": TRIAL_FORMAT,
        "days": packed(periods.day_numbers(trial.dates), "<i4"),
        "returns": {name: packed(values, "<f8") for name, values in trial.returns.items()},
        "benchmark": trial.benchmark,
        "net": trial.net,
        "final_value": trial.final_value,
    }
    return json.dumps(stored)


def read_trial(path: Path) -> Trial | None:
    """None if it is absent, damaged or of a later format; then it is simply run again."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] == 1:
            days = np.array(stored["dates"], dtype="datetime64[D]")
            returns = {name: np.array(values, dtype=float) for name, values in stored["returns"].items()}
        elif stored["format"] == TRIAL_FORMAT:
            days = np.frombuffer(base64.b64decode(stored["days"]), "<i4").astype("datetime64[D]")
            returns = {name: np.frombuffer(base64.b64decode(text), "<f8") for name, text in stored["returns"].items()}
        else:
            return None
        benchmark = Rival(*stored["benchmark"]) if stored.get("benchmark") else None
        needed = ["strategy", "buy_and_hold", "cash", *(["benchmark"] if benchmark else [])]
        whole = len(days) and all(returns[name].shape == days.shape for name in needed)
        return (
            Trial(
                pd.DatetimeIndex(days.astype("datetime64[us]"), name="date"),
                returns,
                benchmark,
                float(stored.get("net", 1)),
                stored.get("final_value"),
            )
            if whole
            else None
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None

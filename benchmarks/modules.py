"""A whole `fit` with a user's torch module, beside the built-in network and beside the same module on autograd."""

from functools import partial
from unittest import mock

import numpy as np
import torch
from common import seconds, table
from torch import Tensor, nn

from allocator import CleaningForecaster
from allocator.forecast.cleaning.own_network import OwnNetwork

ROWS, INPUTS, HIDDEN, EPOCHS = 500, 20, 20, 100

random = np.random.default_rng(0)
X, Y = random.standard_normal((ROWS, INPUTS)), random.standard_normal(ROWS)


class Residual(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.block = nn.Sequential(nn.LayerNorm(INPUTS), nn.Linear(INPUTS, INPUTS), nn.GELU())
        self.head = nn.Linear(INPUTS, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(x + self.block(x))


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cell, self.head = nn.LSTM(4, 8, batch_first=True), nn.Linear(8, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.cell(x.view(len(x), -1, 4))[0][:, -1])


def layers(*sizes: int, activation: type[nn.Module]) -> nn.Module:
    hidden = [part for pair in zip((INPUTS, *sizes), sizes, strict=False) for part in (nn.Linear(*pair), activation())]
    return nn.Sequential(*hidden, nn.Linear(sizes[-1], 1))


MODULES = {
    "20 tanh units, like the built-in": layers(HIDDEN, activation=nn.Tanh),
    "20 GELU units": layers(HIDDEN, activation=nn.GELU),
    "20 and 10 ReLU units": layers(HIDDEN, 10, activation=nn.ReLU),
    "Residual block with layer norm": Residual(),
    "Convolution": nn.Sequential(
        nn.Unflatten(1, (1, INPUTS)), nn.Conv1d(1, 4, 5), nn.ReLU(), nn.Flatten(), nn.Linear(4 * (INPUTS - 4), 1)
    ),
    "LSTM of 8 units over 5 steps": Recurrent(),
    "Transformer layer over 5 steps": nn.Sequential(
        *(nn.Unflatten(1, (5, 4)), nn.TransformerEncoderLayer(4, 2, 16, batch_first=True)),
        *(nn.Flatten(), nn.Linear(INPUTS, 1)),
    ),
}


def fit(module: nn.Module | None, epochs: int = EPOCHS) -> None:
    settings = {"members": 16, "early_stopping": False, "n_jobs": 1, "random_state": 0}
    CleaningForecaster(module=module, epochs=epochs, **settings).fit(X, Y)


def row(name: str, built_in: float) -> list[str]:
    """Autograd is timed on fewer epochs, and scaled up."""
    own = seconds(partial(fit, MODULES[name]))
    with mock.patch.object(OwnNetwork, "program", return_value=None):
        once, twice = (seconds(partial(fit, MODULES[name], epochs), 1) for epochs in (1, 2))
    eager = once + (twice - once) * (EPOCHS - 1)
    return [name, f"{own:.3f}", f"{own / built_in:.1f}", f"{eager / own:,.0f}"]


def main() -> None:
    torch.set_num_threads(1)
    built_in = seconds(partial(fit, None))
    print(f"The built-in network takes {built_in:.3f} seconds.")
    header = ["Module", "Seconds", "Over the built-in network's", "Times as fast as on autograd"]
    table(header, (row(name, built_in) for name in MODULES))


if __name__ == "__main__":
    main()

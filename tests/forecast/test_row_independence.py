"""Torch modules that mix the rows of a batch, and modules that reuse layers or tie weights."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from allocator import CleaningForecaster, InputError
from allocator.forecast.cleaning.own_network import OwnNetwork

X = np.random.default_rng(0).standard_normal((120, 4))


class Wrapper(nn.Module):
    """Applies `function` to the rows and `layers`, and then a linear output layer."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers, self.output = function, nn.ModuleList(layers), nn.Linear(4, 1)

    def forward(self, x):
        return self.output(self.function(x, *self.layers))


def create_zero_gate():
    return nn.ParameterList([nn.Parameter(torch.zeros(4))])


MIXING = {
    "GRU": Wrapper(lambda x, cell: cell(x)[0], nn.GRU(4, 4)),
    "attention": Wrapper(lambda x, layer: layer(x), nn.TransformerEncoderLayer(4, 2, 8)),
    "centred": Wrapper(lambda x: x - x.mean(0)),
    "centred without gradient": Wrapper(lambda x: x - x.mean(0).detach()),
    "batch statistics": Wrapper(lambda x, layer: layer(x), nn.BatchNorm1d(4, track_running_stats=False)),
    "functional batch statistics": Wrapper(lambda x: functional.batch_norm(x, None, None, training=True)),
    "ranked": Wrapper(lambda x: x + x.argsort(0).argsort(0)),
    "gated": Wrapper(lambda x, gate: x + gate[0] * x.flip(0), create_zero_gate()),
    "on autograd": Wrapper(lambda x: (x.cumsum(0) + torch.randn(x.shape)).sort(dim=1).values),
}


def fit_module(module, **options):
    return CleaningForecaster(module=module, **{"members": 2, "epochs": 1, "random_state": 0, **options}).fit(
        X, X[:, 0]
    )


@pytest.mark.parametrize("name", MIXING)
def test_module_that_mixes_rows_is_refused(name):
    with pytest.raises(InputError, match="depends on the other rows"):
        fit_module(MIXING[name])


@pytest.mark.parametrize(
    "module",
    [
        Wrapper(lambda x, layer: layer(x), nn.BatchNorm1d(4)),
        Wrapper(lambda x, cell: cell(x[..., None])[0][:, -1], nn.GRU(1, 4, batch_first=True)),
        Wrapper(lambda x: x.tanh() if x.abs().max() > 50 else x),
        MIXING["centred"],  # as when it is loaded from a file
    ],
    ids=["running statistics", "sequence within a row", "rare branch", "saved"],
)
def test_outputs_do_not_depend_on_later_rows(module):
    network = OwnNetwork(module, 4, 1)
    weights, rows = torch.tensor(network.fresh_weights(1, np.random.default_rng(0))), torch.tensor(X[None, :10])
    changed_rows = torch.cat([rows[:, :5], 100 * rows[:, 5:]], dim=1)
    expected, actual = (network.forward(weights, batch, torch)[:, :5] for batch in (rows, changed_rows))
    torch.testing.assert_close(actual, expected)
    assert network.mixes_rows == (module is MIXING["centred"])


def create_shared_module(kind):
    first, second = nn.Linear(4, 4), nn.Linear(4, 4)
    if kind != "reused":
        second.weight = first.weight
    hidden_layers = {"reused": [first, first], "tied": [first, second], "both": [first, second, first]}[kind]
    return nn.Sequential(*(part for layer in hidden_layers for part in (layer, nn.Tanh())), nn.Linear(4, 1))


@pytest.mark.parametrize("kind", ["reused", "tied", "both"])
def test_shared_parameters_get_the_gradients_of_all_their_uses(kind):
    module, rows = create_shared_module(kind), torch.tensor(X, dtype=torch.float32)
    network = OwnNetwork(module, 4, 1)
    weights = nn.utils.parameters_to_vector(module.parameters()).detach()[:, None].requires_grad_()
    (actual,) = torch.autograd.grad(network.forward(weights, rows[None], torch).sum(), weights)
    expected = nn.utils.parameters_to_vector(torch.autograd.grad(module(rows).sum(), list(module.parameters())))
    torch.testing.assert_close(actual[:, 0], expected)


def test_module_with_shared_parameters_trains_and_reloads(tmp_path):
    torch.manual_seed(0)
    model = fit_module(create_shared_module("both"), epochs=60, linear=False)
    assert model.compiled_ and model.score(X, X[:, 0]) > 0.8
    model.save(tmp_path / "model.safetensors")
    loaded = CleaningForecaster.load(tmp_path / "model.safetensors", create_shared_module("both"))
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))

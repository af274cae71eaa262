"""Users' modules on the kernel, against torch's own gradients."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from allocator import CleaningForecaster
from allocator.forecast.cleaning.autograd import Eager
from allocator.forecast.cleaning.kernel import Fused
from allocator.forecast.cleaning.own_network import OwnNetwork
from allocator.forecast.cleaning.program import Writer
from allocator.forecast.cleaning.settings import CleaningSettings
from allocator.forecast.cleaning.training import Training

INPUTS = 8


class Made(nn.Module):
    """From some layers, and a function of the inputs and those."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def around(*middle, width=6):
    return nn.Sequential(nn.Linear(INPUTS, 6), *middle, nn.Linear(width, 1))


def applying(function, width=6):
    return around(Made(function), width=width)


def recurrent(kind, **options):
    cell = kind(2, 5, batch_first=True, **options)
    head = nn.Linear(10 if options.get("bidirectional") else 5, 1)
    return Made(lambda x, cell, head: head(cell(x.view(len(x), 4, 2))[0][:, -1]), cell, head)


def frozen_first():
    module = around(nn.Tanh())
    module[0].requires_grad_(False)
    return module


def written_in_place(x):
    y = torch.zeros_like(x)
    y[:, :3] = x[:, 3:].tanh()
    y[:, 2:] += x[:, :4]
    return y


def filled(x):
    y = torch.ones(len(x), 2, 3)
    y[:, 0] = x[:, :3]
    y[:, 0, 1] = 0
    y += x.view(-1, 2, 3)
    return y.flatten(1)


class FromZero(nn.Module):
    """Its own weights start at 0, where many functions have a kink."""

    def __init__(self, function):
        super().__init__()
        self.function, self.own = function, nn.Parameter(torch.zeros(6))

    def forward(self, x):
        return x * (1 + self.function(self.own))


class Remembering(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        self.last = self.layer(x)
        return self.last


class StraightThrough(torch.autograd.Function):
    generate_vmap_rule = True
    forward = staticmethod(lambda x: x.tanh())
    setup_context = staticmethod(lambda *_: None)
    backward = staticmethod(lambda _, gradient: gradient)


ACTIVATIONS = [
    *(nn.Tanh(), nn.ReLU(), nn.ReLU(inplace=True), nn.Sigmoid(), nn.LeakyReLU(0.1), nn.PReLU(), nn.ELU(0.7), nn.SELU()),
    *(nn.CELU(2), nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.Softplus(2), nn.Mish(), nn.ReLU6(), nn.Hardtanh()),
    *(nn.Hardswish(), nn.Hardsigmoid(), nn.Softsign(), nn.Tanhshrink(), nn.Softmax(-1), nn.Dropout(), nn.Identity()),
    *(nn.LayerNorm(6), nn.RMSNorm(6), nn.BatchNorm1d(6), nn.GroupNorm(2, 6)),
]
KINKS = {
    "clamp": lambda w: w.clamp(0, 1),
    "abs": torch.abs,
    "power": lambda w: w.abs() ** 1.5,
    "largest": lambda w: w.amax() + w.max(0).values - w.amin() - w.min(0).values / 2,
    "maximum": lambda w: torch.maximum(w, w.flip(0)),
    "deviation": torch.std,
    "norm": torch.norm,
    **{type(layer).__name__: layer for layer in (nn.Softplus(), nn.ReLU6(), nn.ELU(), nn.LeakyReLU())},
}
COMPILED = {
    **{f"{name} at 0": around(FromZero(function)) for name, function in KINKS.items()},
    "changing its input": nn.Sequential(nn.ReLU(inplace=True), nn.Linear(INPUTS, 1)),
    "filled": applying(filled),
    "remembering": Remembering(around(nn.Tanh())),
    "remembering LSTM": Remembering(recurrent(nn.LSTM)),
    "sums": applying(lambda x: x.cumsum(1).log_softmax(1) + functional.normalize(x) - x.logsumexp(1, True)),
    "embedding": around(Made(lambda x, table: x * table(torch.arange(6))[:, 0], nn.Embedding(6, 1))),
    "weight norm": around(nn.utils.parametrizations.weight_norm(nn.Linear(6, 6))),
    "adaptive": around(nn.Unflatten(1, (1, 6)), nn.AdaptiveMaxPool1d(3), nn.Flatten(), width=3),
    **{repr(layer): around(layer) for layer in ACTIVATIONS},
    "linear": nn.Linear(INPUTS, 1),
    "deep": around(nn.ReLU(), nn.Linear(6, 7, bias=False), nn.Tanh(), width=7),
    "frozen": frozen_first(),
    "GLU": around(nn.GLU(), width=3),
    "residual": Made(lambda x, a, b: b(x + a(x).relu()).squeeze(-1), nn.Linear(INPUTS, INPUTS), nn.Linear(INPUTS, 1)),
    "shared": Made(lambda x, a, b: b(a(a(x).tanh())), nn.Linear(INPUTS, INPUTS), nn.Linear(INPUTS, 1)),
    "arithmetic": applying(lambda x: torch.cat([(1 - x) ** 2, x.cos() / (2 + x.abs()), (x * x + 1) ** -0.7], 1), 18),
    "choices": applying(lambda x: torch.where(x <= 0.1, -x, x.clamp(0, 1)) + torch.maximum(x, x.flip(1))),
    "moments": applying(lambda x: (x - x.mean(1, keepdim=True)) / (1 + x.std(1, keepdim=True)) + x.amax(1)[:, None]),
    "with itself": applying(lambda x: (x.view(-1, 2, 3) @ x.view(-1, 2, 3).mT).flatten(1), 4),
    "in place": applying(written_in_place),
    "LSTM": recurrent(nn.LSTM),
    "GRU": recurrent(nn.GRU, num_layers=2, bidirectional=True),
    "RNN": recurrent(nn.RNN),
    "convolution": nn.Sequential(
        *(nn.Unflatten(1, (2, 4)), nn.Conv1d(2, 4, 3, padding=2, dilation=2, groups=2), nn.ReLU(), nn.MaxPool1d(2)),
        *(nn.Conv1d(4, 3, 2, padding=1), nn.AvgPool1d(2, 1), nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(3, 1)),
    ),
    "attention": nn.Sequential(
        *(nn.Unflatten(1, (2, 4)), nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), nn.Flatten(), nn.Linear(8, 1))
    ),
    "causal": applying(
        lambda x: functional.scaled_dot_product_attention(*[x.view(-1, 3, 2)] * 3, is_causal=True).flatten(1)
    ),
}
LEFT_TO_AUTOGRAD = {
    "a branch on values": applying(lambda x: x.tanh() if x.sum() > 0 else x),
    "its own gradient": applying(StraightThrough.apply),
    "a stopped gradient": applying(lambda x: x * x.detach()),
    "undefined where it is not chosen": applying(lambda x: torch.where(x > 0, x.log(), x)),
    "transposed": around(nn.Unflatten(1, (2, 3)), nn.ConvTranspose1d(2, 2, 3), nn.Flatten(), width=10),
    "a position": applying(lambda x: x - x.gather(1, x.max(1, keepdim=True).indices)),
    "chance": applying(lambda x: x + torch.randn(x.shape)),
    "an unknown operation": applying(lambda x: x.sort(dim=1).values),
}


def trained(network, loop, **settings):
    random = np.random.default_rng(0)
    data = random.standard_normal((12, INPUTS)), random.standard_normal((12, 1))
    settings = CleaningSettings(epochs=1, folds=0, learning_rate=0.01, **settings).completed()
    return Training(network, loop, 16, data, None, settings, random).run().state


@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_the_kernel_trains_a_module_as_autograd_does(name):
    network = OwnNetwork(COMPILED[name], INPUTS, 1)
    program = network.program()
    assert program is not None
    for settings in [{}, {"descent": "small_batch", "batch_size": 5}] if name in ("deep", "shared") else [{}]:
        loops = Fused(network, program), Eager(network, torch.device("cpu"))
        fused, eager = (trained(network, loop, averaging=False, **settings) for loop in loops)
        np.testing.assert_allclose(fused.weights, eager.weights, atol=3e-5)
        np.testing.assert_allclose(fused.corrections, eager.corrections, atol=3e-5)
        assert fused.corrections.any()


@pytest.mark.parametrize("name", LEFT_TO_AUTOGRAD)
def test_what_a_program_would_get_wrong_is_left_to_autograd(name):
    module, x = LEFT_TO_AUTOGRAD[name], np.random.default_rng(0).standard_normal((20, INPUTS))
    model = CleaningForecaster(module=module, members=2, epochs=1, random_state=0).fit(x, x[:, 0])
    assert not model.compiled_ and np.isfinite(model.predict(x)).all()


def test_tracing_leaves_torchs_switches_and_generator_alone():
    before = torch.backends.mkldnn.enabled, torch.backends.cuda.flash_sdp_enabled(), torch.get_rng_state().tolist()
    OwnNetwork(COMPILED["LSTM"], INPUTS, 1).program()
    after = torch.backends.mkldnn.enabled, torch.backends.cuda.flash_sdp_enabled(), torch.get_rng_state().tolist()
    assert before == after


def test_a_module_that_notes_things_down_can_be_copied_after_its_fit():
    x = np.random.default_rng(0).standard_normal((20, INPUTS))
    model = CleaningForecaster(module=COMPILED["remembering"], epochs=1, random_state=0).fit(x, x[:, 0])
    np.testing.assert_array_equal(model.predict(x), copy.deepcopy(model).predict(x))


def test_a_program_cannot_reach_beyond_its_memory():
    writer = Writer(12, 3)
    for vector in (writer.inputs, writer.inputs[[0, 1, 2, 2]] + 99):
        with pytest.raises(ValueError):
            writer.product(writer.weights.reshape(3, 4), vector)

"""A fitted `CleaningForecaster` as a torch module."""

import numpy as np
import torch
from torch import Tensor, nn

from allocator.forecast.cleaning.fitting import Parts
from allocator.forecast.cleaning.networks import Network


class Ensemble(nn.Module):
    """Maps (members, rows, inputs) to (members, rows, outputs), in the precision of the inputs."""

    def __init__(self, network: Network, weights: Tensor) -> None:
        super().__init__()
        self.network, self.weights = network, nn.Parameter(weights.contiguous())
        self.template = getattr(network, "template", None)  # a user's module is saved and moved with the weights

    @property
    def members(self) -> int:
        return self.weights.shape[1]

    def forward(self, x: Tensor) -> Tensor:
        return self.network.forward(self.weights.to(x.dtype), x, torch)


class ForecastModule(nn.Module):
    """A fitted ensemble with its `Parts`: (rows, inputs) to (rows, outputs), in the data's units."""

    input_scaling: Tensor
    target_scaling: Tensor
    line: Tensor

    def __init__(self, ensemble: Ensemble, positive: bool) -> None:
        super().__init__()
        self.ensemble, self.positive = ensemble, positive
        inputs, outputs = ensemble.network.inputs, ensemble.network.outputs
        self.register_buffer("input_scaling", torch.zeros(4, inputs, dtype=torch.float64))
        self.register_buffer("target_scaling", torch.zeros(4, outputs, dtype=torch.float64))
        self.register_buffer("line", torch.zeros(inputs + 1, outputs, dtype=torch.float64))

    def members(self, x: Tensor) -> Tensor:
        """(members, rows, outputs): every member's forecast."""
        return self._parts(x).forecasts(x, self._outputs, self.positive)

    def forward(self, x: Tensor) -> Tensor:
        return self.members(x).mean(dim=0)

    @torch.enable_grad()
    def relevance(self, x: Tensor) -> np.ndarray:
        """Each input's share of the networks' mean absolute slope on these rows."""
        rows, (_, _, low, high) = self._parts(x).scaled(x).float().requires_grad_(), self.input_scaling
        outputs = self._outputs(rows).sum(dim=(0, 1))
        slopes = torch.stack([torch.autograd.grad(output, rows, retain_graph=True)[0] for output in outputs])
        size = (slopes.abs().mean(dim=(0, 1)).double() * (high > low)).numpy()
        return size / max(size.sum(), 1e-300)

    def _parts(self, x: Tensor) -> Parts:
        return Parts(*(getattr(self, name).to(x.dtype) for name in Parts._fields))

    def _outputs(self, scaled: Tensor) -> Tensor:
        return self.ensemble(scaled.expand(self.ensemble.members, -1, -1))

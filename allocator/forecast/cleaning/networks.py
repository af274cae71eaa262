"""The shapes of networks. An ensemble's weights are one array, with a column for each member."""

from typing import Any

import numpy as np

from allocator.forecast.cleaning.program import Operation, Program, Writer


class Network:
    inputs: int
    outputs: int
    size: int  # the number of weights
    input_layer: tuple[int, int]  # the weights start with so many units of so many each, those on the inputs first

    def forward(self, weights: Any, x: Any, xp: Any) -> Any:
        """From (members, rows, inputs) to (members, rows, outputs). `xp` is the arrays' library."""
        raise NotImplementedError

    def program(self) -> Program | None:
        """The same for the kernel, if it can be written so."""
        raise NotImplementedError

    def fresh_weights(self, members: int, random: np.random.Generator) -> np.ndarray:
        raise NotImplementedError

    def prunable(self) -> np.ndarray:
        """True for each weight that is not a bias."""
        raise NotImplementedError


class TanhNetwork(Network):
    """One tanh layer and linear outputs. Each unit's bias follows its weights."""

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        self.inputs, self.hidden, self.outputs = inputs, hidden, outputs
        self.size, self.input_layer = hidden * (inputs + 1) + outputs * (hidden + 1), (hidden, inputs + 1)

    def forward(self, weights: Any, x: Any, xp: Any) -> Any:
        first, second = (layer.swapaxes(0, 2) for layer in self._layers(weights))
        return xp.tanh(x @ first[:, :-1] + first[:, -1:]) @ second[:, :-1] + second[:, -1:]

    def program(self) -> Program:
        writer = Writer(self.size, self.inputs)
        first, second = (layer[..., 0] for layer in self._layers(writer.weights))
        hidden = writer.single(
            Operation.TANH, writer.product(first, np.r_[writer.inputs, writer.constants(np.ones(1))])
        )
        return writer.finished(writer.product(second, np.r_[hidden, writer.constants(np.ones(1))]))

    def fresh_weights(self, members: int, random: np.random.Generator) -> np.ndarray:
        weights = random.standard_normal((self.size, members), dtype=np.float32)
        first, second = self._layers(weights)
        first[:, :-1] *= 0.7 / self.inputs**0.5
        second[:, :-1] *= 0.5 / self.hidden**0.5
        second[:, -1] = 0
        return weights

    def prunable(self) -> np.ndarray:
        flags = np.ones(self.size, dtype=bool)
        for layer in self._layers(flags):
            layer[:, -1] = False
        return flags

    def _layers(self, weights: Any) -> tuple[Any, Any]:
        """Views of shape (hidden, inputs + 1, members) and (outputs, hidden + 1, members)."""
        first, second = weights[: self.hidden * (self.inputs + 1)], weights[self.hidden * (self.inputs + 1) :]
        return first.reshape(self.hidden, self.inputs + 1, -1), second.reshape(self.outputs, self.hidden + 1, -1)

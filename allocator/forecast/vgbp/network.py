"""The recurrent FIR network."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional


class Shape(NamedTuple):
    inputs: int
    lags: int  # taps of each synapse from an input
    hidden: int
    feedback: int  # delayed taps from the hidden layer to itself
    output_taps: int  # taps of each synapse to an output
    outputs: int
    linear: int = 0  # 1 if the input taps also reach the outputs directly

    @property
    def taps(self) -> int:
        return self.lags * self.inputs

    @property
    def fan_in(self) -> int:
        return self.taps + self.feedback * self.hidden + 1

    @property
    def size(self) -> int:
        into_output = self.output_taps * self.hidden + self.linear * self.taps + 1
        return self.hidden * self.fan_in + self.outputs * into_output


class Layers(NamedTuple):
    """Views of a network's weights, a row for each unit. Taps run from oldest to newest."""

    taps: Any  # from the inputs to the hidden units
    loop: Any
    bias: Any
    read: Any  # from the hidden units to the outputs
    line: Any  # from the inputs to the outputs
    level: Any


def layers(shape: Shape, weights: np.ndarray | Tensor) -> Layers:
    border, read = shape.hidden * shape.fan_in, shape.output_taps * shape.hidden
    first, second = weights[:border].reshape(shape.hidden, shape.fan_in), weights[border:].reshape(shape.outputs, -1)
    hidden = first[:, : shape.taps], first[:, shape.taps : -1], first[:, -1]
    return Layers(*hidden, second[:, :read], second[:, read:-1], second[:, -1])


class RecurrentFIR(nn.Module):
    """Maps a sequence (steps, inputs) to (steps, outputs); output t uses inputs up to t, and needs `lags` of them.

    With `feedback=0` it is a tapped-delay network, and with `lags=1, feedback=1` a plain recurrent one.
    `layers` names the weights. The two scalings hold offsets and factors.
    With `root`, the network works on the square roots of its inputs and outputs; a negative root keeps its sign.
    """

    input_scaling: Tensor
    output_scaling: Tensor

    def __init__(self, shape: Shape, root: bool = False) -> None:
        super().__init__()
        self.shape, self.root = shape, root
        self.weights = nn.Parameter(torch.zeros(shape.size, dtype=torch.float64))
        for name, count in (("input_scaling", shape.inputs), ("output_scaling", shape.outputs)):
            self.register_buffer(name, torch.tensor([[0.0], [1.0]], dtype=torch.float64).repeat(1, count))

    def forward(self, inputs: Tensor, ahead: int = 0, bounds: Tensor | None = None) -> Tensor:
        """Rows without enough inputs are NaN. `ahead` more steps follow, each fed the output before it.

        `bounds`, (ahead + 1, 2, outputs), holds each output of that loop between a lowest and a highest value.
        """
        shape, net = self.shape, layers(self.shape, self.weights)
        x = (self._rooted(inputs.clamp_min(0) if self.root else inputs) - self.input_scaling[0]) / self.input_scaling[1]
        center, scale = self.output_scaling
        limits = None if bounds is None else (self._rooted(bounds) - center) / scale
        depth = max(shape.feedback, shape.output_taps)

        def windows(rows: Tensor, length: int) -> Tensor:
            return rows.unfold(0, length, 1).transpose(1, 2).flatten(1)

        def advance(states: Tensor, drive: Tensor) -> Tensor:
            return torch.tanh(drive + net.loop @ states[len(states) - shape.feedback :].flatten())

        def read(states: Tensor, taps: Tensor) -> Tensor:
            outputs = functional.linear(windows(states, shape.output_taps)[-len(taps) :], net.read, net.level)
            return outputs + taps @ net.line.T if shape.linear else outputs

        def held(output: Tensor, step: int) -> Tensor:
            return output if limits is None else output.clamp(*limits[step])

        taps = windows(x, shape.lags)
        drives = functional.linear(taps, net.taps, net.bias)
        recent = drives.new_zeros(depth, shape.hidden)
        if shape.feedback:
            rows = list(recent)
            for drive in drives:
                rows.append(advance(torch.stack(rows[-depth:]), drive))
            states = torch.stack(rows)
        else:
            states = torch.cat([recent, drives.tanh()])
        single = read(states, taps)
        outputs = [single.new_full((shape.lags - 1, shape.outputs), torch.nan), single[:-1], held(single[-1:], 0)]

        x, recent = x[-shape.lags :], states[-depth:]
        for step in range(1, ahead + 1):
            x = torch.cat([x[1:], outputs[-1]])
            recent = torch.cat([recent[1:], advance(recent, net.taps @ x.flatten() + net.bias)[None]])
            outputs.append(held(read(recent, x.view(1, -1)), step))
        result = center + scale * torch.cat(outputs)
        return result * result.abs() if self.root else result

    def _rooted(self, values: Tensor) -> Tensor:
        return values.sign() * values.abs().sqrt() if self.root else values


def fresh_weights(shape: Shape, random: np.random.Generator, spread: float = 1.5) -> np.ndarray:
    """Starting weights, with feedback weak enough to be stable."""
    weights = random.standard_normal(shape.size)
    net = layers(shape, weights)
    net.taps[:] *= spread / shape.taps**0.5
    net.loop[:] *= 0.2 / max(shape.feedback * shape.hidden, 1) ** 0.5
    net.bias[:] *= 0.7
    net.line[:] = 0
    for part in (net.read, net.level):
        part *= 0.2 / max(shape.output_taps * shape.hidden, 1) ** 0.5
    return weights


def averaged(members: Sequence[tuple[Shape, np.ndarray]], shares: np.ndarray, lags: int) -> tuple[Shape, np.ndarray]:
    """One wide network whose output is the members' weighted mean. They may differ in lags and hidden units."""
    shapes = [shape for shape, _ in members]
    wide = shapes[0]._replace(lags=max(lags, *(s.lags for s in shapes)), hidden=sum(s.hidden for s in shapes))
    weights, first = np.zeros(wide.size), 0
    whole = layers(wide, weights)
    for (shape, own), share in zip(members, shares, strict=True):
        part, units = layers(shape, own), first + np.arange(shape.hidden)
        loop, read = ((wide.hidden * np.arange(n)[:, None] + units).ravel() for n in (wide.feedback, wide.output_taps))
        whole.taps[units, -shape.taps :], whole.bias[units] = part.taps, part.bias
        whole.loop[np.ix_(units, loop)] = part.loop
        whole.read[:, read] = share * part.read
        whole.line[:, -shape.taps :] += share * part.line
        whole.level[:] += share * part.level
        first += shape.hidden
    return wide, weights

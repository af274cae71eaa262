"""Patterns a second under the unified rule, for a 39-20-1 network on one thread."""

import numpy as np
import torch
from common import seconds, table

from allocator import CleaningForecaster

ROWS, INPUTS, HIDDEN, RATE = 213, 39, 20, 0.01

random = np.random.default_rng(0)
X, Y = random.standard_normal((ROWS, INPUTS)), random.standard_normal(ROWS)
x, y = torch.tensor(X).float(), torch.tensor(Y).float()


def eager(epochs: int) -> None:
    """The loop that one would write first."""
    network = torch.nn.Sequential(torch.nn.Linear(INPUTS, HIDDEN), torch.nn.Tanh(), torch.nn.Linear(HIDDEN, 1))
    optimizer, corrections = torch.optim.SGD(network.parameters(), lr=RATE), torch.zeros_like(x)
    for _ in range(epochs):
        for t, k in zip(random.permutation(ROWS).tolist(), random.integers(ROWS, size=ROWS).tolist(), strict=True):
            pattern = (x[t] + corrections[t] - corrections[k]).requires_grad_()
            optimizer.zero_grad()
            (0.5 * (network(pattern) - y[t]) ** 2).backward()
            optimizer.step()
            corrections[t] = (1 - RATE) * corrections[t] - RATE * pattern.grad


def hand_batched(epochs: int, members: int = 256) -> None:
    """Many networks stacked, with gradients written by hand."""
    first, bias = torch.randn(members, INPUTS, HIDDEN) * 0.1, torch.zeros(members, 1, HIDDEN)
    second, offset = torch.randn(members, 1, HIDDEN) * 0.1, torch.zeros(members, 1, 1)
    corrections = torch.zeros(ROWS, members, 1, INPUTS)
    for _ in range(epochs):
        for t, k in zip(random.permutation(ROWS).tolist(), random.integers(ROWS, size=ROWS).tolist(), strict=True):
            pattern = x[t] + corrections[t] - corrections[k]
            hidden = torch.baddbmm(bias, pattern, first).tanh_()
            error = (hidden * second).sum(dim=2, keepdim=True) + offset - y[t]
            delta = error * second * (1 - hidden * hidden)
            corrections[t].mul_(1 - RATE).baddbmm_(delta, first.mT, alpha=-RATE)
            first.addcmul_(pattern.mT, delta, value=-RATE)
            bias.sub_(delta, alpha=RATE)
            second.addcmul_(error, hidden, value=-RATE)
            offset.sub_(error, alpha=RATE)


def ours(epochs: int, members: int) -> None:
    """A whole public `fit`, with its checks, scaling and diagnostics."""
    plain = {"folds": 0, "shrink": False, "sparsity": 0, "averaging": False, "noise_floor": 0}
    CleaningForecaster(members=members, epochs=epochs, learning_rate=RATE, cleaning=1, n_jobs=1, **plain).fit(X, Y)


def main() -> None:
    torch.set_num_threads(1)
    each = {
        "eager torch, 1 network": seconds(lambda: eager(10)) / (10 * ROWS),
        "hand-batched torch, 256 networks": seconds(lambda: hand_batched(5)) / (5 * ROWS * 256),
        "allocator, 32 networks (the default)": seconds(lambda: ours(300, 32)) / (300 * ROWS * 32),
        "allocator, 1 network": seconds(lambda: ours(300, 1)) / (300 * ROWS),
    }
    slow, batched, *_ = each.values()
    table(
        ["Training", "µs a pattern and network", "Times eager", "Times hand-batched"],
        ([name, f"{time * 1e6:.3f}", f"{slow / time:,.0f}", f"{batched / time:.2f}"] for name, time in each.items()),
    )


if __name__ == "__main__":
    main()

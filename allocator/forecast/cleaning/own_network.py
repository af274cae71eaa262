"""A user's torch module as a `Network`."""

import copy
import threading
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from allocator.errors import InputError
from allocator.forecast.cleaning import kernel, row_independence, tracing
from allocator.forecast.cleaning.lanes import WIDTH
from allocator.forecast.cleaning.networks import Network
from allocator.forecast.cleaning.program import Program

_GLOBAL_STATE = threading.Lock()  # torch has one generator, and one set of switches for its fast paths
_SEQUENCE_LAYERS = (nn.RNNBase, nn.RNNCellBase, nn.MultiheadAttention)
_PROBE_COUNT = 3
_PROBE_WEIGHT_NOISE = 0.2  # so that a gate which starts at 0 hides no connection between rows


def _map_parameter_aliases(module: nn.Module) -> dict[str, str]:
    """Return the first name of each trainable parameter, by the name of each attribute that holds it.

    A layer that is used twice is listed once: torch would replace its parameters twice, and fail to restore them.
    """
    names = {id(parameter): name for name, parameter in module.named_parameters()}
    return {
        alias: names[id(parameter)]
        for prefix, layer in module.named_modules()
        for alias, parameter in layer.named_parameters(prefix, recurse=False, remove_duplicate=False)
        if parameter.requires_grad
    }


class OwnNetwork(Network):
    """A module that maps (rows, inputs) to (rows, outputs).

    It runs in evaluation mode: the method's own noise takes the place of dropout, and a single pattern has no batch
    statistics. Parameters that do not require gradients stay as they are.
    """

    def __init__(self, module: nn.Module, inputs: int, outputs: int) -> None:
        if isinstance(module, torch.jit.ScriptModule) or any(map(nn.parameter.is_lazy, module.parameters())):
            raise InputError("module is scripted or has lazy layers. Pass a plain one, or call a lazy one once.")
        template = copy.deepcopy(module).float().cpu().eval()
        self.shapes = {name: value.shape for name, value in template.named_parameters() if value.requires_grad}
        if not self.shapes:
            raise InputError("module has no parameters to train.")
        self.aliases = _map_parameter_aliases(template)
        self.inputs, self.outputs, self.template = inputs, outputs, template.requires_grad_(False)
        self.size, first = sum(shape.numel() for shape in self.shapes.values()), next(iter(self.shapes.values()))
        self.input_layer = (first[0] if first[1:] == (inputs,) else 0, inputs)
        try:
            result = self._member(torch.from_numpy(self._current(template)), torch.zeros(2, inputs).float())
        except RuntimeError as error:
            raise InputError(f"module cannot take rows of {inputs} inputs: {error}") from error
        if not isinstance(result, Tensor):
            raise InputError(f"module returns a {type(result).__name__}, but it must return a tensor of outputs.")
        if (size := result.numel()) != 2 * outputs:
            raise InputError(f"module gives {size // 2} outputs a row, but y has {outputs}.")
        # Under vmap, attention believes that no gradient is needed, and takes a path that has none.
        self.vectorized = not any(isinstance(part, nn.MultiheadAttention) for part in template.modules())
        self.is_row_by_row = False
        try:
            self.forward(torch.zeros(self.size, 1), torch.zeros(1, 2, inputs), torch)
        except RuntimeError:  # vmap knows no recurrent layers and no branches on data
            self.vectorized = False
        # A branch may depend on a whole batch in a way that no probe triggers, so such a module gets single rows.
        may_branch = not self.vectorized and not any(isinstance(part, _SEQUENCE_LAYERS) for part in template.modules())
        self.mixes_rows = self._detect_row_mixing(compares_batches=not may_branch)
        self.is_row_by_row = may_branch or self.mixes_rows

    def validate_row_independence(self) -> None:
        """Raise `InputError` if the module mixes rows. One that was saved is still evaluated, on single rows."""
        if self.mixes_rows:
            raise InputError(
                "module's output for a row depends on the other rows of its batch, so its forecasts would see later "
                "dates. Dimension 0 of the input is the batch: give a recurrent or attention layer a sequence made of "
                "each row's own values, such as x.view(len(x), steps, -1) with batch_first=True, and take no "
                "statistic over dimension 0."
            )

    def forward(self, weights: Any, x: Any, xp: Any) -> Any:
        if self.is_row_by_row and x.shape[1] > 1:
            return torch.cat([self.forward(weights, row, xp) for row in x.split(1, dim=1)], dim=1)
        if self.vectorized:
            outputs = torch.vmap(self._member, in_dims=(1, 0))(weights.float(), x.float())
        else:
            pairs = zip(weights.float().T.contiguous(), x.float(), strict=True)
            outputs = torch.stack([self._member(*pair) for pair in pairs])
        return outputs.reshape(len(x), -1, self.outputs).to(x.dtype)

    def program(self) -> Program | None:
        """None unless the module can be traced, and its program gives torch's outputs and gradients."""
        with _GLOBAL_STATE:
            program = tracing.traced(copy.deepcopy(self)._member, self.size, self.inputs, self.outputs)
        return program if program is not None and self._agrees_with(program) else None

    def fresh_weights(self, members: int, random: np.random.Generator) -> np.ndarray:
        module, columns = copy.deepcopy(self.template), []
        resets = [reset for part in module.modules() if callable(reset := getattr(part, "reset_parameters", None))]
        with _GLOBAL_STATE, torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(random.integers(2**62)))
            for _ in range(members):
                for reset in resets:
                    reset()
                columns.append(self._current(module))
        return np.stack(columns, axis=1)

    def prunable(self) -> np.ndarray:
        return np.concatenate([np.full(shape.numel(), len(shape) > 1) for shape in self.shapes.values()])

    def _detect_row_mixing(self, compares_batches: bool) -> bool:
        random = np.random.default_rng(0)
        weights = self.fresh_weights(_PROBE_COUNT, random).T
        weights = (weights + random.normal(0, _PROBE_WEIGHT_NOISE, weights.shape)).astype(np.float32, order="C")
        functions = [partial(self._member, torch.from_numpy(probe_weights)) for probe_weights in weights]
        with _GLOBAL_STATE, torch.random.fork_rng(devices=[]), torch.no_grad():
            try:
                responses = [row_independence.responds_to_other_rows(f, self.inputs, random) for f in functions]
                # A single response may be a branch that the perturbation has flipped.
                return sum(responses) > 1 or (
                    compares_batches
                    and any(row_independence.differs_in_batches(f, self.inputs, random) for f in functions)
                )
            except (RuntimeError, ValueError, IndexError) as error:
                raise InputError(f"module must take any number of rows, down to one, but it fails: {error}") from error

    def _current(self, module: nn.Module) -> np.ndarray:
        return torch.cat([module.get_parameter(name).flatten() for name in self.shapes]).numpy()

    def _member(self, weights: Tensor, rows: Tensor) -> Tensor:
        """What the module notes down on itself is forgotten, so that each call starts alike and it can be copied."""
        parts = weights.split([shape.numel() for shape in self.shapes.values()])
        parameters = {name: part.view(self.shapes[name]) for name, part in zip(self.shapes, parts, strict=True)}
        parameters |= {alias: parameters[name] for alias, name in self.aliases.items()}
        before = [(part, vars(part).copy()) for part in self.template.modules()]
        try:
            return torch.func.functional_call(self.template, parameters, (rows.clone(),), tie_weights=False)
        finally:
            for part, attributes in before:
                part.__dict__ = attributes

    @torch.enable_grad()
    def _agrees_with(self, program: Program) -> bool:
        """A trace cannot see a gradient that the module defines for itself, or a value that changes between calls."""
        random, lane = np.random.default_rng(0), np.arange(WIDTH)
        # Kinks lie at round numbers, so some probes are at the starting weights, and some at inputs of 0.
        weights = self.fresh_weights(1, random) + (lane % 2 * random.normal(0, 0.05, (self.size, WIDTH))).astype("f")
        x = ((lane >= 4) * random.normal(0, 1.5, (self.inputs, WIDTH))).astype("f")
        ours = kernel.Fused(self, program).probe(weights, x)
        at = torch.tensor(weights, requires_grad=True), torch.tensor(x, requires_grad=True)
        outputs = self.forward(at[0], at[1].T[:, None], torch)[:, 0].T
        theirs = [outputs.detach(), *torch.autograd.grad(outputs.sum(), at, materialize_grads=True)]
        agrees, is_defined = np.ones(WIDTH, dtype=bool), np.isfinite(torch.cat(theirs).numpy()).all(axis=0)
        for own, other in zip(ours, map(Tensor.numpy, theirs), strict=True):
            tolerance = 1e-3 * np.abs(other[:, is_defined]).max(initial=0) + 1e-6
            agrees &= np.isclose(own, other, rtol=0, atol=tolerance).all(axis=0)
        # One probe may fall so near a kink that rounding decides the slope.
        is_finite = np.isfinite(np.vstack(ours)[:, is_defined]).all()
        return is_defined.sum() > WIDTH / 2 and is_finite and (is_defined & ~agrees).sum() <= 1

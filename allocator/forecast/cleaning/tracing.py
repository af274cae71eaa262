"""Writing a torch function down as a `Program`.

The function runs once, on tensors whose values are places in the program's memory. An operation that only moves
values about, such as a slice, moves their places just as well. One that computes writes instructions.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from allocator.forecast.cleaning.composites import COMPOSITES, FAR
from allocator.forecast.cleaning.program import Operation, Program, Writer

_MOVING = {
    *("_to_copy", "_unsafe_view", "cat", "clone", "copy", "embedding", "flip", "gather", "im2col", "index"),
    *("index_select", "reflection_pad1d", "repeat", "replication_pad1d", "roll", "squeeze", "stack", "t", "transpose"),
    *("unsafe_split", "unsafe_split_with_sizes", "unsqueeze"),
}
_BY_SHAPE = {"empty_like", "full_like", "new_empty", "new_full", "new_ones", "new_zeros", "ones_like", "zeros_like"}
_EXACT = (torch.float32, torch.float64)
_SINGLE = {name.lower(): operation for name, operation in Operation.__members__.items() if operation >= Operation.TANH}


def traced(function: Callable[[Tensor, Tensor], Tensor], weights: int, inputs: int, outputs: int) -> Program | None:
    """Of a function of flat weights and one row of inputs. None if it branches on values, or uses the unknown."""
    # Fused paths would hide the steps of recurrent layers and of attention.
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None), sdpa_kernel(SDPBackend.MATH), torch.enable_grad():
        try:
            tracer = _Tracer(writer := Writer(weights, inputs))
            arguments = tracer.marked(writer.weights).requires_grad_(), tracer.marked(writer.inputs[None])
            with tracer:
                result = function(*arguments)
            return writer.finished(tracer.places(result).reshape(outputs))
        except Exception:  # the user's code runs here; what it raises on real tensors, autograd will meet too
            return None


class _Tracer(TorchDispatchMode):
    """Knows the memory that holds places, all of which float32 has exactly. Any other tensor is a constant."""

    def __init__(self, writer: Writer) -> None:
        super().__init__()
        self.writer, self._marked = writer, dict[int, Tensor]()  # they are kept, so that no address is used again

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, which takes longer than a fit

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = function.overloadpacket.__name__, kwargs or {}
        in_place, name = name.endswith("_"), name.removesuffix("_")
        if not any(map(self._has_places, tree_leaves((args, kwargs)))):
            return function(*args, **kwargs)
        if in_place and not self._has_places(args[0]):
            self._turn_into_places(args[0])
        if name in _BY_SHAPE:
            return function(*args, **kwargs).nan_to_num()
        if function.is_view or name in _MOVING:
            return self._moved(function, args, kwargs)
        result = self._written(name, args, kwargs)
        with self:
            if result is None:
                result = COMPOSITES.get(name, function.decompose)(*args, **kwargs)
            if result is NotImplemented:
                raise NotImplementedError(f"There is no instruction for {name}.")
            return args[0].copy_(result) if in_place else result

    def marked(self, places: np.ndarray | Tensor) -> Tensor:
        tensor = places if isinstance(places, Tensor) else torch.tensor(np.array(places), dtype=torch.float32)
        if tensor.numel():
            self._marked[tensor.untyped_storage().data_ptr()] = tensor
        return tensor

    def places(self, value: Any) -> np.ndarray:
        values = value.detach().float().numpy() if isinstance(value, Tensor) else np.array(value)
        return values.astype(np.int64) if self._has_places(value) else self.writer.constants(np.clip(values, -FAR, FAR))

    def _has_places(self, value: Any) -> bool:
        return isinstance(value, Tensor) and value.untyped_storage().data_ptr() in self._marked

    def _turn_into_places(self, constant: Tensor) -> None:
        """All of its memory, which other views may share."""
        if constant.dtype not in _EXACT:
            raise NotImplementedError("Places do not fit into this type.")
        whole = torch.empty(0, dtype=constant.dtype).set_(constant.untyped_storage())
        self.marked(whole.copy_(torch.from_numpy(self.places(whole.nan_to_num()))))

    def _moved(self, function: Any, args: Any, kwargs: Any) -> Any:
        if kwargs.get("dtype") not in (None, *_EXACT):
            raise NotImplementedError("Places do not fit into this type.")

        def as_places(tensor: Tensor) -> Tensor:
            is_constant = tensor.is_floating_point() and not self._has_places(tensor)
            return self.marked(self.places(tensor)) if is_constant else tensor

        return tree_map_only(Tensor, self.marked, function(*tree_map_only(Tensor, as_places, args), **kwargs))

    def _written(self, name: str, args: Any, kwargs: Any) -> Tensor | None:
        """The result, if the operation is one of the program's own."""
        writer = self.writer
        if name in _SINGLE:
            return self.marked(writer.single(_SINGLE[name], self.places(args[0])))
        if name not in ("add", "mul", "mm", "gt"):
            return None
        left, right = map(self.places, args)
        if name == "mm":
            return self.marked(np.array([writer.product(right.T, row) for row in left]))
        if (factor := -1 if name == "gt" else kwargs.get("alpha", 1)) != 1:
            right = writer.paired(Operation.MULTIPLY, right, self.places(factor))
        result = writer.paired(Operation.MULTIPLY if name == "mul" else Operation.ADD, left, right)
        return self.marked(writer.single(Operation.STEP, result) if name == "gt" else result)

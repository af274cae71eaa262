"""What the neural forecasters share on torch: one thread, and saving without pickle."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors
import safetensors.torch
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from allocator.errors import InputError
from allocator.storage import write_files

MODEL_FORMAT = 2


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep torch's sums in one order, so that no result depends on the number of cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class StoredEstimator(BaseEstimator):
    """An estimator whose fitted state is a torch module, `module_`, and arrays and numbers named `*_`."""

    module_: Any

    def _blank_module(self) -> torch.nn.Module:
        """A module of the fitted shape, for `load` to fill."""
        raise NotImplementedError

    def _upgrade(self, state: dict[str, torch.Tensor]) -> None:
        """Add what format 1 lacks to the fitted attributes and to the module's `state`."""
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file: the arrays, and the settings as JSON."""
        check_is_fitted(self)
        tensors = {f"module_.{name}": value for name, value in self.module_.state_dict().items()}
        fitted = {name: value for name, value in vars(self).items() if name.endswith("_") and name != "module_"}
        for name, value in list(fitted.items()):
            if isinstance(value, np.ndarray) and value.dtype != object:
                tensors[name] = torch.tensor(fitted.pop(name))
        settings = self.get_params(deep=False)
        own_module = settings.pop("module", None) is not None
        if not isinstance(settings["random_state"], int | np.integer):
            settings["random_state"] = None
        header = {
            "format": MODEL_FORMAT,
            "class": type(self).__name__,
            "own_module": own_module,
            "settings": settings,
            "fitted": fitted,
        }
        text = json.dumps(header, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))
        tensors = {name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()}
        write_files(Path(path).parent, {Path(path).name: safetensors.torch.save(tensors, {"allocator": text})})

    @classmethod
    def load(cls, path: str | os.PathLike[str], module: torch.nn.Module | None = None) -> Self:
        """Read what `save` wrote, onto the CPU. Files hold no code, so a `module` of your own is passed again."""
        try:
            with safetensors.safe_open(path, framework="pt") as file:
                header = json.loads((file.metadata() or {})["allocator"])
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            if header["format"] > MODEL_FORMAT:
                raise InputError(f"{path} has model format {header['format']}. Upgrade allocator to read it.")
            if header["class"] != cls.__name__:
                raise InputError(f"{path} holds a {header['class']}, not a {cls.__name__}.")
            if header["own_module"] != (module is not None):
                raise InputError(f"{path} needs `module` if, and only if, the model was trained with one.")
            model = cls(**header["settings"], **({} if module is None else {"module": module}))
            for name, value in header["fitted"].items():
                setattr(model, name, np.array(value, dtype=object) if name == "feature_names_in_" else value)
            for name in [name for name in tensors if not name.startswith("module_.")]:
                setattr(model, name, tensors.pop(name).numpy())
            state = {name.removeprefix("module_."): tensor for name, tensor in tensors.items()}
            if header["format"] == 1:
                model._upgrade(state)
            model.module_ = model._blank_module()
            model.module_.load_state_dict(state)
        except InputError:
            raise
        except (OSError, KeyError, TypeError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
            raise InputError(f"{path} cannot be read as a saved {cls.__name__}: {error}") from error
        return model

"""The thesis's two architectures (5.1): one head whose last layer expands, or a new head for each sequence.

All heads have one shape, so each layer is one tensor with a row for each head, and runs as one product.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from cl_perception.learners.settings import RecallSettings
from cl_perception.learners.training import Tensors, xavier

ACTIVATE: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": lambda values: values,
    "relu": functional.relu,
    "siren": torch.sin,
    "elu": functional.elu,
    "selu": functional.selu,
    "crelu": lambda values: torch.cat([values, -values], -1).relu(),
}
_NORM_STARTS = {"mean": 0.0, "variance": 1.0, "scale": 1.0, "shift": 0.0}
_TRAINED = ("weight", "bias", "scale", "shift")


class Network:
    def __init__(self, settings: RecallSettings, tensors: Tensors, device: torch.device) -> None:
        self._settings, self.tensors, self._device = settings, tensors, device

    @property
    def sequence(self) -> Tensor:
        """For each output, which of the sequences that brought new categories added it."""
        return self.tensors.get("output.sequence", torch.empty(0, dtype=torch.int64, device=self._device))

    @property
    def trained(self) -> Tensors:
        return {name: tensor for name, tensor in self.tensors.items() if name.endswith(_TRAINED)}

    def __call__(self, features: Tensor, training: bool = False) -> Tensor:
        values = features[:, None]  # rows x heads x units
        for layer in range(self._settings.layers):
            values = self._hidden(layer, values, training)
        weight = self.tensors["output.weight"]
        outputs = values[:, 0] @ weight.T if values.shape[1] == 1 else (values[:, self.sequence] * weight).sum(2)
        return self._normalised("output", outputs + self.tensors["output.bias"], training)

    def grow(self, categories: int, features: int, generator: torch.Generator) -> None:
        settings, first, inputs = self._settings, not self.tensors, features
        added = {"output.sequence": torch.full((categories,), 0 if first else int(self.sequence[-1]) + 1)}
        for layer in range(settings.layers):
            units = max(settings.width >> layer, min(settings.width, 8))
            if first or settings.heads:
                weight = self._hidden_weight(layer, units, inputs, generator)
                added |= self._new_layer(f"hidden{layer}", weight[None], settings.batch_norm in ("core", "everywhere"))
            inputs = 2 * units if settings.activation == "crelu" else units
        if not first and settings.start != "random":
            model = slice(0, 1) if settings.start == "first" else slice(-1, None)
            added |= {name: self.tensors[name][model] for name in added if name.startswith("hidden")}
        weight = xavier(categories, inputs, generator)
        added |= self._new_layer("output", weight, settings.batch_norm in ("last", "everywhere"))
        if settings.loss == "regression":  # an output that starts outside the clip never gets a gradient
            added["output.weight"] *= 0.1
            added["output.bias"] += 0.2
        for name, rows in added.items():
            self.tensors[name] = (
                rows.to(self._device) if first else torch.cat([self.tensors[name], rows.to(self._device)])
            )

    def rate_factors(self, taught: Tensor) -> Tensors:
        """Equation 5.14 for each row of each trained tensor: q to the power of its age. What is `taught` has none."""
        by_output = self._settings.q ** (self.sequence[-1] - self.sequence).float()
        by_output[taught] = 1
        heads = int(self.sequence[-1]) + 1
        by_head = by_output.new_zeros(heads).scatter_reduce(0, self.sequence, by_output, "amax")
        return {
            name: (by_output if name.startswith("output") else by_head)[: len(tensor)].view(
                -1, *[1] * (tensor.ndim - 1)
            )
            for name, tensor in self.trained.items()
        }

    def _hidden(self, layer: int, values: Tensor, training: bool) -> Tensor:
        settings, name = self._settings, f"hidden{layer}"
        weight, bias = self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"]
        if layer == 0:
            values = (values[:, 0] @ weight.flatten(0, 1).T).unflatten(1, bias.shape) + bias
        else:
            values = torch.einsum("rhi,hui->rhu", values, weight) + bias
        if not settings.activation_first:
            values = self._normalised(name, values, training)
        if settings.activation == "siren":
            values = values * (settings.hidden_omega if layer else settings.first_omega)
        values = ACTIVATE[settings.activation](values)
        return self._normalised(name, values, training) if settings.activation_first else values

    def _normalised(self, name: str, values: Tensor, training: bool) -> Tensor:
        if f"{name}.mean" not in self.tensors:
            return values
        mean, variance, scale, shift = (self.tensors[f"{name}.{part}"].view(-1) for part in _NORM_STARTS)
        training = training and len(values) > 1
        return functional.batch_norm(values.flatten(1), mean, variance, scale, shift, training).view(values.shape)

    def _hidden_weight(self, layer: int, units: int, inputs: int, generator: torch.Generator) -> Tensor:
        if self._settings.activation != "siren":
            return xavier(units, inputs, generator)
        bound = (6 / inputs) ** 0.5 / self._settings.hidden_omega if layer else 1 / inputs
        return torch.empty(units, inputs).uniform_(-bound, bound, generator=generator)

    def _new_layer(self, name: str, weight: Tensor, normalised: bool) -> Tensors:
        bias = torch.zeros(weight.shape[:-1])
        doubled = name != "output" and self._settings.activation == "crelu" and self._settings.activation_first
        norm = {part: bias.tile(1 + doubled) + start for part, start in _NORM_STARTS.items() if normalised}
        return {f"{name}.{part}": tensor for part, tensor in ({"weight": weight, "bias": bias} | norm).items()}

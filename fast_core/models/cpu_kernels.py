"""Faster frozen linear layers on a CPU, with weights laid out once for oneDNN instead of on every call.

The layout is what takes the time in the small products of decoding. These operators are the ones that
`torch.compile` uses, without its minutes of compiling. They are not public, which is one reason torch is pinned.
"""

import platform
from functools import partial
from typing import Any

import torch

MOST_BYTES = (
    2 * 2**30
)  # The laid-out weights are a second copy, which a larger model should not pay for.
USUAL_ROWS = 64


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, inputs: torch.Tensor, layer: torch.nn.Linear, laid_out: torch.Tensor
    ) -> torch.Tensor:
        context.layer = layer
        return torch.ops.mkldnn._linear_pointwise(inputs, laid_out, layer.bias, "none", [], "")

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple:
        return gradient @ context.layer.weight, None, None


def _forward(layer: torch.nn.Linear, laid_out: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
    if not inputs.numel():
        return torch.nn.functional.linear(inputs, layer.weight, layer.bias)
    return _Linear.apply(inputs, layer, laid_out)


def speed_up(network: torch.nn.Module) -> None:
    """Does nothing where it is not known to help. The network's weights must never change afterwards."""
    layers = [module for module in network.modules() if type(module) is torch.nn.Linear]
    weights = [layer.weight for layer in layers]
    if (
        platform.machine() in ("x86_64", "AMD64")
        and torch.backends.mkldnn.is_available()
        and all(weight.is_cpu and weight.dtype == torch.float32 for weight in weights)
        and sum(weight.nbytes for weight in weights) <= MOST_BYTES
    ):
        for layer in layers:
            laid_out = torch.ops.mkldnn._reorder_linear_weight(layer.weight, USUAL_ROWS)
            layer.forward = partial(_forward, layer, laid_out)  # type: ignore[method-assign]

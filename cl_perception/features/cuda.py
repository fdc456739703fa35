"""Runs the networks on a GPU: half precision, each replayed as one CUDA graph."""

import threading
from collections.abc import Sequence

import torch
from timm.models import MobileNetV3, VisionTransformer

from cl_perception.arrays import Floats
from cl_perception.features.network import NETWORKS, example_inputs
from cl_perception.features.recipes import Recipe


class CudaRuntime:
    device = "cuda"
    batch_size = 8  # always padded to this, so that a crop meets the same kernels whatever comes with it

    def __init__(self, recipe: Recipe) -> None:
        self._lock = threading.Lock()
        self._graphs = {
            name: _Graph(network(recipe), example_inputs(name, self.batch_size)) for name, network in NETWORKS.items()
        }

    def run(self, network: str, inputs: dict[str, Floats]) -> Sequence[Floats]:
        with self._lock:
            return self._graphs[network].replay(inputs)


def in_half_precision(network: torch.nn.Module) -> torch.nn.Module:
    for part in network.children():
        if isinstance(part, MobileNetV3 | VisionTransformer):
            part.half()  # the pooling around them stays in single precision
    return network.eval()


class _Graph:
    def __init__(self, network: torch.nn.Module, inputs: dict[str, torch.Tensor]) -> None:
        self._network = in_half_precision(network).cuda()
        self._inputs = {name: tensor.cuda() for name, tensor in inputs.items()}
        self._graph = torch.cuda.CUDAGraph()
        warm_up = torch.cuda.Stream()
        warm_up.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(warm_up):
            for _ in range(3):
                self._network(**self._inputs)
        with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
            self._outputs = self._network(**self._inputs)

    def replay(self, inputs: dict[str, Floats]) -> list[Floats]:
        count = len(inputs["pixels"])
        for name, array in inputs.items():
            self._inputs[name][:count].copy_(torch.from_numpy(array))
        self._graph.replay()
        return [output[:count].cpu().numpy() for output in self._outputs]

"""What the learners that train by gradient share."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from cl_perception.arrays import Pixels
from cl_perception.learners.base import Taught
from cl_perception.learners.progress import DivergedError
from cl_perception.memory.lesson import Arrays, Memory

Tensors = dict[str, Tensor]
PICTURES_AT_ONCE = 32


def torch_device(device: str, threads: int | None) -> torch.device:
    if threads is not None and threads > 0:
        torch.set_num_threads(threads)
    return torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")


def seeded(seed: int, memory: Memory) -> torch.Generator:
    """Another stream for each sequence, and the same on every run."""
    return torch.Generator().manual_seed(seed << 32 | len(memory.lessons))


def targets_of(sequence: Taught, memory: Memory, rows: list[int]) -> Tensor:
    """Each row's output. Outputs are in the order first taught, which renaming does not change."""
    labels = list(dict.fromkeys(memory.labels + [lesson.label for lesson, _ in sequence]))
    outputs = np.array([labels.index(lesson.label) for lesson, _ in sequence], np.int64)
    return torch.from_numpy(outputs.repeat(rows))


def batches(count: int, size: int, epochs: int, generator: torch.Generator) -> Iterator[Tensor]:
    """Shuffled, and alike in size: a last batch of one would upset a batch norm."""
    for _ in range(epochs):
        yield from torch.randperm(count, generator=generator).tensor_split(max(1, -(-count // size)))


def xavier(outputs: int, inputs: int, generator: torch.Generator) -> Tensor:
    return torch.nn.init.xavier_uniform_(torch.empty(outputs, inputs), generator=generator)


def standardised(pixels: Pixels, size: int, config: Mapping, device: torch.device) -> Tensor:
    """From RGB bytes to what a timm model with this `pretrained_cfg` was trained on."""
    pictures = torch.tensor(pixels, device=device).permute(0, 3, 1, 2) / 255
    if pictures.shape[2] != size:
        pictures = torch.nn.functional.interpolate(pictures, size, mode="bilinear", antialias=True)
    mean, deviation = (torch.tensor(config[name], device=device)[:, None, None] for name in ("mean", "std"))
    return (pictures - mean) / deviation


def as_tensors(arrays: Arrays, device: torch.device) -> Tensors:
    return {name: torch.tensor(array, device=device) for name, array in arrays.items()}


def as_arrays(tensors: Mapping[str, Tensor]) -> Arrays:
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise DivergedError("The training diverged, and nothing has changed: give the learner a lower rate.")
    return {name: tensor.detach().cpu().contiguous().numpy() for name, tensor in tensors.items()}

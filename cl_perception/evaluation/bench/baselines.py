"""The usual stack: ResNet-50, a crop at a time."""

import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace

import cv2
import torch

from cl_perception.arrays import Floats, Pixels
from cl_perception.features.network import Standardise, pretrained
from cl_perception.features.recipes import RESNET


def eager_resnet(threads: int, device: str = "cpu") -> Callable[[Pixels], int]:
    torch.set_num_threads(threads)
    network = pretrained(RESNET).to(device)
    standardise = Standardise(network.pretrained_cfg).to(device)

    @torch.inference_mode()
    def name(crop: Pixels) -> int:
        return int(network(standardise(_batch_of(crop).to(device)).contiguous()).argmax())

    return name


def int8_resnet(samples: Sequence[Pixels]) -> Callable[[Pixels], int]:
    """Statically quantised, on one thread of ONNX Runtime."""
    import onnxruntime
    from onnxruntime.quantization import QuantFormat, QuantType, quant_pre_process, quantize_static

    network = pretrained(RESNET)
    standardise = Standardise(network.pretrained_cfg)

    def feed(crop: Pixels) -> dict[str, Floats]:
        return {"image": standardise(_batch_of(crop)).contiguous().numpy()}

    feeds, options = map(feed, samples), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exact, quantised = Path(scratch, "exact.onnx"), Path(scratch, "int8.onnx")
        torch.onnx.export(network, (torch.zeros(1, 3, 224, 224),), exact, input_names=["image"], dynamo=False)
        reader = SimpleNamespace(get_next=lambda: next(feeds, None))
        quant_pre_process(exact, exact, skip_symbolic_shape=True)
        quantize_static(exact, quantised, reader, QuantFormat.QOperator, activation_type=QuantType.QUInt8)
        session = onnxruntime.InferenceSession(quantised, options, ["CPUExecutionProvider"])
    return lambda crop: int(session.run(None, feed(crop))[0].argmax())


def _batch_of(crop: Pixels) -> torch.Tensor:
    return torch.from_numpy(cv2.resize(crop, (224, 224))[None])

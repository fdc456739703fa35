"""Exports a recipe's networks to ONNX with int8 weights. It runs as a process of its own, to keep torch out."""

import sys
import tempfile
import warnings
from pathlib import Path

import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic

from cl_perception.errors import PerceptionError
from cl_perception.features.network import NETWORKS, example_inputs
from cl_perception.features.recipes import RECIPES
from cl_perception.features.weights import write_whole


def export(network: torch.nn.Module, inputs: dict[str, torch.Tensor], target: Path) -> None:
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        exact, quantised = Path(scratch, "exact.onnx"), Path(scratch, "int8.onnx")
        torch.onnx.export(
            network.eval(), tuple(inputs.values()), exact, input_names=list(inputs), opset_version=17, dynamo=False
        )
        layers = [n.name for n in onnx.load(exact).graph.node if "/attn/" in n.name or "/mlp/" in n.name]
        # Seven-bit weights cannot saturate on processors without VNNI, so a memory means the same on all of them.
        quantize_dynamic(
            exact, quantised, ["MatMul"], per_channel=True, reduce_range=True,
            weight_type=QuantType.QInt8, nodes_to_quantize=layers or ["none"],
        )  # fmt: skip
        write_whole(target, quantised.read_bytes())


def main(recipe: str, folder: str) -> None:
    warnings.simplefilter("ignore")
    try:
        for name, network in NETWORKS.items():
            export(network(RECIPES[recipe]), example_inputs(name, 1), Path(folder, f"{name}.onnx"))
    except PerceptionError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Exports a recipe's network to ONNX with int8 weights. It runs as a process of its own, to keep torch out."""

import sys
import tempfile
import warnings
from pathlib import Path

import torch
from onnxruntime.quantization import QuantType, quantize_dynamic

from cl_perception.errors import PerceptionError
from cl_perception.features.network import Describer
from cl_perception.features.recipes import CROP_PX, REGION_CELLS, Recipe


def export(network: torch.nn.Module, inputs: dict[str, torch.Tensor], target: Path) -> None:
    import onnx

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
        quantised.replace(target)


def main(recipe_json: str, target: str) -> None:
    warnings.simplefilter("ignore")
    inputs = {
        "pixels": torch.zeros(1, CROP_PX, CROP_PX, 3, dtype=torch.uint8),
        "region": torch.ones(1, REGION_CELLS, REGION_CELLS),
        "masked": torch.zeros(1, 1),
    }
    try:
        export(Describer(Recipe.from_json(recipe_json)), inputs, Path(target))
    except PerceptionError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])

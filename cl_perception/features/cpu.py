"""Runs the networks on the processor: ONNX Runtime, one picture at a time, one thread each."""

import logging
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import onnxruntime

from cl_perception.arrays import Floats
from cl_perception.errors import SetupError
from cl_perception.features.recipes import Recipe

NETWORKS = ("describer", "scanner")


class CpuRuntime:
    device = "cpu"
    batch_size = 1  # int8 scales are chosen for each batch, so a neighbour would change a crop's features

    def __init__(self, recipe: Recipe, cache: Path) -> None:
        files = {network: cache / f"{network}.onnx" for network in NETWORKS}
        if not all(file.exists() for file in files.values()):
            _export(recipe, cache)
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        try:
            self._sessions = {
                network: onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
                for network, file in files.items()
            }
        except Exception as error:  # ONNX Runtime's errors share no base
            raise SetupError(f"Cannot load the cached networks. Delete {cache} and start again. ({error})") from error

    def run(self, network: str, inputs: dict[str, Floats]) -> Sequence[Floats]:
        return self._sessions[network].run(None, inputs)


def _export(recipe: Recipe, cache: Path) -> None:
    logging.getLogger(__name__).warning("First start: preparing the %r backbone, which takes a minute.", recipe.name)
    command = [sys.executable, "-m", "cl_perception.features.export", recipe.name, str(cache)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        raise SetupError(f"Cannot prepare the {recipe.name!r} backbone: {reason}")

"""Where the pretrained weights come from: a folder, or the hub at a pinned revision."""

import os
from pathlib import Path

from cl_perception.errors import SetupError
from cl_perception.features.recipes import Weights

FOLDER_VARIABLE = "CL_PERCEPTION_WEIGHTS"
FILE_NAME = "model.safetensors"


def weights_file(weights: Weights) -> Path:
    if folder := os.environ.get(FOLDER_VARIABLE):
        path = Path(folder).expanduser() / weights.model / FILE_NAME
        if not path.is_file():
            raise SetupError(f"{FOLDER_VARIABLE} is set, but {path} does not exist.")
        return path

    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    try:
        # Given a commit, the hub's client answers from its cache without touching the network.
        return Path(hf_hub_download(f"timm/{weights.model}", FILE_NAME, revision=weights.revision))
    except OSError as error:
        raise SetupError(
            f"Cannot download timm/{weights.model}. Connect to the internet once, "
            f"or set {FOLDER_VARIABLE} to a folder that holds {weights.model}/{FILE_NAME}. ({error})"
        ) from error

"""Reads a benchmark as its authors distribute it. The layout tells which one it is."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from cl_perception.arrays import Pixels
from cl_perception.errors import InputError
from cl_perception.evaluation.continual.extras import optional
from cl_perception.evaluation.continual.samples import Benchmark, Sample
from cl_perception.evaluation.datasets import PictureSet
from cl_perception.inputs import as_image
from cl_perception.media.pictures import is_picture, read_picture

CORE50_TEST_SESSIONS = ("s3", "s7", "s10")
COIL_LAST_TAUGHT_ANGLE = 60
COIL_TEST_ANGLES = range(100, 311, 30)

Split = tuple[list[Sample], list[Sample]]


def read_benchmark(folder: Path) -> Benchmark:
    for reader in (_picture_folders, _core50, _coil100, _hows, _openloris):
        teach, test = reader(folder)
        if teach:
            labels = {sample.label for sample in teach}
            if not (test := [sample for sample in test if sample.label in labels]):
                raise InputError(f"{folder} has no test picture of a category that it teaches.")
            return Benchmark(folder.resolve().name, teach, test)
    raise InputError(
        f"{folder} holds neither teach/LABEL/ and test/LABEL/, nor CORe50, COIL-100, HOWS-CL-25 or OpenLORIS-Object."
    )


def read_pixels(path: Path) -> Pixels:
    if path.suffix != ".hdf5":
        return read_picture(path)
    try:
        with optional("h5py", "compare").File(path) as container:
            return as_image(np.asarray(container["colors"]).astype(np.uint8))
    except (OSError, KeyError) as error:
        raise InputError(f"Cannot read the colours of {path}: {error}") from error


def _picture_folders(folder: Path) -> Split:
    if not (folder / "teach").is_dir():
        return [], []
    pictures = PictureSet.read(folder)
    teach = [Sample(path, label) for label, paths in pictures.teach.items() for path in paths]
    return teach, [Sample(path, label) for path, label in pictures.test]


def _core50(folder: Path) -> Split:
    """sSESSION/oOBJECT/C_SESSION_OBJECT_FRAME.png"""
    paths = _in_order(folder.glob("s*/o*/C_*.png"))
    samples = [Sample(path, path.parent.name, path.parents[1].name) for path in paths]
    return (
        [sample for sample in samples if sample.condition not in CORE50_TEST_SESSIONS],
        [sample for sample in samples if sample.condition in CORE50_TEST_SESSIONS],
    )


def _coil100(folder: Path) -> Split:
    """objOBJECT__ANGLE.png. Its authors give no split: this one teaches a short clip, and tests on far views."""
    names = [(path, re.fullmatch(r"(obj\d+)__(\d+)", path.stem)) for path in _in_order(folder.glob("obj*__*"))]
    views = [(Sample(path, name[1]), int(name[2])) for path, name in names if name and is_picture(path)]
    return (
        [sample for sample, angle in views if angle <= COIL_LAST_TAUGHT_ANGLE],
        [sample for sample, angle in views if angle in COIL_TEST_ANGLES],
    )


def _hows(folder: Path) -> Split:
    """Sequences/training_N.txt and validation_N.txt list Images/CATEGORY/INSTANCE/SCENE/VIEW.hdf5."""

    def listed(part: str) -> list[Sample]:
        lists = _in_order(folder.glob(f"[Ss]equences/{part}_[0-9].txt"))
        lines = [line.strip() for each in lists for line in each.read_text("utf-8", "replace").splitlines()]
        paths = [folder.joinpath(*Path(line).parts[-5:]) for line in lines if line]
        if strays := [line for line in lines if line and len(Path(line).parts) < 5]:
            raise InputError(f"{folder} lists {strays[0]!r}, which is not Images/CATEGORY/INSTANCE/SCENE/VIEW.hdf5.")
        return [Sample(path, path.parents[2].name) for path in paths]

    return listed("training"), listed("validation")


def _openloris(folder: Path) -> Split:
    """train/FACTOR/segmentN/OBJECT/*.jpg, and test/ likewise."""

    def found(part: str) -> list[Sample]:
        paths = _in_order(filter(is_picture, folder.glob(f"{part}/*/segment*/*/[!.]*")))
        return [Sample(path, path.parent.name, "/".join(path.parts[-4:-2])) for path in paths]

    return found("train"), found("test")


def _in_order(paths: Iterable[Path]) -> list[Path]:
    """With 2 before 10."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(12), str(path)))

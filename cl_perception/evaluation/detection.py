"""Measures `detect` on whole frames, with each object taught on its own from its boxes."""

import contextlib
import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from tqdm import tqdm

from cl_perception.errors import SetupError
from cl_perception.evaluation.datasets import SceneSet
from cl_perception.evaluation.recognition import Figure
from cl_perception.media.pictures import read_picture
from cl_perception.memory.labels import clean_label
from cl_perception.recognizer import Recognizer


def measure_detection(scenes: SceneSet, recognizer: Recognizer) -> Iterator[Figure]:
    teach_from_boxes(scenes, recognizer)
    frames = scenes.test["images"]
    yield from _score(scenes, recognizer, [[frame] for frame in frames], "")
    half = len(frames) // 2
    pairs = [[a, b] for a, b in zip(frames[:half], frames[half:], strict=False) if a["height"] == b["height"]]
    if pairs:
        yield from _score(scenes, recognizer, pairs, "two frames side by side: ")


def teach_from_boxes(scenes: SceneSet, recognizer: Recognizer) -> None:
    paths = {frame["id"]: scenes.folder / "teach" / frame["file_name"] for frame in scenes.teach["images"]}
    for category in tqdm(scenes.teach["categories"], f"{scenes.name}: teaching", leave=False, disable=None):
        own = [a for a in scenes.teach["annotations"] if a["category_id"] == category["id"] and not a.get("iscrowd")]
        if own:
            images = (read_picture(paths[each["image_id"]]) for each in own)
            recognizer.learn(category["name"], images, boxes=[each["bbox"] for each in own])


def _score(scenes: SceneSet, recognizer: Recognizer, rows: list[list[dict]], prefix: str) -> Iterator[Figure]:
    ids = {clean_label(category["name"]): category["id"] for category in scenes.test["categories"]}
    truth, found = [], []
    for index, row in enumerate(tqdm(rows, f"{scenes.name}: testing", leave=False, disable=None)):
        images = [read_picture(scenes.folder / "test" / frame["file_name"]) for frame in row]
        lefts = dict(zip((frame["id"] for frame in row), (0, images[0].shape[1]), strict=False))
        for each in (each for each in scenes.test["annotations"] if each["image_id"] in lefts):
            x, y, width, height = each["bbox"]
            moved = {"image_id": index, "bbox": [x + lefts[each["image_id"]], y, width, height], "area": width * height}
            truth.append({"iscrowd": 0} | each | moved)
        found += [
            {
                "image_id": index,
                "category_id": ids[each.closest],
                "bbox": list(each.box),
                "score": each.score,
                "named": each.label,
            }
            for each in recognizer.detect(np.hstack(images))
            if each.closest in ids
        ]
    dataset = {"images": [{"id": index} for index in range(len(rows))], "categories": scenes.test["categories"]}
    yield prefix + "AP50", [_evaluate(dataset, truth, found)[0]]
    average_precision, right, wrong, objects = _evaluate(dataset, truth, [each for each in found if each["named"]])
    yield prefix + "AP50, named boxes alone", [average_precision]
    yield prefix + "named boxes that are right", [100 * right / max(1, right + wrong)]
    yield prefix + "objects found", [100 * right / max(1, objects)]


def _evaluate(dataset: dict, truth: list[dict], found: list[dict]) -> tuple[float, int, int, int]:
    """By COCO's own scorer, at IoU 0.5: the average precision, then how many boxes are right, wrong and true."""
    try:
        from pycocotools.coco import COCO
        from pycocotools.cocoeval import COCOeval
    except ImportError as error:
        raise SetupError("Scoring scenes needs pycocotools: pip install pycocotools.") from error

    def as_coco(boxes: list[dict]) -> Any:
        coco = COCO()
        coco.dataset = dataset | {"annotations": [{"area": 1} | box | {"id": i + 1} for i, box in enumerate(boxes)]}
        coco.createIndex()
        return coco

    with contextlib.redirect_stdout(io.StringIO()):
        scorer = COCOeval(as_coco(truth), as_coco(found), "bbox")
        scorer.params.iouThrs, scorer.params.maxDets = np.array([0.5]), [100]
        scorer.params.areaRng = scorer.params.areaRng[:1]
        scorer.evaluate()
        scorer.accumulate()
    precision, cases = scorer.eval["precision"], [case for case in scorer.evalImgs if case]
    matched = np.concatenate([[], *(case["dtMatches"][0][~case["dtIgnore"][0].astype(bool)] for case in cases)]) > 0
    objects = sum(not each["iscrowd"] for each in truth)
    return float(precision[precision >= 0].mean()), int(matched.sum()), int((~matched).sum()), objects

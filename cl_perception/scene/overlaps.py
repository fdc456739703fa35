"""Reports each object once, though depth, the search and the guide box may each have found it."""

from cl_perception.results import Detection

# Depth's boxes are the truest, and the guide box is not the object's own.
_HEAD_START = {"depth": 0.2, "center": -0.4}


def without_repeats(detections: list[Detection]) -> list[Detection]:
    kept: list[Detection] = []
    for each in sorted(
        detections,
        key=lambda each: (each.label is None, -each.score - _HEAD_START.get(each.source, 0) * (1 if each.label else 5)),
    ):
        if not any(_repeats(each, better) for better in kept):
            kept.append(each)
    return [each for each in detections if any(each is other for other in kept)]


def _repeats(weaker: Detection, better: Detection) -> bool:
    if weaker.source == better.source != "search":
        return False
    nested = weaker.box.nesting(better.box) > 0.7
    if weaker.source == "center":
        return nested and better.label is not None
    if better.source == "center":
        return nested and (weaker.label is None or weaker.label == better.label)
    if weaker.label is None and weaker.source == "search":
        return weaker.box.nesting(better.box) > 0.4
    if weaker.label is None:
        return weaker.box.share_in(better.box) > 0.7 or weaker.box.iou(better.box) > 0.4
    return weaker.box.iou(better.box) > 0.5 or (
        nested and (weaker.label == better.label or weaker.score < better.score - 0.3)
    )

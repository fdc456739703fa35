"""cl_perception teach --live"""

from pathlib import Path
from typing import Any

import charset_normalizer
from tqdm import tqdm

from cl_perception.cli.options import warn
from cl_perception.errors import InputError, SetupError
from cl_perception.memory.labels import clean_label

LARGEST_LIST_BYTES = 1_000_000


def read_labels(path: Path) -> list[str]:
    if path.stat().st_size > LARGEST_LIST_BYTES:
        raise InputError(f"{path} is over {LARGEST_LIST_BYTES:,} bytes, and so no list of labels.")
    text = str(charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best() or "")
    labels = [clean_label(line) for line in text.splitlines() if line.strip() and not line.lstrip().startswith("# ")]
    if not labels:
        raise InputError(f"{path} has no labels: it should be a text file with one on each line.")
    return labels


def teach_live(path: Path, namespace: str) -> int:
    labels = read_labels(path)
    try:
        from cl_perception.ros.client import Client
    except ImportError as error:
        raise SetupError(f"--live needs ROS 2: source its setup file, or install the extra `ros`. ({error})") from error

    taught: list[tuple[int, str]] = []  # places in the list, with their lessons' ids
    place, failed = 0, False
    with Client(namespace) as client:
        while (key := _ask(labels, place)) != "q":
            if key == "u" and taught:
                place, lesson_id = taught.pop()
                print(client.forget(lesson_id=lesson_id).message)  # not `undo`: someone else may have taught since
            elif key == "s":
                place = min(place + 1, len(labels))
            elif key == "":
                result = _learn(client, labels[place])
                (print if result.success else warn)(result.message)
                if not (failed := not result.success):
                    taught.append((place, result.lesson_id))
                    place += 1
    return int(failed)


def _ask(labels: list[str], place: int) -> str:
    try:
        if place == len(labels):
            return input("That was the last. Enter: finish, u: undo > ").strip().lower() or "q"
        return (
            input(f"[{place + 1}/{len(labels)}] Show {labels[place]!r}. Enter: teach, u: undo, s: skip, q: quit > ")
            .strip()
            .lower()
        )
    except EOFError:
        return "q"


def _learn(client: Any, label: str) -> Any:
    with tqdm(desc=label, total=1.0, leave=False, disable=None, bar_format="{l_bar}{bar}|{postfix}") as bar:

        def show(feedback: Any) -> None:
            bar.n = feedback.progress
            bar.set_postfix_str(feedback.hint or feedback.phase)

        return client.learn(label, on_feedback=show)

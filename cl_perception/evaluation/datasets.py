"""Folders of pictures to teach from and to test on."""

import json
from dataclasses import dataclass
from pathlib import Path

from cl_perception.errors import InputError
from cl_perception.media.pictures import is_picture, mask_path, visible

ANNOTATIONS = "annotations.json"


@dataclass(frozen=True)
class PictureSet:
    """teach/LABEL/* and test/LABEL/*. A label's number is its place in alphabetical order, from 0."""

    name: str
    teach: dict[str, list[Path]]
    test: list[tuple[Path, str]]

    @classmethod
    def read(cls, folder: Path) -> "PictureSet":
        teach, test = (
            {
                label.name: found
                for label in visible(folder / part)
                if label.is_dir() and (found := list(filter(is_picture, visible(label))))
            }
            for part in ("teach", "test")
        )
        if not teach or not test:
            raise InputError(f"{folder} has no pictures in teach/LABEL/, or none in test/LABEL/.")
        if strangers := test.keys() - teach.keys():
            raise InputError(f"{folder} tests labels that it does not teach: {', '.join(sorted(strangers))}.")
        return cls(folder.resolve().name, teach, [(path, label) for label, paths in test.items() for path in paths])

    @property
    def has_masks(self) -> bool:
        paths = [path for paths in self.teach.values() for path in paths] + [path for path, _ in self.test]
        return all(mask_path(path).exists() for path in paths)


@dataclass(frozen=True)
class SceneSet:
    """Whole frames in teach/ and test/, each folder with a COCO annotations.json."""

    name: str
    folder: Path
    teach: dict
    test: dict

    @classmethod
    def read(cls, folder: Path) -> "SceneSet":
        try:
            teach, test = (json.loads((folder / part / ANNOTATIONS).read_bytes()) for part in ("teach", "test"))
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read the annotations of {folder}: {error}") from error
        return cls(folder.resolve().name, folder, teach, test)


def find_sets(folder: Path) -> list[PictureSet | SceneSet]:
    """The set in this folder, or those in its subfolders."""
    places = [
        place for place in ([folder] if (folder / "teach").is_dir() else visible(folder)) if (place / "teach").is_dir()
    ]
    if not places:
        raise InputError(f"Neither {folder} nor a folder in it has teach/ and test/.")
    return [(SceneSet if (place / "teach" / ANNOTATIONS).exists() else PictureSet).read(place) for place in places]

"""The colour frames of a rosbag2 recording, MCAP or SQLite. It needs no ROS."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from cl_perception.arrays import Pixels
from cl_perception.errors import InputError
from cl_perception.media.encodings import colour_of
from cl_perception.media.topics import colour_cameras

_IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")


def is_recording(path: Path) -> bool:
    return (path / "metadata.yaml").is_file() if path.is_dir() else path.suffix.lower() in (".mcap", ".db3")


class Recording:
    def __init__(self, path: Path, topic: str = "") -> None:
        self._path = path
        with self._reader() as reader:
            counts = {name: about.msgcount for name, about in reader.topics.items() if about.msgtype in _IMAGE_TYPES}
        cameras = (
            [name for name in counts if name.lstrip("/") == topic.lstrip("/")] if topic else colour_cameras(counts)
        )
        if len(cameras) != 1:
            raise InputError(
                f"Choose a camera of {path} with --topic. Its image topics: {', '.join(counts) or 'none'}."
            )
        self._topic, self.count = cameras[0], counts[cameras[0]]

    def frames(self) -> Iterator[Callable[[], Pixels]]:
        with self._reader() as reader:
            for connection, _, data in reader.messages(reader.topics[self._topic].connections):
                yield partial(colour_of, reader.deserialize(data, connection.msgtype))

    @contextmanager
    def _reader(self) -> Iterator[Any]:
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore

        try:
            with AnyReader([self._path], default_typestore=get_typestore(Stores.LATEST)) as reader:
                yield reader
        except Exception as error:  # each storage format raises its own
            raise InputError(f"Cannot read the recording {self._path}: {error}") from error

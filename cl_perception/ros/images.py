"""Arrays as image messages. `media.encodings` goes the other way."""

import array

import cv2
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from cl_perception.arrays import Pixels


def image_message(pixels: Pixels, header: Header | None = None) -> Image:
    """From RGB, a mask or grey in bytes, or depth in millimetres or metres."""
    encoding = "rgb8" if pixels.ndim == 3 else {1: "mono8", 2: "16UC1", 4: "32FC1"}[pixels.itemsize]
    height, width = pixels.shape[:2]
    data = array.array("B", pixels.tobytes())  # Jazzy checks any other sequence byte by byte
    return Image(
        header=header or Header(), height=height, width=width, encoding=encoding, step=len(data) // height, data=data
    )


def jpeg_message(pixels: Pixels, header: Header) -> CompressedImage:
    _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 80])
    return CompressedImage(header=header, format="rgb8; jpeg compressed bgr8", data=array.array("B", jpeg.tobytes()))

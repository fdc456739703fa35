"""Names for the arrays that pass between the modules."""

from typing import Any

from numpy.typing import NDArray

# OpenCV's stubs return arrays of any dtype, so the dtypes here are for the reader.
Pixels = NDArray[Any]  # uint8, height x width x RGB
Mask = NDArray[Any]  # height x width, true or nonzero on the object
Floats = NDArray[Any]
Indices = NDArray[Any]

"""Libraries that only the comparisons need."""

from importlib import import_module
from types import ModuleType

from cl_perception.errors import SetupError


def optional(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise SetupError(f"This needs the extra {extra!r}: pip install 'cl_perception[{extra}]'. ({error})") from error

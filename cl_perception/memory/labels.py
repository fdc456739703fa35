"""Labels are users' text. Case and spacing do not tell two apart."""

import unicodedata

from cl_perception.errors import InputError

IGNORE = "ignore"  # what is taught under this label is never reported
LONGEST_LABEL = 200


def clean_label(label: str) -> str:
    if not isinstance(label, str):
        raise InputError(f"A label is text, not {type(label).__name__}: {label!r}.")
    cleaned = " ".join(unicodedata.normalize("NFC", label).split())
    if not cleaned:
        raise InputError("The label is empty: give the object's name.")
    if len(cleaned) > LONGEST_LABEL:
        raise InputError(f"The label has {len(cleaned)} characters, and the limit is {LONGEST_LABEL}.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in cleaned):
        raise InputError(f"The label {cleaned!r} holds a control character, or bytes that are not text.")
    return cleaned


def label_key(label: str) -> str:
    return clean_label(label).casefold()


def is_ignored(label: str) -> bool:
    return label_key(label) == IGNORE

"""Turn labels into names that are safe and distinct on any file system."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

#: The folder in which `predict --sort-into` puts doubtful images. No label gets this name.
DOUBTFUL = "_doubtful"

#: What some file system forbids, drops or hides, and the tilde that marks a changed name.
_UNSAFE = re.compile(r'[\0-\x1f\x7f<>:"/\\|?*~]|^[. ]|[. ]\Z')
_DEVICE = re.compile(r"(con|prn|aux|nul|(com|lpt)[\d¹²³]) *(\.|\Z)", re.I)
#: Characters, of up to four bytes, that leave room for a hash in a name of 255 bytes.
LONGEST = 56


def folder_names(labels: Iterable[str]) -> dict[str, str]:
    """Name a folder for each label, so that all are distinct on any file system.

    Parameters
    ----------
    labels
        All of a model's, since two may clash.

    Returns
    -------
    dict
        Each label's name. One that cannot be its own is made safe, and ends in a hash of itself.

    Examples
    --------
    >>> list(folder_names(["Zoë", "../up", "ann", "Ann"]).values())
    ['Zoë', '_._up~8c722b8a', 'ann~49915e0d', 'Ann~17239b6e']
    """
    safe = {str(label): _UNSAFE.sub("_", label[:LONGEST]) for label in labels}
    uses = Counter(map(_folded, [DOUBTFUL, *safe.values()]))
    names = {}
    for label, name in safe.items():
        name = f"_{name}" if _DEVICE.match(name) else name
        plain = label and name == label and uses[_folded(name)] == 1
        names[label] = name if plain else f"{name}~{hashlib.sha256(label.encode()).hexdigest()[:8]}"
    return names


def _folded(name: str) -> str:
    """Give one spelling to names that macOS or Windows takes for the same."""
    return unicodedata.normalize("NFKD", name.upper().casefold())

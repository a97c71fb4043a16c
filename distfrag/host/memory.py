"""Have a process of our own spend less time on managing its memory."""

import ctypes
import gc
import platform

#: glibc's numbers for the parameters of `mallopt`.
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3
#: Arrays up to this size come from the heap. It is the most that glibc allows.
_LARGEST_REUSED = 2**25
#: A heap keeps so many free bytes for the next task.
_KEPT = 2**27
#: Containers made between searches for garbage cycles. Python's 700 suit far smaller programs.
_BETWEEN_COLLECTIONS = 100_000


def tune() -> None:
    """Reuse freed arrays' memory, and collect garbage less often.

    Each task frees its tiles and the next allocates as many. By default glibc returns them to the
    system, which then clears every page again. The settings last as long as the process, so they
    are for the command and its workers, not for a program that imports this package.
    """
    gc.set_threshold(_BETWEEN_COLLECTIONS)
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, _LARGEST_REUSED)
        mallopt(_TRIM_THRESHOLD, _KEPT)
        mallopt(_TOP_PAD, _KEPT // 2)

"""A picture as it might look under other light."""

import numpy as np
from numpy.typing import NDArray

#: The logarithm of a copy's gamma: for the whole picture, and from its middle to a side.
_EXPOSURE, _SIDE_LIGHT = 0.4, 1.2


def relit(planes: NDArray[np.float32], index: int) -> NDArray[np.float32]:
    """Change the exposure, and light one side more than the other. Black and white stay.

    Parameters
    ----------
    planes : (colour, y, x)
        Levels from 0 to 255.
    index
        From 0 to 7. Copies that are four apart get opposite changes.
    """
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in planes.shape[1:]), indexing="ij")
    direction, exposure = index * 3 * np.pi / 4, _EXPOSURE * (1, -1, -1, 1, -1, 1, 1, -1)[index]
    gamma = np.exp(exposure + _SIDE_LIGHT * (np.cos(direction) * x + np.sin(direction) * y))
    return np.asarray(255 * (planes / 255) ** gamma, np.float32)

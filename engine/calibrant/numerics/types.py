"""Names for the types of arrays on the host."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]

"""Choose the diagonal D of the perspective bound; see `search_kernels.py`."""

import numpy as np

from gpformula.core.arrays import Floats, Ints


def tune_diagonal(gram: Floats, inverse: Floats, beta: Floats, dual: Floats, diagonal: Floats, widths: Ints, prices, error: float) -> None:
    owners = np.repeat(np.arange(len(widths)), widths)
    d = (widths / np.bincount(owners, inverse.diagonal()))[owners]
    root = np.sqrt(d)
    diagonal[:] = d / (np.linalg.eigvalsh(inverse * root * root[:, None])[-1] * (1.001 + 4 * error))

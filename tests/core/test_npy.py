"""A header is believed only if an array could have its shape."""

import numpy as np
import pytest

from csilink.errors import FileError
from csilink.formats import npy


@pytest.mark.parametrize("shape", [(1,) * 17, (-1, -1), (0, 1 << 24, 1 << 24)])
def test_a_shape_that_no_array_has_is_refused(shape):
    with pytest.raises(FileError, match="shape that no array has"):
        npy.loads(npy.header_bytes(shape, np.dtype(np.uint8)) + b"\0")


@pytest.mark.parametrize("shape", [(), (1,) * 16, (0, 3), (2, 3)])
def test_any_other_comes_back(shape, rng):
    array = rng.normal(size=shape)
    np.testing.assert_array_equal(npy.loads(npy.dumps(array)), array, strict=True)

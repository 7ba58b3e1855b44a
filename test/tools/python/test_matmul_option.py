from pathlib import Path

import mpkc
import numpy as np
import pytest

PRODUCT = Path(__file__).parents[2] / "data/stored/network-1.mpk"


@pytest.mark.parametrize(("matmul", "product"), [(None, 4097), ("f32", 4097), ("tf32", 4096)])
def test_matmul_decides_the_bits_that_a_factor_keeps(matmul, product):
    model = mpkc.Model(mpkc.compile(PRODUCT, matmul=matmul), {}, device="virtual")
    inputs = {"x": np.full((70, 8), 4097, np.float32), "y": np.eye(8, 40, dtype=np.float32)}
    z = np.empty((70, 40), np.float32)
    model.run(inputs, {"z": z})
    model.synchronize()
    assert (z[:, :8] == product).all()

"""Runs operators on the blocks of a Dask array, in worker processes, as a chosen chip would.

pip install ".[examples]" && python examples/dask_blocks.py
"""

import logging

import dask.array as da
import numpy as np
from distributed import Client

import aclnn


def block_product(block, axis, keepdims):
    return aclnn.prod(block, axis[0], keepdim=keepdims)


def main():
    x = da.random.default_rng(0).uniform(0.99, 1.01, (4000, 1000), chunks=1000).astype(np.float32)

    # aclnn's own functions take along the chip that is chosen when Dask sends them, so compute inside the block.
    with aclnn.soc("310p"):
        halves = x.map_blocks(aclnn.cast, "float16", dtype="f2")
        print("largest rounding error:", abs(halves - x).max().compute())
        try:
            x.map_blocks(aclnn.cast, "bfloat16", meta=np.empty((0, 0))).compute()
        except aclnn.AclnnError as error:
            print("refused in a worker:", error)

    # Any function can be bound to a chip for good.
    product = aclnn.soc("910b")(block_product)
    print("products of columns:", da.reduction(x, product, product, axis=0, dtype="f4")[:3].compute())


if __name__ == "__main__":
    with Client(n_workers=2, host="127.0.0.1", dashboard_address=None, silence_logs=logging.CRITICAL):
        main()

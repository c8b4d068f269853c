"""A program with two kernels, which test_compilation.py copies and runs in a subprocess."""

import logging
import os
import signal
import sys

import numpy as np

from pyaccent.jit import inline, kernel
from pyaccent.jit.simd import load_vector, store_vector

FACTOR = 2


@kernel
def scale_values(values, count):
    for index in range(count):
        values[index] *= FACTOR


@inline
def get_element(values, index):
    return values[index]


@kernel
def access_array(values, operation, index) -> int:
    """Operations 0 to 3 are an inlined read, a write, a vector load and a vector store."""
    if operation == 0:
        return int(get_element(values, index))
    if operation == 1:
        values[index] = 0
    elif operation == 2:
        store_vector(values, 0, load_vector(values, index))
    else:
        store_vector(values, index, load_vector(values, 0))
    return 0


def main(mode="scale", *accesses):
    """Mode `kill` dies before renaming the cache file; `access` takes operation:index pairs."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("pyaccent").setLevel("DEBUG")
    if mode == "kill":
        os.replace = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    if mode == "access":
        for access in accesses:
            try:
                print(access_array(np.arange(20, dtype=np.float32), *map(int, access.split(":"))))
            except IndexError as error:
                print(error)
        return
    for dtype in (np.float32, np.int64):
        values = np.arange(4, dtype=dtype)
        scale_values(values, 3)
        print(*values.astype(int), end="; ")
    print("compiled" if "numba" in sys.modules else "loaded")


if __name__ == "__main__":
    main(*sys.argv[1:])

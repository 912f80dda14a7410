"""The largest eigenvalue of a symmetric matrix, and its eigenvector, by power iteration."""

import sys

import numpy as np

SIDE = 600

steps = int(sys.argv[1])
matrix = np.random.default_rng(1).random((SIDE, SIDE))
matrix += matrix.T
vector = np.ones(SIDE)
for _ in range(steps):
    product = matrix @ vector
    vector = product / np.linalg.norm(product)
print(f"{vector @ matrix @ vector:.12e}")
print("\n".join(f"{element:.9e}" for element in vector))

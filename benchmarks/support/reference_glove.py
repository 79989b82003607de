"""Plain GloVe as in Pennington, Socher and Manning (2014): float64, AdaGrad for each coordinate."""

import numba
import numpy as np


@numba.njit(parallel=True, fastmath=True, error_model="numpy")
def _epoch(rows, columns, counts, words, contexts, word_sums, context_sums, x_max, rate):
    dim = words.shape[1] - 1  # the bias is the last coordinate
    for cell in numba.prange(len(counts)):  # threads race on rows, as is usual
        w, c = words[rows[cell]], contexts[columns[cell]]
        w_sum, c_sum = word_sums[rows[cell]], context_sums[columns[cell]]
        miss = w[dim] + c[dim] - np.log(counts[cell])
        for k in range(dim):
            miss += w[k] * c[k]
        error = min(1.0, (counts[cell] / x_max) ** 0.75) * miss
        for k in range(dim):
            w_step, c_step = rate * error * c[k], rate * error * w[k]
            w[k] -= w_step / np.sqrt(w_sum[k])
            c[k] -= c_step / np.sqrt(c_sum[k])
            w_sum[k] += w_step * w_step
            c_sum[k] += c_step * c_step
        w[dim] -= error / np.sqrt(w_sum[dim])
        c[dim] -= error / np.sqrt(c_sum[dim])
        w_sum[dim] += error * error
        c_sum[dim] += error * error


def train(matrix, iterations, dim=100, x_max=10.0, rate=0.05):
    """`matrix` is the whole symmetric X, as a SciPy COO array."""
    numba.set_num_threads(2)
    random = np.random.default_rng(0)
    order = random.permutation(matrix.nnz)
    cells = matrix.row[order], matrix.col[order], matrix.data[order]
    words, contexts = (random.random((2, matrix.shape[0], dim + 1)) - 0.5) / dim
    sums = np.ones((2, *words.shape))
    for _ in range(iterations):
        _epoch(*cells, words, contexts, *sums, x_max, rate)
    return (words + contexts)[:, :dim]

/* The kernels, written once. Each block_*.c compiles them over its own vector_*.h. */
#include "block_copy.h"
#include "block_direct.h"
#include "block_winograd.h"

const ortc_kernels KERNELS = {
    .lanes = LANES,
    .panel = PANEL,
    .copy = copy,
    .clear = clear,
    .accumulate = accumulate,
    .tally = tally,
    .convolve = convolve,
    .pool = pool,
    .to_points = to_points,
    .multiply_points = multiply_points,
    .from_points = from_points,
};

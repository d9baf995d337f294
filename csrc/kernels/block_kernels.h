/* The kernels, written once. Each block_*.c compiles them over its own vector_*.h. */
#include "block_copy.h"
#include "block_direct.h"
#include "block_winograd.h"

const ortc_kernels KERNELS = {
    .lanes = LANES,
    .panel = PANEL,
    .read = read_pixels,
    .write = write_pixels,
    .accumulate = accumulate,
    .tally = tally,
    .direct = convolve_directly,
    .winograd = convolve_by_winograd,
    .pool = pool,
};

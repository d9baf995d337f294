/* The kernels, written once. Each kernels_*.c compiles them over its own vector_*.h. */
#include "method_copy.h"
#include "method_depthwise.h"
#include "method_direct.h"
#include "method_pool.h"
#include "method_winograd.h"
#include "simd_program.h"
#include "simd_tally.h"

static const ortc_method methods[] = {
    {"direct", CONVOLVES, pack_direct, plan_direct, compute_direct, false},
    {"depthwise", CONVOLVES, pack_depthwise, plan_depthwise, compute_depthwise, false},
    {"winograd", CONVOLVES, pack_winograd, plan_winograd, compute_winograd, true},
    {"nested_winograd", CONVOLVES, pack_nested, plan_nested, compute_nested, true},
    {"maximum", POOLS, pack_pool, plan_pool, compute_maximum, false},
    {"average", POOLS, pack_pool, plan_pool, compute_average, false},
    {"copy", COPIES, pack_copy, plan_copy, compute_copy, false},
    {.name = NULL},
};

const ortc_kernels KERNELS = {
    .lanes = LANES,
    .panel = PANEL,
    .methods = methods,
    .copy = copy,
    .clear = clear,
    .broadcast = broadcast,
    .resample = resample,
    .evaluate = evaluate,
    .tally = tally,
};

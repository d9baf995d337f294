/* The convolution kernels as custom operators. */
#pragma once
#include "ort_api.h"

/* Adds Conv, MaxPool, AveragePool and Pointwise, each named with "Fast" in front, to a domain. */
OrtStatus* ortc_add_fastconv(const OrtApi* api, OrtCustomOpDomain* domain);

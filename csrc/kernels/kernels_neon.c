#include "compiler.h"

#if ORTC_ARM
#include "vector_neon.h"
#define KERNELS ortc_neon_kernels
#include "simd_kernels.h"
#endif

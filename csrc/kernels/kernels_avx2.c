#include "compiler.h"

#if ORTC_X86
#include "vector_avx2.h"
#define KERNELS ortc_avx2_kernels
#include "simd_kernels.h"
#endif

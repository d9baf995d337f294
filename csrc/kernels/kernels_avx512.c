#include "compiler.h"

#if ORTC_X86
#include "vector_avx512.h"
#define KERNELS ortc_avx512_kernels
#include "simd_kernels.h"
#endif

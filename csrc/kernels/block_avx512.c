#include "block.h"

#if ORTC_X86
#include "vector_avx512.h"
#define KERNELS ortc_avx512_kernels
#include "block_kernels.h"
#endif

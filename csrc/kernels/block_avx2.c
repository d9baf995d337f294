#include "block.h"

#if ORTC_X86
#include "vector_avx2.h"
#define KERNELS ortc_avx2_kernels
#include "block_kernels.h"
#endif

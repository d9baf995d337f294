#include "block.h"

#if ORTC_ARM
#include "vector_neon.h"
#define KERNELS ortc_neon_kernels
#include "block_kernels.h"
#endif

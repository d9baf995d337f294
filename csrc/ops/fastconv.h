/* The convolution kernels as custom operators. */
#pragma once

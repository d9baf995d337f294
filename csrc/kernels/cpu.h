/* What this CPU can do. Every kernel is chosen by this one mask. */
#pragma once

/* ORTC_AVX2 includes FMA. */
typedef enum { ORTC_AVX2 = 1, ORTC_AVX512 = 2, ORTC_NEON = 4 } ortc_feature;

/* The features that the CPU has, the system supports and the mask allows. */
int ortc_cpu_features(void);

/* Allows only these features from now on, so that tests reach each kernel. -1 allows all. */
void ortc_mask_cpu(int allowed);

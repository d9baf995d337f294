/* One block of a layer: it is read, computed by the method, and taken through the program. */
#pragma once
#include "pass.h"

/* What one thread keeps from block to block. */
typedef struct {
  float* memory;
  ortc_upcoming upcoming;
  ortc_part patches[ORTC_MAX_DEPTH]; /* what each patch holds from the last block */
} ortc_worker;

/* Writes a part of the layer's output, and adds it to `tally` ([2][channels]) unless NULL. */
void ortc_run_block(const ortc_pass* pass, ortc_worker* worker, const ortc_part* part,
                    float* output, double* tally);

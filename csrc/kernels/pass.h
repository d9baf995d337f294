/* One run of a layer: its sizes, its plan, and a reader for each view and operand. */
#pragma once
#include "reader.h"

typedef struct ortc_pass {
  const ortc_layer* layer;
  struct ortc_pass* inner;
  ortc_geometry geometry;
  ortc_plan plan;
  float* residual;
  /* A thread's memory, in floats. The inner pass's follows this one's. */
  size_t patch_row, patch_at, target_at, operands_at, operand_floats, scratch_at, floats;
  ortc_reader* operands;
  ortc_reader views[];
} ortc_pass;

/* NULL if memory ran out. The tensors must have been measured, and the output must have pixels. */
ortc_pass* ortc_open_pass(const ortc_layer* layer, const ortc_tensor* tensors);
void ortc_close_pass(ortc_pass* pass);

/* Which cells of which picture, and which of their channels. */
typedef struct {
  int64_t picture, corner[2];
  int size[2];
  int first, end;
} ortc_part;

/* How a layer's output is cut into blocks. It depends on the shapes alone, so results repeat. */
#pragma once
#include "block.h"

typedef struct {
  ortc_cell cell;
  int64_t cells[2];  /* of one picture, each way */
  int size[2];       /* cells of a block, at most */
  int channels;      /* of a cell, that one block computes at most */
  int64_t blocks[3]; /* down, across, and along the channels */

  /* The memory for one block, in floats. */
  bool has_patch, has_cells;
  size_t patch_row, cell_step, point_step, input_step, output_step;
  size_t cells_at, points_at, offsets_at, floats;
} ortc_plan;

ortc_plan ortc_plan_layer(const ortc_layer* layer, const ortc_shape* output);

/* The input pixels that this many cells read. */
static inline int64_t patch_size(const ortc_cell* cell, int axis, int64_t cells) {
  return (cells - 1) * cell->step + cell->window[axis];
}

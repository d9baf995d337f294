/* Which memory to fetch while a block is computed. It need only be roughly right. */
#include "pass.h"

/* Notes the part of a tensor from pixel `first` to pixel `last`, as far as it is inside. */
static void expect(const ortc_block* block, const ortc_tensor* tensor, bool planar, int channels,
                   const int64_t first[2], const int64_t last[2]) {
  const int64_t* size = tensor->shape.size;
  const int64_t top = larger(first[0], 0), rows = smaller(last[0] + 1, size[0]) - top;
  const int64_t left = larger(first[1], 0), columns = smaller(last[1] + 1, size[1]) - left;
  if (rows <= 0 || columns <= 0) return;
  const ortc_pixels pixels = pixels_of(tensor, planar, channels, block->picture);
  ortc_upcoming* upcoming = block->upcoming;
  for (int plane = 0; plane < (planar ? channels : 1) && upcoming->count < MAX_AREAS; plane++) {
    const float* row = moved(pixels, top, left, plane).data;
    upcoming->areas[upcoming->count++] =
        (ortc_area){row, columns * pixels.column_step, pixels.row_step, 0, rows};
  }
}

void ortc_look_ahead(const ortc_pass* pass, const ortc_block* block, const int64_t next[2]) {
  const ortc_layer* layer = pass->layer;
  const ortc_plan* plan = &pass->plan;
  int64_t first[2], last[2];
  block->upcoming->count = 0;
  for (int i = 0; i < layer->source_count; i++) {
    for (int axis = 0; axis < 2; axis++) {
      const int32_t* indices = pass->indices[i][axis] + next[axis] * plan->cell.step;
      const int64_t cells = smaller(plan->size[axis], plan->cells[axis] - next[axis]);
      int64_t count = patch_size(&plan->cell, axis, cells);
      while (count > 1 && indices[count - 1] < 0) count--;
      first[axis] = indices[0], last[axis] = indices[count - 1];
    }
    expect(block, &pass->inputs[i], layer->sources[i].planar, layer->sources[i].channels, first,
           last);
  }
  for (int axis = 0; axis < 2; axis++) {
    first[axis] = block->corner[axis] * plan->cell.side - layer->crop_before[axis];
    last[axis] = first[axis] + plan->size[axis] * plan->cell.side - 1;
  }
  expect(block, pass->output, layer->planar, ortc_output_channels(layer), first, last);
}

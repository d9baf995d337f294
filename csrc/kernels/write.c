/* From a block into the layer's output. */
#include "pass.h"

/* The part of a block that the crop and the output's size leave, in pixels from its corner. */
typedef struct {
  int top, left, bottom, right;
  ortc_pixels output; /* at `top` and `left` */
  int channels;       /* of each pixel, that the block has computed */
} visible_part;

static bool find_visible(const ortc_pass* pass, const ortc_block* block, visible_part* part) {
  const ortc_layer* layer = pass->layer;
  const int side = pass->plan.cell.side;
  const int64_t* size = pass->output->shape.size;
  const int64_t y = block->corner[0] * side - layer->crop_before[0];
  const int64_t x = block->corner[1] * side - layer->crop_before[1];
  part->top = (int)larger(-y, 0), part->bottom = (int)smaller(block->rows * side, size[0] - y);
  part->left = (int)larger(-x, 0), part->right = (int)smaller(block->columns * side, size[1] - x);
  if (part->top >= part->bottom || part->left >= part->right) return false;
  const int channels = ortc_output_channels(layer);
  const ortc_pixels output = pixels_of(pass->output, layer->planar, channels, block->picture);
  part->output = moved(output, y + part->top, x + part->left, block->first);
  part->channels = (block->end - block->first) / (side * side);
  return true;
}

/* For the pixel at this place in a cell. */
static ortc_map map_at(const ortc_layer* layer, const ortc_block* block, int row, int column) {
  const int up = layer->upscale;
  const int channel = (row % up * up + column % up) * ortc_output_channels(layer) + block->first;
  ortc_map map = layer->map;
  if (map.scale) map.scale += channel, map.shift += channel, map.slope += channel;
  return map;
}

/* One copy takes the pixels that have the same place in their cells. */
static void copy_cells(const ortc_pass* pass, const ortc_block* block, const visible_part* part) {
  const ortc_layer* layer = pass->layer;
  const int side = pass->plan.cell.side;
  ortc_pixels cells = {block->cells, block->columns * block->cell_step, block->cell_step, 1};
  if (layer->operation == ORTC_SUM) {
    cells = (ortc_pixels){block->patch, block->patch_row, layer->inputs, 1};
  }
  for (int y = part->top; y < smaller(part->top + side, part->bottom); y++) {
    for (int x = part->left; x < smaller(part->left + side, part->right); x++) {
      const int phase = y % side * side + x % side;
      const ortc_pixels from = moved(cells, y / side, x / side, phase * part->channels);
      ortc_pixels to = moved(part->output, y - part->top, x - part->left, 0);
      to.row_step *= side, to.column_step *= side;
      const int rows = (part->bottom - y - 1) / side + 1,
                columns = (part->right - x - 1) / side + 1;
      const ortc_map map = map_at(layer, block, y, x);
      layer->kernels->copy(to, from, rows, columns, part->channels, &map);
    }
  }
}

static void transform_to_cells(const ortc_pass* pass, const ortc_block* block) {
  const ortc_map unchanged = {.scale = NULL};
  const size_t row_step = block->columns * block->cell_step;
  ortc_tile tile;
  for (int i = 0; i < TILE; i++) {
    tile.rows[i] = i * row_step, tile.columns[i] = i * block->cell_step;
  }
  const float* points = output_points(block, 0);
  for (int y = 0; y < block->rows; y += TILE) {
    for (int x = 0; x < block->columns; x += TILE, points += block->output_step) {
      tile.data = block->cells + y * row_step + x * block->cell_step;
      pass->layer->kernels->from_points(&tile, points, block->point_step, block->end - block->first,
                                        &unchanged);
    }
  }
}

static void place(ptrdiff_t places[TILE], int first, int side, int start, int end,
                  ptrdiff_t floats) {
  for (int i = 0, at = first; i < TILE; i++, at += side) {
    places[i] = at >= start && at < end ? (at - start) * floats : -1;
  }
}

static void transform_to_output(const ortc_pass* pass, const ortc_block* block,
                                const visible_part* part) {
  const int side = pass->plan.cell.side;
  ortc_tile tile = {.data = part->output.data};
  for (int phase = 0; phase < side * side; phase++) {
    const int row = phase / side, column = phase % side;
    const ortc_map map = map_at(pass->layer, block, row, column);
    const float* points = output_points(block, 0) + phase * part->channels;
    for (int y = 0; y < block->rows; y += TILE) {
      place(tile.rows, y * side + row, side, part->top, part->bottom, part->output.row_step);
      for (int x = 0; x < block->columns; x += TILE, points += block->output_step) {
        place(tile.columns, x * side + column, side, part->left, part->right,
              part->output.column_step);
        pass->layer->kernels->from_points(&tile, points, block->point_step, part->channels, &map);
      }
    }
  }
}

void ortc_write_block(const ortc_pass* pass, const ortc_block* block, double* tally) {
  const ortc_layer* layer = pass->layer;
  visible_part part;
  if (!find_visible(pass, block, &part)) return;
  if (pass->plan.has_cells) {
    if (layer->winograd) transform_to_cells(pass, block);
    copy_cells(pass, block, &part);
  } else {
    transform_to_output(pass, block, &part);
  }
  if (!tally) return;
  double *sums = tally + block->first, *squares = sums + ortc_output_channels(layer);
  layer->kernels->tally(sums, squares, part.output, part.bottom - part.top, part.right - part.left,
                        part.channels);
}

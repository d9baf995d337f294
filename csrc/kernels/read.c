/* From a layer's sources into a block. */
#include "pass.h"

/* A source as one block sees it. */
typedef struct {
  ortc_pixels pixels;
  const int32_t *rows, *columns; /* which of those pixels lie at each place; -1 for zeros */
  int channels;
  ortc_map map;
} view;

static view view_of(const ortc_pass* pass, const ortc_block* block, int i) {
  const ortc_source* source = &pass->layer->sources[i];
  const ortc_tensor* tensor = &pass->inputs[i];
  view seen = {
      .pixels = pixels_of(tensor, source->planar, source->channels, block->picture),
      .rows = pass->indices[i][0] + block->corner[0] * pass->plan.cell.step,
      .columns = pass->indices[i][1] + block->corner[1] * pass->plan.cell.step,
      .channels = source->channels,
      .map = source->map,
  };
  if (source->normalized) {
    const int64_t picture = tensor->shape.batch == 1 ? 0 : block->picture;
    seen.map.mean = tensor->statistics + picture * 2 * source->channels;
    seen.map.scale = pass->scales[i] + picture * source->channels;
  }
  return seen;
}

/* How many of the indices, from the first on, are all padding or all neighbours. */
static int stretch(const int32_t* indices, int count) {
  const int pace = indices[0] >= 0;
  int length = 1;
  while (length < count && indices[length] == indices[0] + pace * length) length++;
  return length;
}

static void copy_view(const ortc_kernels* kernels, ortc_pixels patch, const view* seen, int height,
                      int width) {
  for (int x = 0, across; x < width; x += across) {
    across = stretch(seen->columns + x, width - x);
    for (int y = 0, down; y < height; y += down) {
      down = stretch(seen->rows + y, height - y);
      if (seen->rows[y] < 0 || seen->columns[x] < 0) {
        kernels->clear(moved(patch, y, x, 0), down, across, seen->channels);
      } else {
        const ortc_pixels from = moved(seen->pixels, seen->rows[y], seen->columns[x], 0);
        kernels->copy(moved(patch, y, x, 0), from, down, across, seen->channels, &seen->map);
      }
    }
  }
}

static void fill_patch(const ortc_pass* pass, const ortc_block* block) {
  const ortc_layer* layer = pass->layer;
  const int height = (int)patch_size(&pass->plan.cell, 0, block->rows);
  const int width = (int)patch_size(&pass->plan.cell, 1, block->columns);
  ortc_pixels term = {block->patch, block->patch_row, layer->inputs, 1};
  for (int i = 0, channel = 0; i < layer->source_count; i++) {
    const view seen = view_of(pass, block, i);
    copy_view(layer->kernels, moved(term, 0, 0, channel), &seen, height, width);
    channel = (channel + seen.channels) % layer->inputs;
    if (channel > 0) continue;
    for (int y = 0; term.data != block->patch && y < height; y++) {
      const size_t row = y * block->patch_row, floats = (size_t)width * layer->inputs;
      layer->kernels->accumulate(block->patch + row, term.data + row, floats);
    }
    term.data = block->cells; /* a sum's later terms pass through these, which it has no use for */
  }
}

/* In the patch, each row of a square is one run of channels, however few a pixel has. */
static void transform_patch(const ortc_pass* pass, const ortc_block* block) {
  const ortc_cell* cell = &pass->plan.cell;
  const size_t row_step = cell->step * block->patch_row,
               column_step = cell->step * pass->layer->inputs;
  const ortc_map unchanged = {.scale = NULL};
  ortc_tile tile;
  for (int i = 0; i < SPAN; i++) tile.rows[i] = i * row_step, tile.columns[i] = i * column_step;
  float* points = input_points(block, 0);
  for (int y = 0; y < block->rows; y += TILE) {
    for (int x = 0; x < block->columns; x += TILE, points += block->input_step) {
      for (int row = 0; row < cell->square; row++) {
        tile.data = block->patch + y * row_step + x * column_step + row * block->patch_row;
        pass->layer->kernels->to_points(points + row * cell->run, block->point_step, &tile,
                                        (int)cell->run, &unchanged);
      }
    }
  }
}

static void place(ptrdiff_t places[SPAN], const int32_t* indices, ptrdiff_t floats) {
  for (int i = 0; i < SPAN; i++) places[i] = indices[i] * floats;
}

/* In order, since a source's last vector may overlap the next one's channels. */
static void transform_sources(const ortc_pass* pass, const ortc_block* block) {
  for (int i = 0, channel = 0; i < pass->layer->source_count; i++) {
    const view seen = view_of(pass, block, i);
    ortc_tile tile = {.data = seen.pixels.data};
    float* points = input_points(block, 0) + channel;
    for (int y = 0; y < block->rows; y += TILE) {
      place(tile.rows, seen.rows + y, seen.pixels.row_step);
      for (int x = 0; x < block->columns; x += TILE, points += block->input_step) {
        place(tile.columns, seen.columns + x, seen.pixels.column_step);
        pass->layer->kernels->to_points(points, block->point_step, &tile, seen.channels, &seen.map);
      }
    }
    channel += seen.channels;
  }
}

void ortc_read_block(const ortc_pass* pass, const ortc_block* block) {
  if (!pass->plan.has_patch) {
    transform_sources(pass, block);
    return;
  }
  fill_patch(pass, block);
  if (pass->layer->winograd) transform_patch(pass, block);
}

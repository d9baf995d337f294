/* Convolution by Winograd's F(4x4, 3x3): 36 multiplications for 144.
 *
 * A larger or strided kernel is 3x3 too, over squares of `layer->square` outputs a side. The plain
 * method takes a square's pixels as channels. The nested one convolves directly within each square,
 * which needs far fewer weights where there are many outputs. */
#pragma once
#include "filters.h"
#include "simd_copy.h"
#include "simd_winograd.h"

enum { MAX_POINT_WEIGHTS = 1 << 20 };

/* A layer as each point's matrix product sees it. */
typedef struct {
  bool nested;
  int step;     /* input pixels from one square to the next */
  int square;   /* input pixels each way, that become channels of a point */
  size_t run;   /* floats from one row of those to the next */
  int products; /* rows of the product each way, for one tile. They share the cell's channels. */
  size_t depth, width; /* of the weights */
} point_matrix;

static point_matrix matrix_of(const ortc_layer* layer, bool nested) {
  const int n = layer->square, stride = layer->window.stride[0];
  point_matrix matrix = {.nested = nested, .step = n * stride, .products = nested ? n : 1};
  matrix.square = matrix.step + (matrix.products - 1) * stride;
  matrix.run = round_up((int64_t)matrix.square * layer->inputs, LANES);
  matrix.depth = (size_t)matrix.step * matrix.step * layer->inputs;
  matrix.width = round_up((nested ? 1 : n * n) * layer->outputs, LANES);
  return matrix;
}

/* Packing. The weights are [point][panel][depth][channel]. */

/* See subtract_first_pixel(): a square's first pixel stands for all, so it takes every tap. */
static void pack_first_pixel(const ortc_layer* layer, const panel_filters* panel, float* to) {
  const size_t taps = (size_t)layer->window.kernel[0] * layer->window.kernel[1];
  for (int input = 0; input < layer->inputs; input++) {
    for (const filter* own = panel->filters; own < panel->filters + panel->width; own++) {
      double sum = 0;
      for (size_t t = 0; own->weights && t < taps; t++) {
        sum += own->weights[input * taps + t] * own->scale;
      }
      *to++ = (float)(sum / POINTS);
    }
  }
}

TARGET static void pack_points(const ortc_layer* layer, const point_matrix* matrix,
                               const panel_filters* panel, float* to) {
  enum { INPUTS = 8 }; /* that are read at once */
  const size_t point_step = matrix->width * matrix->depth;
  const int step = matrix->step, width = panel->width;
  float taps[INPUTS][3][3][MAX_PANEL], half[SPAN][3][MAX_PANEL]; /* columns first, then rows */
  for (int pixel = 0; pixel < step * step; pixel++) {
    for (int input = 0; input < layer->inputs; input++, to += width) {
      for (int i = 0; i < 9 && input % INPUTS == 0; i++) {
        read_tap(layer, panel, pixel / step + i % 3 * step, pixel % step + i / 3 * step, input,
                 INPUTS, (float*)taps + i * MAX_PANEL, 9 * MAX_PANEL);
      }
      for (int x = 0; x < 3; x++) {
        weights_to_points((float*)half + x * MAX_PANEL, 3 * MAX_PANEL, taps[input % INPUTS][x],
                          width);
      }
      for (int y = 0; y < SPAN; y++) {
        weights_to_points(to + y * SPAN * point_step, point_step, half[y], width);
      }
    }
  }
}

static bool suits_winograd(const ortc_layer* layer, const point_matrix* matrix) {
  const ortc_window* window = &layer->window;
  const int reach = 2 * matrix->step + (matrix->nested ? matrix->step : window->stride[0]);
  return layer->groups == 1 && !layer->inner && window->stride[0] == window->stride[1] &&
         window->dilation[0] == window->dilation[1] &&
         (window->dilation[0] == 1 || matrix->step == 1) &&
         larger(window->kernel[0], window->kernel[1]) <= reach &&
         matrix->depth * matrix->width <= 2 * MAX_POINT_WEIGHTS &&
         (!matrix->nested || (layer->outputs % MAX_LANES == 0 && layer->upscale == 1));
}

static const char* pack_tiles(ortc_layer* layer, const ortc_parameters* parameters,
                              const ortc_host* host, bool nested) {
  const point_matrix matrix = matrix_of(layer, nested);
  if (!suits_winograd(layer, &matrix)) return "Winograd's method doesn't suit it";
  const int side = layer->square * layer->upscale;
  const size_t point_step = matrix.width * matrix.depth;
  const packed_filters* packed = pack_filters(layer, parameters, side, POINTS * point_step, host);
  if (!packed) return OUT_OF_MEMORY;
  for (int c = 0; c < (int)matrix.width; c += PANEL) {
    panel_filters panel;
    find_panel(layer, parameters, side, c, (int)matrix.width, &panel);
    float* to = packed->weights + c * matrix.depth;
    pack_points(layer, &matrix, &panel, to);
    if (matrix.step > 1 && !nested) pack_first_pixel(layer, &panel, to + FLAT_POINT * point_step);
  }
  return NULL;
}

/* Planning */

/* A block's scratch: the tables, then the points' matrices with a row for each tile, then cells. */
typedef struct {
  size_t input_step, output_step;     /* to the next tile */
  size_t input_matrix, output_matrix; /* to the next point */
  size_t inputs_at, outputs_at, cells_at, floats;
  bool has_cells; /* or else the transform writes to the target itself */
} point_layout;

static point_layout lay_out_points(const ortc_layer* layer, const point_matrix* matrix,
                                   const ortc_plan* plan) {
  const size_t tiles = block_cells(plan) / (TILE * TILE);
  point_layout layout = {
      .input_step = matrix->square * matrix->run,
      .output_step = round_up(plan->channels, LANES),
      .outputs_at = table_floats(layer, tiles * matrix->products * matrix->products),
      .has_cells = plan->cell.side > 1 && ortc_output_channels(layer) < 32,
  };
  /* A view that ends within a vector writes the rest of it too. */
  if (plan->patch == NO_PATCH && layer->view_count > 1) layout.input_step += LINE;
  layout.input_matrix = odd_lines(tiles * layout.input_step);
  layout.output_matrix = odd_lines(tiles * layout.output_step + LANES);
  /* Blocks that share out the channels keep the input's points for each other. Otherwise each
   * product replaces the matrix that the one before has used up, which halves the memory. */
  const bool keeps = plan->blocks[2] > 1;
  if (!keeps) {
    layout.input_matrix = layout.output_matrix = larger(layout.input_matrix, layout.output_matrix);
  }
  layout.inputs_at = layout.outputs_at + (keeps ? POINTS : 1) * layout.output_matrix;
  layout.floats = layout.cells_at = layout.inputs_at + POINTS * layout.input_matrix;
  if (layout.has_cells) layout.floats += block_cells(plan) * layout.output_step;
  return layout;
}

static bool is_plain_nhwc(const ortc_view* view) {
  return !view->planar && !view->picks && !(view->move_count && view->moves[0].kind == ORTC_LINEAR);
}

static void plan_tiles(const ortc_layer* layer, ortc_plan* plan, bool nested) {
  const point_matrix matrix = matrix_of(layer, nested);
  const int gap = layer->window.dilation[0], window = 2 * matrix.step * gap + matrix.square;
  const ortc_cell cell = {
      .side = layer->square * layer->upscale,
      .channels = layer->square * layer->square * layer->outputs,
      .step = {matrix.step, matrix.step},
      .window = {window, window},
      .tile = TILE * gap,
  };
  /* More tiles use each fetched weight more often, but their points crowd it out of the cache. */
  const size_t weights = matrix.depth * (nested ? layer->outputs : cell.channels);
  if (weights > 256 * 256) {
    ortc_cut(plan, cell, 4 * TILE, 12 * TILE);
  } else if (nested && weights <= 128 * 128) {
    ortc_cut(plan, cell, TILE, 4 * TILE);
  } else {
    ortc_cut(plan, cell, 3 * TILE, 6 * TILE);
  }
  ortc_share_channels(plan, MAX_PANEL);
  /* The transform is a copy already, and reads the tensors themselves where it can. */
  plan->patch = matrix.step > 1 ? PATCH_COPIED : NO_PATCH;
  for (int i = 0; i < layer->view_count; i++) {
    if (!is_plain_nhwc(&layer->views[i])) plan->patch = PATCH_COPIED;
  }
  plan->scratch = lay_out_points(layer, &matrix, plan).floats;
}

/* Computing */

typedef struct {
  const ortc_layer* layer;
  const ortc_block* block;
  point_matrix matrix;
  point_layout layout;
  bool has_points; /* of the input, from the last block */
} tiled_block;

static float* output_points(const tiled_block* tiled, int point) {
  return tiled->block->scratch + tiled->layout.outputs_at + point * tiled->layout.output_matrix;
}

static float* input_points(const tiled_block* tiled, int point) {
  return tiled->block->scratch + tiled->layout.inputs_at + point * tiled->layout.input_matrix;
}

/* With dilation, a tile's cells lie `gap` apart, and so many tiles interleave along each axis. */
static int next_tile(int first_cell, int gap) {
  return (first_cell + 1) % gap ? first_cell + 1 : first_cell + 1 + (TILE - 1) * gap;
}

/* In the patch, each row of a square is one run of channels, however few a pixel has. */
static void transform_patch(const tiled_block* tiled) {
  const int gap = tiled->layer->window.dilation[0];
  const ortc_block* block = tiled->block;
  const point_matrix* matrix = &tiled->matrix;
  ortc_tile tile;
  for (int i = 0; i < SPAN; i++) {
    tile.rows[i] = i * gap * matrix->step * block->patch.row_step;
    tile.columns[i] = i * gap * matrix->step * block->patch.column_step;
  }
  float* points = input_points(tiled, 0);
  for (int y = 0; y < block->rows; y = next_tile(y, gap)) {
    for (int x = 0; x < block->columns; x = next_tile(x, gap), points += tiled->layout.input_step) {
      for (int row = 0; row < matrix->square; row++) {
        tile.data = pixels_at(block->patch, y * matrix->step + row, x * matrix->step, 0).data;
        to_points(points + row * matrix->run, tiled->layout.input_matrix, &tile, (int)matrix->run,
                  &UNCHANGED);
      }
    }
  }
}

/* In order, since a view's last vector may overlap the next one's channels. */
static void transform_sights(const tiled_block* tiled) {
  const int gap = tiled->layer->window.dilation[0];
  const ortc_block* block = tiled->block;
  for (int view = 0, channel = 0; view < tiled->layer->view_count; view++) {
    const ortc_sight* sight = &block->sights[view];
    const ptrdiff_t down = sight->pixels.row_step, across = sight->pixels.column_step;
    ortc_tile tile = {.data = sight->pixels.data};
    float* points = input_points(tiled, 0) + channel;
    for (int y = 0; y < block->rows; y = next_tile(y, gap)) {
      for (int i = 0; i < SPAN; i++) tile.rows[i] = sight->indices[0][y + i * gap] * down;
      for (int x = 0; x < block->columns;
           x = next_tile(x, gap), points += tiled->layout.input_step) {
        for (int i = 0; i < SPAN; i++) tile.columns[i] = sight->indices[1][x + i * gap] * across;
        to_points(points, tiled->layout.input_matrix, &tile, sight->channels, &sight->map);
      }
    }
    channel += sight->channels;
  }
}

/* A square's other pixels become distances from its first. Otherwise a cell's pixels would round
 * differently on a flat picture, and normalisation magnifies that. */
INLINE void subtract_first_pixel(float* square, const point_matrix* matrix, int channels) {
  for (int y = 0; y < matrix->square; y++) {
    for (int x = y == 0; x < matrix->square; x++) {
      float* pixel = square + y * matrix->run + x * channels;
      for (int c = 0; c < channels; c++) pixel[c] -= square[c];
    }
  }
}

TARGET static void multiply_points(const tiled_block* tiled) {
  const ortc_layer* layer = tiled->layer;
  const ortc_block* block = tiled->block;
  const point_matrix* matrix = &tiled->matrix;
  const packed_filters* packed = layer->packed;
  const int stride = layer->window.stride[0], products = matrix->products * matrix->products;
  const int end = (int)round_up(block->end / products, LANES);
  row_place* places = (row_place*)block->scratch;
  size_t run_offsets[ORTC_MAX_STRIDE * ORTC_MAX_STRIDE];
  for (int y = 0; y < matrix->step; y++) run_offsets[y] = y * matrix->run;
  product p = {
      .places = places,
      .runs = matrix->step,
      .run_offsets = run_offsets,
      .length = (size_t)matrix->step * layer->inputs,
      .upcoming = block->upcoming,
  };
  for (int tile = 0; tile < block->rows * block->columns / (TILE * TILE); tile++) {
    const size_t square = tile * tiled->layout.input_step;
    float* flat = input_points(tiled, FLAT_POINT) + square;
    if (!matrix->nested && !tiled->has_points) subtract_first_pixel(flat, matrix, layer->inputs);
    for (int y = 0; y < matrix->products; y++) {
      for (int x = 0; x < matrix->products; x++, p.rows++) {
        places[p.rows].input = square + (y * matrix->run + x * layer->inputs) * stride;
        places[p.rows].result = p.rows * (tiled->layout.output_step / products);
      }
    }
  }
  repeat_last_row(places, p.rows);
  for (int point = 0; point < POINTS; point++) {
    p.inputs = input_points(tiled, point);
    for (int c = block->first; c < end; c += PANEL) {
      const int next_point = (point + (c + PANEL >= end)) % POINTS;
      const int next = c + PANEL < end ? c + PANEL : block->first;
      p.weights = packed->weights + (point * matrix->width + c) * matrix->depth;
      p.next_weights = packed->weights + (next_point * matrix->width + next) * matrix->depth;
      p.results.data = output_points(tiled, point) + (c - block->first);
      p.results.channels = (int)smaller(PANEL, end - c);
      p.results.bias = point == FLAT_POINT ? packed->bias + c : NULL;
      multiply_panel(&p);
    }
  }
}

static void place_tile(ptrdiff_t places[TILE], int first, int pace, int start, int end,
                       ptrdiff_t floats) {
  for (int i = 0, at = first; i < TILE; i++, at += pace) {
    places[i] = at >= start && at < end ? (at - start) * floats : -1;
  }
}

/* Takes a cell's channels as `side` by `side` pixels, and writes those that are in `part`. */
static void transform_back(const tiled_block* tiled, ortc_pixels to, ortc_rectangle part,
                           int side) {
  const int gap = tiled->layer->window.dilation[0];
  const ortc_block* block = tiled->block;
  const int channels = (block->end - block->first) / (side * side);
  ortc_tile tile = {.data = to.data};
  for (int phase = 0; phase < side * side; phase++) {
    const ortc_activation activation =
        activation_from(tiled->layer, block->first + phase * channels);
    const float* points = output_points(tiled, 0) + phase * channels;
    for (int y = 0; y < block->rows; y = next_tile(y, gap)) {
      place_tile(tile.rows, y * side + phase / side, side * gap, part.top, part.bottom,
                 to.row_step);
      for (int x = 0; x < block->columns;
           x = next_tile(x, gap), points += tiled->layout.output_step) {
        place_tile(tile.columns, x * side + phase % side, side * gap, part.left, part.right,
                   to.column_step);
        from_points(&tile, points, tiled->layout.output_matrix, channels, &activation);
      }
    }
  }
}

static void compute_tiles(const ortc_layer* layer, const ortc_block* block, bool nested) {
  tiled_block tiled = {.layer = layer, .block = block, .matrix = matrix_of(layer, nested)};
  tiled.layout = lay_out_points(layer, &tiled.matrix, block->plan);
  tiled.has_points = block->repeats_input && block->plan->blocks[2] > 1;
  if (!tiled.has_points)
    (block->plan->patch == NO_PATCH ? transform_sights : transform_patch)(&tiled);
  multiply_points(&tiled);
  if (!tiled.layout.has_cells) {
    transform_back(&tiled, block->target, block->visible, block->plan->cell.side);
    return;
  }
  float* memory = block->scratch + tiled.layout.cells_at;
  const ortc_pixels cells = dense_pixels(memory, block->columns, tiled.layout.output_step);
  transform_back(&tiled, cells, (ortc_rectangle){0, 0, block->rows, block->columns}, 1);
  place_cells(block, cells);
}

/* The two methods */

static const char* pack_winograd(ortc_layer* layer, const ortc_parameters* parameters,
                                 const ortc_host* host) {
  return pack_tiles(layer, parameters, host, false);
}

static const char* pack_nested(ortc_layer* layer, const ortc_parameters* parameters,
                               const ortc_host* host) {
  return pack_tiles(layer, parameters, host, true);
}

static void plan_winograd(const ortc_layer* layer, ortc_plan* plan) {
  plan_tiles(layer, plan, false);
}
static void plan_nested(const ortc_layer* layer, ortc_plan* plan) { plan_tiles(layer, plan, true); }

static void compute_winograd(const ortc_layer* layer, const ortc_block* block) {
  compute_tiles(layer, block, false);
}

static void compute_nested(const ortc_layer* layer, const ortc_block* block) {
  compute_tiles(layer, block, true);
}

/* What the convolving methods share: the filter behind each channel of a cell, and its weights in
 * panels. */
#pragma once
#include <string.h>

#include "simd_product.h"

/* The part of a panel's filters that is not zero. Groups and a transposed convolution's phases
 * leave little. */
typedef struct {
  int top, left, rows, columns, first_input, inputs;
  float* weights;
} panel_extent;

/* The start of `layer->packed`. The rest follows in the same memory. */
typedef struct {
  size_t channels; /* of a cell, in whole vectors */
  float *bias, *slope, *weights;
  panel_extent* panels;
} packed_filters;

typedef struct {
  const float* weights; /* NULL for a channel that only fills a vector */
  float scale, bias, slope;
  int first_input;
  int top, left; /* in the cell's window */
} filter;

static filter filter_of(const ortc_layer* layer, const ortc_parameters* parameters, int side,
                        int channel) {
  const int channels = ortc_output_channels(layer), up = layer->upscale;
  if (channel >= side * side * channels) return (filter){.weights = NULL};
  const int y = channel / channels / side, x = channel / channels % side;
  const int output = (y % up * up + x % up) * channels + channel % channels;
  const int inputs = layer->inputs / layer->groups, *kernel = layer->window.kernel;
  return (filter){
      .weights = parameters->weights + (size_t)output * inputs * kernel[0] * kernel[1],
      .scale = parameters->scale ? parameters->scale[output] : 1,
      .bias = parameters->bias ? parameters->bias[output] : 0,
      .slope = layer->activation.slope ? layer->activation.slope[output] : 1,
      .first_input = output / (layer->outputs / layer->groups) * inputs,
      .top = y / up * layer->window.stride[0],
      .left = x / up * layer->window.stride[1],
  };
}

/* Fills in the bias and the slope of a cell of this side, and leaves room for the weights. */
static packed_filters* pack_filters(ortc_layer* layer, const ortc_parameters* parameters, int side,
                                    size_t weights, const ortc_host* host) {
  const size_t channels = round_up(side * side * ortc_output_channels(layer), LANES);
  const size_t panels = 2 * channels / LANES * sizeof(panel_extent); /* at most */
  const size_t head = round_up(sizeof(packed_filters) + panels, LINE_BYTES);
  packed_filters* packed = layer->packed =
      host->allocate(host, head + (2 * channels + weights) * sizeof(float));
  if (!packed) return NULL;
  float* bias = (float*)((char*)packed + head);
  *packed = (packed_filters){channels, bias, bias + channels, bias + 2 * channels,
                             (panel_extent*)(packed + 1)};
  for (size_t c = 0; c < channels; c++) {
    const filter own = filter_of(layer, parameters, side, (int)c);
    packed->bias[c] = own.bias, packed->slope[c] = own.slope;
  }
  return packed;
}

/* The filters of one panel. */
typedef struct {
  int width;
  filter filters[PANEL];
} panel_filters;

static void find_panel(const ortc_layer* layer, const ortc_parameters* parameters, int side,
                       int first, int end, panel_filters* panel) {
  panel->width = (int)smaller(PANEL, round_up(end - first, LANES));
  for (int i = 0; i < panel->width; i++) {
    const filter none = {.weights = NULL};
    panel->filters[i] = first + i < end ? filter_of(layer, parameters, side, first + i) : none;
  }
}

/* Writes each filter's weights at one place of the window: a row of the panel for each of `count`
 * inputs from `first` on, `step` floats apart. */
TARGET static void read_tap(const ortc_layer* layer, const panel_filters* panel, int y, int x,
                            int first, int count, float* restrict to, size_t step) {
  const int rows = layer->window.kernel[0], columns = layer->window.kernel[1];
  for (int i = 0; i < panel->width; i++) {
    const filter* own = &panel->filters[i];
    const int row = y - own->top, column = x - own->left, skipped = first - own->first_input;
    const bool inside = own->weights && row >= 0 && row < rows && column >= 0 && column < columns;
    const size_t inputs = inside ? layer->inputs / layer->groups : 0;
    for (int k = 0; k < count; k++) {
      const size_t input = skipped + k;
      to[k * step + i] =
          input < inputs ? own->weights[(input * rows + row) * columns + column] * own->scale : 0;
    }
  }
}

/* The activation of a cell's channels from `first` on. */
static ortc_activation activation_from(const ortc_layer* layer, int first) {
  ortc_activation activation = layer->activation;
  if (activation.slope) activation.slope = ((const packed_filters*)layer->packed)->slope + first;
  return activation;
}

/* For `count` channels of a block, from `c` on. `results` is where the block's go. */
INLINE outlet outlet_for(const ortc_layer* layer, const ortc_block* block, float* results, int c,
                         int count) {
  const ortc_activation activation = activation_from(layer, c);
  return (outlet){
      .data = results + (c - block->first),
      .channels = count,
      .bias = ((const packed_filters*)layer->packed)->bias + c,
      .residual = block->residual ? block->residual + (c - block->first) : NULL,
      .slope = activation.slope,
      .has_low = activation.low > -INFINITY,
      .has_high = activation.high < INFINITY,
      .low = activation.low,
      .high = activation.high,
  };
}

/* The start of a method's scratch. An offset for each tap follows the places. */
typedef struct {
  size_t made_for[6];
  row_place places[];
} window_table;

static size_t table_floats(const ortc_layer* layer, size_t rows) {
  const size_t taps = (size_t)layer->window.kernel[0] * layer->window.kernel[1];
  const size_t places = (rows + SPARE_ROWS) * sizeof(row_place);
  return round_up(sizeof(window_table) + places + taps * sizeof(size_t), LINE_BYTES) /
         sizeof(float);
}

/* Where each cell's window and its results begin. Most blocks find the last one's table right. */
TARGET static row_place* place_windows(const ortc_block* block, ortc_pixels results) {
  window_table* table = (window_table*)block->scratch;
  const int* step = block->plan->cell.step;
  const size_t rows = block->rows, columns = block->columns;
  const size_t down = step[0] * block->patch.row_step, across = step[1] * block->patch.column_step;
  const size_t wanted[] = {rows, columns, down, across, results.row_step, results.column_step};
  if (!memcmp(table->made_for, wanted, sizeof wanted)) return table->places;
  memcpy(table->made_for, wanted, sizeof wanted);
  for (size_t y = 0; y < rows; y++) {
    for (size_t x = 0; x < columns; x++) {
      table->places[y * columns + x] =
          (row_place){y * down + x * across, y * results.row_step + x * results.column_step};
    }
  }
  repeat_last_row(table->places, (int)(rows * columns));
  return table->places;
}

static size_t* room_for_taps(const ortc_block* block, row_place* places) {
  return (size_t*)(places + block->rows * block->columns + SPARE_ROWS);
}

static size_t tap_offset(const ortc_layer* layer, const ortc_block* block, int y, int x) {
  const int* dilation = layer->window.dilation;
  return y * dilation[0] * block->patch.row_step + x * dilation[1] * block->patch.column_step;
}

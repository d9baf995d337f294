/* Weights, rearranged once for the kernels that will read them. */
#include "block.h"

static size_t padded_channels(const ortc_layer* layer) {
  return round_up(layer->nested ? layer->outputs : cell_of(layer).channels, layer->kernels->lanes);
}

static size_t panel_floats(const ortc_layer* layer) {
  return (layer->winograd ? POINTS : 1) * padded_channels(layer) * cell_of(layer).depth;
}

ortc_weights ortc_weights_of(const ortc_layer* layer) {
  const size_t channels = padded_channels(layer);
  float* bias = layer->weights + panel_floats(layer);
  return (ortc_weights){channels, bias, layer->weights, (ortc_taps*)(bias + channels)};
}

/* The kernel behind one channel of a cell, and where it lies in the cell's window. */
typedef struct {
  const float* weights; /* NULL for a channel that only fills a vector */
  float bias;
  int top, left;
} filter;

static filter filter_of(const ortc_layer* layer, const float* weights, const float* bias,
                        int channel) {
  const ortc_cell cell = cell_of(layer);
  if (channel >= cell.channels) return (filter){NULL, 0, 0, 0};
  const int channels = ortc_output_channels(layer), up = layer->upscale;
  const int y = channel / channels / cell.side, x = channel / channels % cell.side;
  const size_t output = (y % up * up + x % up) * channels + channel % channels;
  const size_t size = (size_t)layer->inputs * layer->kernel[0] * layer->kernel[1];
  return (filter){weights + output * size, bias[output], y / up * layer->stride,
                  x / up * layer->stride};
}

/* One place of the window, in each filter of a panel. */
typedef struct {
  const float* first[MAX_PANEL]; /* for the first input channel */
  size_t step[MAX_PANEL];        /* to the next one */
} tap;

static void find_tap(const ortc_layer* layer, const filter* filters, int width, int y, int x,
                     tap* found) {
  static const float zero = 0;
  const int rows = layer->kernel[0], columns = layer->kernel[1];
  for (int i = 0; i < width; i++) {
    const int row = y - filters[i].top, column = x - filters[i].left;
    const bool inside =
        filters[i].weights && row >= 0 && row < rows && column >= 0 && column < columns;
    found->first[i] = inside ? filters[i].weights + row * columns + column : &zero;
    found->step[i] = inside ? rows * columns : 0;
  }
}

static void read_tap(float* restrict to, const tap* from, size_t input, int width) {
  for (int i = 0; i < width; i++) to[i] = from->first[i][input * from->step[i]];
}

static bool is_used(const ortc_layer* layer, const filter* filters, int width, int y, int x) {
  tap place;
  find_tap(layer, filters, width, y, x, &place);
  for (int i = 0; i < width; i++) {
    for (int input = 0; input < layer->inputs; input++) {
      if (place.first[i][input * place.step[i]] != 0) return true;
    }
  }
  return false;
}

static ortc_taps pack_direct(const ortc_layer* layer, const filter* filters, int width,
                             float* panel) {
  int top = layer->kernel[0] - 1, left = layer->kernel[1] - 1, bottom = 0, right = 0;
  for (int y = 0; y < layer->kernel[0]; y++) {
    for (int x = 0; x < layer->kernel[1]; x++) {
      if (!is_used(layer, filters, width, y, x)) continue;
      top = (int)smaller(top, y), bottom = (int)larger(bottom, y + 1);
      left = (int)smaller(left, x), right = (int)larger(right, x + 1);
    }
  }
  for (int y = top; y < bottom; y++) {
    for (int x = left; x < right; x++) {
      tap place;
      find_tap(layer, filters, width, y, x, &place);
      for (int input = 0; input < layer->inputs; input++, panel += width) {
        read_tap(panel, &place, input, width);
      }
    }
  }
  return (ortc_taps){top, left, (int)larger(bottom - top, 0), (int)larger(right - left, 0)};
}

/* Three rows of `width` taps, as their polynomials' values at the points of block_winograd.h. */
static void to_points(float* restrict to, size_t step, float taps[3][MAX_PANEL], int width) {
  static const float factors[SPAN][3] = {
      {1 / 4.f, 0, 0},
      {-1 / 6.f, -1 / 6.f, -1 / 6.f},
      {-1 / 6.f, 1 / 6.f, -1 / 6.f},
      {1 / 24.f, 1 / 12.f, 1 / 6.f},
      {1 / 24.f, -1 / 12.f, 1 / 6.f},
      {0, 0, 1},
  };
  for (int point = 0; point < SPAN; point++, to += step) {
    const float* f = factors[point];
    for (int i = 0; i < width; i++) {
      to[i] = f[0] * taps[0][i] + f[1] * taps[1][i] + f[2] * taps[2][i];
    }
  }
}

/* See subtract_first_pixel(): a square's first pixel stands for all, so it takes every tap. */
static void pack_first_pixel(const ortc_layer* layer, const filter* filters, int width,
                             float* panel) {
  const size_t taps = (size_t)layer->kernel[0] * layer->kernel[1];
  for (int input = 0; input < layer->inputs; input++) {
    for (int i = 0; i < width; i++) {
      double sum = 0;
      for (size_t t = 0; filters[i].weights && t < taps; t++) {
        sum += filters[i].weights[input * taps + t];
      }
      *panel++ = (float)(sum / POINTS);
    }
  }
}

static void pack_winograd(const ortc_layer* layer, const filter* filters, int width, float* panel) {
  const ortc_cell cell = cell_of(layer);
  const size_t point_step = padded_channels(layer) * cell.depth;
  float* row = panel;
  for (int pixel = 0; pixel < cell.step * cell.step; pixel++) {
    tap taps[3][3];
    for (int i = 0; i < 9; i++) {
      const int y = pixel / cell.step + i / 3 * cell.step,
                x = pixel % cell.step + i % 3 * cell.step;
      find_tap(layer, filters, width, y, x, &taps[i / 3][i % 3]);
    }
    for (int input = 0; input < layer->inputs; input++, row += width) {
      float column[3][MAX_PANEL], half[SPAN][3][MAX_PANEL];
      for (int x = 0; x < 3; x++) {
        for (int y = 0; y < 3; y++) read_tap(column[y], &taps[y][x], input, width);
        to_points((float*)half + x * MAX_PANEL, 3 * MAX_PANEL, column, width);
      }
      for (int y = 0; y < SPAN; y++) {
        to_points(row + y * SPAN * point_step, point_step, half[y], width);
      }
    }
  }
  if (cell.step > 1 && !layer->nested) {
    pack_first_pixel(layer, filters, width, panel + FLAT_POINT * point_step);
  }
}

bool ortc_prepare_layer(ortc_layer* layer, const ortc_kernels* kernels, const float* weights,
                        const float* bias, const ortc_host* host) {
  layer->kernels = kernels;
  if (layer->operation != ORTC_CONVOLVE) return true;
  const size_t channels = padded_channels(layer), panels = divide_up(channels, kernels->panel);
  const size_t floats = panel_floats(layer) + channels;
  layer->weights = host->allocate(host, floats * sizeof(float) + panels * sizeof(ortc_taps));
  if (!layer->weights) return false;

  const ortc_weights packed = ortc_weights_of(layer);
  for (int first = 0; first < (int)channels; first += kernels->panel) {
    const int width = (int)smaller(kernels->panel, channels - first);
    filter filters[MAX_PANEL];
    for (int i = 0; i < width; i++) {
      filters[i] = filter_of(layer, weights, bias, first + i);
      packed.bias[first + i] = filters[i].bias;
    }
    float* panel = packed.panels + first * cell_of(layer).depth;
    if (layer->winograd) {
      pack_winograd(layer, filters, width, panel);
    } else {
      packed.taps[first / kernels->panel] = pack_direct(layer, filters, width, panel);
    }
  }
  return true;
}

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

static filter filter_of(const ortc_layer* layer, const float* weights, const float* bias, int channel) {
  const ortc_cell cell = cell_of(layer);
  if (channel >= cell.channels) return (filter){NULL, 0, 0, 0};
  const int channels = ortc_output_channels(layer), up = layer->upscale;
  const int y = channel / channels / cell.side, x = channel / channels % cell.side;
  const size_t output = (y % up * up + x % up) * channels + channel % channels;
  const size_t size = (size_t)layer->inputs * layer->kernel[0] * layer->kernel[1];
  return (filter){weights + output * size, bias[output], y / up * layer->stride, x / up * layer->stride};
}

static inline float tap(const ortc_layer* layer, const filter* f, size_t input, int y, int x) {
  const size_t rows = layer->kernel[0], columns = layer->kernel[1];
  const size_t row = (size_t)(y - f->top), column = (size_t)(x - f->left); /* huge if negative */
  if (!f->weights || row >= rows || column >= columns) return 0;
  return f->weights[(input * rows + row) * columns + column];
}

static bool is_used(const ortc_layer* layer, const filter* filters, int width, int y, int x) {
  for (int i = 0; i < width; i++) {
    for (int input = 0; input < layer->inputs; input++) {
      if (tap(layer, &filters[i], input, y, x) != 0) return true;
    }
  }
  return false;
}

static ortc_taps pack_direct(const ortc_layer* layer, const filter* filters, int width, float* panel) {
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
      for (int input = 0; input < layer->inputs; input++) {
        for (int i = 0; i < width; i++) *panel++ = tap(layer, &filters[i], input, y, x);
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
    for (int i = 0; i < width; i++) to[i] = f[0] * taps[0][i] + f[1] * taps[1][i] + f[2] * taps[2][i];
  }
}

/* See subtract_first_pixel(): a square's first pixel stands for all, so it takes every tap. */
static void pack_first_pixel(const ortc_layer* layer, const filter* filters, int width, float* panel) {
  const size_t taps = (size_t)layer->kernel[0] * layer->kernel[1];
  for (int input = 0; input < layer->inputs; input++) {
    for (int i = 0; i < width; i++) {
      double sum = 0;
      for (size_t t = 0; filters[i].weights && t < taps; t++) sum += filters[i].weights[input * taps + t];
      *panel++ = (float)(sum / POINTS);
    }
  }
}

static void pack_winograd(const ortc_layer* layer, const filter* filters, int width, float* panel) {
  const ortc_cell cell = cell_of(layer);
  const size_t point_step = padded_channels(layer) * cell.depth;
  for (size_t k = 0; k < cell.depth; k++) {
    const int pixel = (int)(k / layer->inputs), top = pixel / cell.step, left = pixel % cell.step;
    const size_t input = k % layer->inputs;
    float column[3][MAX_PANEL], half[SPAN][3][MAX_PANEL];
    for (int x = 0; x < 3; x++) {
      for (int y = 0; y < 3; y++) {
        for (int i = 0; i < width; i++) {
          column[y][i] = tap(layer, &filters[i], input, top + y * cell.step, left + x * cell.step);
        }
      }
      to_points((float*)half + x * MAX_PANEL, 3 * MAX_PANEL, column, width);
    }
    for (int y = 0; y < SPAN; y++) {
      to_points(panel + y * SPAN * point_step + k * width, point_step, half[y], width);
    }
  }
  if (cell.step > 1 && !layer->nested) pack_first_pixel(layer, filters, width, panel + FLAT_POINT * point_step);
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

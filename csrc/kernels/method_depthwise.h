/* Convolution of each channel by itself. Neighbouring windows share their pixels in registers. */
#pragma once
#include "filters.h"

enum { LONGEST_RUN = 8, WIDEST_SLIDE = 7 };

/* The weights are [vector][tap][lane]. */
static const char* pack_depthwise(ortc_layer* layer, const ortc_parameters* parameters,
                                  const ortc_host* host) {
  /* A block has a share of the channels, which need not be whole groups of an inner layer. */
  if (layer->inner && layer->inner->groups > 1) return "it can't have groups inside it";
  if (layer->groups != layer->inputs || layer->groups != layer->outputs || !keeps_places(layer)) {
    return "it is not a plain depthwise convolution";
  }
  const size_t taps = (size_t)layer->window.kernel[0] * layer->window.kernel[1];
  const size_t channels = round_up(layer->outputs, LANES);
  const packed_filters* packed = pack_filters(layer, parameters, 1, taps * channels, host);
  if (!packed) return OUT_OF_MEMORY;
  for (size_t c = 0; c < channels; c++) {
    const filter own = filter_of(layer, parameters, 1, (int)c);
    float* to = packed->weights + c / LANES * LANES * taps + c % LANES;
    for (size_t tap = 0; tap < taps; tap++) {
      to[tap * LANES] = own.weights ? own.weights[tap] * own.scale : 0;
    }
  }
  return NULL;
}

static void plan_depthwise(const ortc_layer* layer, ortc_plan* plan) {
  plan->separates = true;
  ortc_cut_for_cache(plan, layer);
  plan->patch = layer->inputs % LANES ? PATCH_COPIED : PATCH_ANYWHERE;
}

/* Windows along a row, and what they have in common. Steps are in floats. */
typedef struct {
  size_t window_step, result_step; /* to the next of them */
  size_t result_down; /* to those that come next, unless they are in the cache anyway */
  size_t tap_down, tap_across;
  int kernel[2];
  const float* weights;
  outlet results;
} window_run;

#define EACH_WINDOW ORTC_UNROLL for (int i = 0; i < count; i++)

/* Adds `width` taps of one row. With more than one, windows begin `stride` taps apart. */
INLINE void slide_taps(vector sums[LONGEST_RUN], const float* pixel, size_t step,
                       const float* weights, const int count, const int width, const int stride) {
  vector factors[WIDEST_SLIDE];
  ORTC_UNROLL for (int x = 0; x < width; x++) factors[x] = load(weights + x * LANES);
  ORTC_UNROLL for (int x = 0; x < (count - 1) * stride + width; x++, pixel += step) {
    ORTC_IN_REGISTER(pixel);
    const vector input = load(pixel);
    EACH_WINDOW {
      const int tap = x - i * stride;
      if (tap >= 0 && tap < width) sums[i] = accumulate(sums[i], input, factors[tap]);
    }
  }
}

/* `count` windows, with all their channels. `width` divides the kernel's. */
INLINE void weigh_windows(const window_run* run, const float* patch, float* target, const int count,
                          const int width, const int stride) {
  const outlet* to = &run->results;
  const float* weights = run->weights;
  /* The loops would be a good part of so few taps. */
  const bool is_3x3 = width == 3 && run->kernel[0] == 3 && run->kernel[1] == 3;
  for (int c = 0; c < to->channels; c += LANES) {
    vector sums[LONGEST_RUN];
    EACH_WINDOW sums[i] = load(to->bias + c);
    const float* row = patch + c;
    ORTC_UNROLL for (int y = 0; y < 3 && is_3x3; y++, weights += 3 * LANES) {
      slide_taps(sums, row + y * run->tap_down, run->tap_across, weights, count, 3, stride);
    }
    for (int y = 0; y < run->kernel[0] && !is_3x3; y++, row += run->tap_down) {
      for (int x = 0; x < run->kernel[1]; x += width, weights += width * LANES) {
        const size_t step = width > 1 ? run->tap_across : run->window_step;
        slide_taps(sums, row + x * run->tap_across, step, weights, count, width, stride);
      }
    }
    if (to->slope) EACH_WINDOW sums[i] = leak(sums[i], load(to->slope + c));
    if (to->has_low) EACH_WINDOW sums[i] = at_least(sums[i], all(to->low));
    if (to->has_high) EACH_WINDOW sums[i] = at_most(sums[i], all(to->high));
    float* result = target + c;
    const size_t step = run->result_step, below = run->result_down;
    if (c + LANES > to->channels) {
      EACH_WINDOW store_part(result + i * step, sums[i], to->channels - c);
      break;
    }
    EACH_WINDOW {
      ORTC_IN_REGISTER(result);
      claim((uintptr_t)result + below * sizeof(float));
      store(result, sums[i]), result += step;
    }
  }
}

#undef EACH_WINDOW

/* At least LONGEST_RUN - 1 windows. The last run may overlap the one before. */
INLINE void weigh_row(const window_run* run, const float* patch, float* target, int windows,
                      const int width, const int stride) {
  for (int x = 0; x < windows;) {
    const bool is_long = windows - x > (LONGEST_RUN - 1) * divide_up(windows - x, LONGEST_RUN);
    const int count = LONGEST_RUN - !is_long;
    x = (int)smaller(x, windows - count);
    const float* from = patch + x * run->window_step;
    float* to = target + x * run->result_step;
    if (is_long) {
      weigh_windows(run, from, to, LONGEST_RUN, width, stride);
    } else {
      weigh_windows(run, from, to, LONGEST_RUN - 1, width, stride);
    }
    x += count;
  }
}

TARGET static void weigh_any_row(const window_run* run, const float* patch, float* target,
                                 int windows) {
  const bool touches = run->window_step == run->tap_across;
  const bool skips = run->window_step == 2 * run->tap_across;
  const int width = run->kernel[1];
  if (windows < LONGEST_RUN - 1) {
    for (int x = 0; x < windows; x++) {
      weigh_windows(run, patch + x * run->window_step, target + x * run->result_step, 1, 1, 1);
    }
  } else if (width % 3 == 0 && touches) {
    weigh_row(run, patch, target, windows, 3, 1);
  } else if (width == 3 && skips) {
    weigh_row(run, patch, target, windows, 3, 2);
  } else if (width % 5 == 0 && touches) {
    weigh_row(run, patch, target, windows, 5, 1);
  } else if (width == 5 && skips) {
    weigh_row(run, patch, target, windows, 5, 2);
  } else if (width % 7 == 0 && touches) {
    weigh_row(run, patch, target, windows, 7, 1);
  } else {
    weigh_row(run, patch, target, windows, 1, 1);
  }
}

static ortc_pixels turned(ortc_pixels pixels) {
  return (ortc_pixels){pixels.data, pixels.column_step, pixels.row_step, 1};
}

TARGET static void compute_depthwise(const ortc_layer* layer, const ortc_block* block) {
  const ortc_window* window = &layer->window;
  /* A kernel of one column slides downwards. */
  const int along = window->kernel[1] > 1 || window->kernel[0] == 1, across = !along;
  const ortc_pixels patch = along ? block->patch : turned(block->patch);
  const ortc_pixels target = along ? block->target : turned(block->target);
  const int size[] = {block->rows, block->columns}, stride = window->stride[along];
  /* With dilation, the windows that share pixels lie that far apart. */
  const int dilation = window->dilation[along];
  const int gap = stride == 1 && size[along] >= dilation * (LONGEST_RUN - 1) ? dilation : 1;
  const packed_filters* packed = layer->packed;
  const window_run run = {
      .window_step = gap * stride * patch.column_step,
      .result_step = gap * target.column_step,
      .result_down = block->plan->is_inner ? 0 : target.row_step,
      .tap_down = window->dilation[across] * patch.row_step,
      .tap_across = dilation * patch.column_step,
      .kernel = {window->kernel[across], window->kernel[along]},
      .weights = packed->weights + (size_t)block->first * window->kernel[0] * window->kernel[1],
      .results = outlet_for(layer, block, target.data, block->first, block->end - block->first),
  };
  for (int y = 0; y < size[across]; y++) {
    for (int x = 0; x < gap; x++) {
      weigh_any_row(&run, pixels_at(patch, y * window->stride[across], x * stride, 0).data,
                    pixels_at(target, y, x, 0).data, (int)divide_up(size[along] - x, gap));
    }
  }
}

/* Convolution as it is defined: a matrix product, with a row for each window of the patch. */
#pragma once
#include "filters.h"
#include "simd_copy.h"

/* The inputs of the groups that a panel's filters belong to, at every tap. */
static panel_extent full_extent(const ortc_layer* layer, const panel_filters* panel) {
  int last = panel->width - 1;
  while (!panel->filters[last].weights) last--;
  const int first = panel->filters[0].first_input;
  const int inputs = panel->filters[last].first_input + layer->inputs / layer->groups - first;
  return (panel_extent){0,      0,   layer->window.kernel[0], layer->window.kernel[1], first,
                        inputs, NULL};
}

static bool is_used(const ortc_layer* layer, const panel_filters* panel, int y, int x) {
  const int columns = layer->window.kernel[1], taps = layer->window.kernel[0] * columns;
  for (int i = 0; i < panel->width && panel->filters[i].weights; i++) {
    for (size_t input = 0; input < (size_t)(layer->inputs / layer->groups); input++) {
      if (panel->filters[i].weights[input * taps + y * columns + x] != 0) return true;
    }
  }
  return false;
}

static panel_extent used_extent(const ortc_layer* layer, const panel_filters* panel) {
  panel_extent extent = full_extent(layer, panel);
  int top = extent.rows - 1, left = extent.columns - 1, bottom = 0, right = 0;
  for (int y = 0; y < extent.rows; y++) {
    for (int x = 0; x < extent.columns; x++) {
      if (!is_used(layer, panel, y, x)) continue;
      top = (int)smaller(top, y), bottom = (int)larger(bottom, y + 1);
      left = (int)smaller(left, x), right = (int)larger(right, x + 1);
    }
  }
  extent.top = top, extent.rows = (int)larger(bottom - top, 0);
  extent.left = left, extent.columns = (int)larger(right - left, 0);
  return extent;
}

/* A panel over several groups would be mostly zeros. So none crosses a multiple of this many
 * channels: a group, or as many as fit a vector. */
static int span_of(const ortc_layer* layer) {
  const int group = layer->outputs / layer->groups;
  return (int)larger(LANES / group, 1) * group;
}

static int panel_end(int span, int first, int end) {
  return (int)smaller(smaller(first + PANEL, (first / span + 1) * span), end);
}

static int panel_index(int span, int first) {
  return first / span * (int)divide_up(span, PANEL) + first % span / PANEL;
}

static const char* pack_direct(ortc_layer* layer, const ortc_parameters* parameters,
                               const ortc_host* host) {
  panel_filters panel;
  const int span = span_of(layer), outputs = layer->outputs;
  size_t floats = 0;
  for (int c = 0; c < outputs; c = panel_end(span, c, outputs)) {
    find_panel(layer, parameters, layer->upscale, c, panel_end(span, c, outputs), &panel);
    const panel_extent extent = full_extent(layer, &panel);
    floats += (size_t)extent.rows * extent.columns * extent.inputs * panel.width;
  }
  const packed_filters* packed = pack_filters(layer, parameters, layer->upscale, floats, host);
  if (!packed) return OUT_OF_MEMORY;
  float* to = packed->weights;
  for (int c = 0; c < outputs; c = panel_end(span, c, outputs)) {
    find_panel(layer, parameters, layer->upscale, c, panel_end(span, c, outputs), &panel);
    panel_extent* extent = &packed->panels[panel_index(span, c)];
    *extent = used_extent(layer, &panel);
    extent->weights = to;
    for (int y = extent->top; y < extent->top + extent->rows; y++) {
      for (int x = extent->left; x < extent->left + extent->columns; x++) {
        read_tap(layer, &panel, y, x, extent->first_input, extent->inputs, to, panel.width);
        to += (size_t)extent->inputs * panel.width;
      }
    }
  }
  return NULL;
}

static void plan_direct(const ortc_layer* layer, ortc_plan* plan) {
  const ortc_cell cell = ortc_plain_cell(layer);
  if (layer->inner || cell.window[0] == 1) {
    ortc_cut_for_cache(plan, layer);
  } else { /* four rows of about 4096 floats, whose windows share much of a patch */
    const int64_t floats =
        larger((int64_t)cell.step[0] * cell.step[1] * layer->inputs, cell.channels);
    ortc_cut(plan, cell, 4, clamped(4096 / PRODUCT_ROWS / floats, 3, 32) * PRODUCT_ROWS);
  }
  const int unit = layer->program.instruction_count ? ORTC_STRIP : PANEL;
  if (!layer->inner) ortc_share_channels(plan, layer->groups > 1 ? span_of(layer) : unit);
  plan->patch = PATCH_ANYWHERE;
  plan->scratch = table_floats(layer, block_cells(plan));
  if (!keeps_places(layer)) plan->scratch += block_cells(plan) * plan->channels;
}

/* The cells of a block for which this tap lies on no padding. */
static ortc_rectangle cells_inside(const ortc_layer* layer, const ortc_block* block, int y, int x) {
  const int *step = layer->window.stride, *dilation = layer->window.dilation;
  const ortc_rectangle* inside = &block->unpadded;
  return (ortc_rectangle){
      .top = (int)clamped(divide_up(inside->top - y * dilation[0], step[0]), 0, block->rows),
      .left = (int)clamped(divide_up(inside->left - x * dilation[1], step[1]), 0, block->columns),
      .bottom = (int)clamped(divide_up(inside->bottom - y * dilation[0], step[0]), 0, block->rows),
      .right = (int)clamped(divide_up(inside->right - x * dilation[1], step[1]), 0, block->columns),
  };
}

/* Whether a product for each tap, without the cells that have padding there, is less work. */
static bool skips_padding(const ortc_layer* layer, const ortc_block* block) {
  enum { MANY_INPUTS = 64, PASS_COST = 8 /* as much as this many inputs */ };
  const int *kernel = layer->window.kernel, taps = kernel[0] * kernel[1];
  const int64_t inputs = layer->inputs / layer->groups;
  if (taps == 1 || inputs < MANY_INPUTS) return false;
  int64_t rows = 0;
  for (int tap = 0; tap < taps; tap++) {
    const ortc_rectangle cells = cells_inside(layer, block, tap / kernel[1], tap % kernel[1]);
    rows += (cells.bottom - cells.top) * (cells.right - cells.left) + 1;
  }
  return rows * (inputs + PASS_COST) < inputs * taps * block->rows * block->columns;
}

TARGET static void multiply_by_taps(const ortc_layer* layer, const ortc_block* block,
                                    const panel_extent* panel, ortc_pixels results, product whole) {
  results.data = whole.results.data;
  clear(results, block->rows, block->columns, whole.results.channels);
  const size_t weights = panel->inputs * round_up(whole.results.channels, LANES);
  const int taps = panel->rows * panel->columns;
  for (int tap = 0; tap < taps; tap++) {
    const int y = panel->top + tap / panel->columns, x = panel->left + tap % panel->columns;
    const ortc_rectangle cells = cells_inside(layer, block, y, x);
    ortc_block part = *block;
    part.rows = cells.bottom - cells.top, part.columns = cells.right - cells.left;
    if (!part.rows || !part.columns) continue;
    const size_t offset = tap_offset(layer, block, y, x) +
                          cells.top * layer->window.stride[0] * block->patch.row_step +
                          cells.left * layer->window.stride[1] * block->patch.column_step;
    product p = whole;
    p.places = place_windows(&part, results), p.rows = part.rows * part.columns;
    p.runs = 1, p.run_offsets = &offset, p.length = panel->inputs, p.adds = true;
    p.weights += tap * weights;
    if (tap + 1 < taps) p.next_weights = p.weights + weights;
    p.results = (outlet){.data = pixels_at(results, cells.top, cells.left, 0).data,
                         .channels = whole.results.channels};
    multiply_panel(&p);
  }
  /* An empty product takes the sums through the outlet. */
  whole.places = place_windows(block, results), whole.runs = 0, whole.adds = true;
  multiply_panel(&whole);
}

TARGET static void compute_direct(const ortc_layer* layer, const ortc_block* block) {
  const panel_extent* panels = ((const packed_filters*)layer->packed)->panels;
  const int rows = block->rows * block->columns;
  float* cells = block->scratch + table_floats(layer, rows);
  const ortc_pixels results = keeps_places(layer)
                                  ? block->target
                                  : dense_pixels(cells, block->columns, block->end - block->first);
  row_place* places = place_windows(block, results);
  size_t* run_offsets = room_for_taps(block, places);
  const int span = span_of(layer);
  const bool by_taps = skips_padding(layer, block);
  const panel_extent* panel = &panels[panel_index(span, block->first)];
  const panel_extent* next = &panels[panel_index(span, block->upcoming->first % layer->outputs)];
  for (int c = block->first, end; c < block->end; c = end, panel++) {
    end = panel_end(span, c, block->end);
    /* Where the taps of a row follow each other in memory, they are one run. */
    const bool joins = tap_offset(layer, block, 0, 1) == (size_t)panel->inputs;
    int runs = 0;
    for (int y = 0; y < panel->rows; y++) {
      for (int x = 0; x < (joins ? 1 : panel->columns); x++) {
        run_offsets[runs++] = tap_offset(layer, block, panel->top + y, panel->left + x);
      }
    }
    const product p = {
        .inputs = block->patch.data + panel->first_input,
        .places = places,
        .rows = rows,
        .runs = runs,
        .run_offsets = run_offsets,
        .length = (size_t)panel->inputs * (joins ? panel->columns : 1),
        .weights = panel->weights,
        .next_weights = (end < block->end ? panel + 1 : next)->weights,
        .results = outlet_for(layer, block, results.data, c, end - c),
        .upcoming = block->upcoming,
    };
    if (by_taps) {
      multiply_by_taps(layer, block, panel, results, p);
    } else {
      multiply_panel(&p);
    }
  }
  if (!keeps_places(layer)) place_cells(block, results);
}

#include "plan.h"

enum { FEW_BLOCKS = 8 }; /* fewer leave threads idle */

typedef struct {
  int64_t rows, columns;
} extent;

/* More tiles use each fetched weight more often, but their points crowd it out of the cache. */
static extent tiles_for_a_block(const ortc_layer* layer, const ortc_cell* cell) {
  const size_t weights = cell->depth * (layer->nested ? layer->outputs : cell->channels);
  if (weights > 256 * 256) return (extent){4, 12};
  return layer->nested && weights <= 128 * 128 ? (extent){1, 4} : (extent){3, 6};
}

/* A row has about 4096 floats. Windows that overlap share more of a patch with several rows. */
static extent cells_for_a_block(const ortc_layer* layer, const ortc_cell* cell) {
  const int64_t floats = larger((int64_t)cell->step * cell->step * layer->inputs, cell->channels);
  const bool convolves = layer->operation == ORTC_CONVOLVE;
  const int64_t groups = smaller(larger(4096 / PRODUCT_ROWS / floats, convolves ? 3 : 1), 32);
  return (extent){convolves || cell->window[0] > cell->step ? 4 : 1, groups * PRODUCT_ROWS};
}

static void cut_into_blocks(ortc_plan* plan, const ortc_layer* layer, int64_t batch) {
  const int unit = layer->winograd ? TILE : 1;
  const int64_t height = plan->cells[0] / unit, width = plan->cells[1] / unit;
  const extent best = (layer->winograd ? tiles_for_a_block : cells_for_a_block)(layer, &plan->cell);
  int64_t rows = best.rows, columns = best.columns;
  if (width < columns + columns / 2) { /* a narrow picture: whole rows, evenly shared */
    columns = width;
    rows = divide_up(height, divide_up(height, divide_up(best.rows * best.columns, width)));
  }
  plan->size[0] = (int)smaller(rows, height) * unit;
  plan->size[1] = (int)columns * unit;
  plan->blocks[0] = divide_up(height, rows);
  plan->blocks[1] = divide_up(width, columns);

  plan->channels = plan->cell.channels;
  if (layer->operation == ORTC_CONVOLVE && plan->cell.side == 1) {
    const int64_t shares = divide_up(FEW_BLOCKS, batch * plan->blocks[0] * plan->blocks[1]);
    const int64_t share = round_up(divide_up(plan->channels, shares), MAX_PANEL);
    plan->channels = (int)smaller(plan->channels, share);
  }
  plan->blocks[2] = divide_up(plan->cell.channels, plan->channels);
}

/* An odd number of lines, so that rows don't compete for one set of the cache. */
static size_t spread_out(size_t floats) { return (divide_up(floats, LINE) | 1) * LINE; }

/* Winograd's transforms reach into NHWC tensors themselves, unless they would go pixel by pixel. */
static void choose_copies(ortc_plan* plan, const ortc_layer* layer) {
  const bool thin = plan->cell.side > 1 && ortc_output_channels(layer) < 32;
  plan->has_cells = !layer->winograd || layer->planar || thin;
  plan->has_patch = !layer->winograd || plan->cell.step > 1;
  for (int i = 0; i < layer->source_count; i++) plan->has_patch |= layer->sources[i].planar;
}

static void lay_out_memory(ortc_plan* plan, const ortc_layer* layer) {
  const size_t cells = (size_t)plan->size[0] * plan->size[1];
  plan->patch_row = spread_out(patch_size(&plan->cell, 1, plan->size[1]) * layer->inputs);
  plan->cell_step = round_up(plan->channels, layer->kernels->lanes);
  const size_t patch = patch_size(&plan->cell, 0, plan->size[0]) * plan->patch_row + MAX_LANES;
  const size_t results = round_up((cells + SPARE_ROWS) * plan->cell_step, LINE);
  if (layer->winograd) {
    const size_t tiles = cells / (TILE * TILE);
    plan->input_step = plan->cell.square * plan->cell.run;
    /* A source that ends within a vector writes the rest of it too. */
    if (!plan->has_patch && layer->source_count > 1) plan->input_step += LINE;
    plan->output_step = plan->cell_step;
    const size_t product_row = plan->output_step / (plan->cell.products * plan->cell.products);
    const size_t outputs = tiles * plan->output_step + SPARE_ROWS * product_row + MAX_LANES;
    plan->point_step = spread_out(larger(tiles * plan->input_step, outputs));
    plan->points_at = larger(plan->has_patch ? patch : 0, plan->has_cells ? results : 0);
  } else {
    plan->cells_at = patch;
    plan->points_at = patch + larger(results, layer->operation == ORTC_SUM ? patch : 0);
  }
  plan->offsets_at = plan->points_at + (POINTS + 1) * plan->point_step;
  plan->floats = plan->offsets_at + cells * plan->cell.products * sizeof(size_t) / sizeof(float);
}

ortc_plan ortc_plan_layer(const ortc_layer* layer, const ortc_shape* output) {
  ortc_plan plan = {.cell = cell_of(layer)};
  for (int axis = 0; axis < 2; axis++) {
    const int64_t cells = divide_up(layer->crop_before[axis] + output->size[axis], plan.cell.side);
    plan.cells[axis] = round_up(cells, layer->winograd ? TILE : 1);
  }
  cut_into_blocks(&plan, layer, output->batch);
  choose_copies(&plan, layer);
  lay_out_memory(&plan, layer);
  return plan;
}

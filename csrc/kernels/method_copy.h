/* The input as it is, for a layer that only has views, a program or a depth-to-space. */
#pragma once
#include "simd_copy.h"

static const char* pack_copy(ortc_layer* layer, const ortc_parameters* parameters,
                             const ortc_host* host) {
  (void)parameters, (void)host;
  const ortc_cell cell = ortc_plain_cell(layer);
  const bool has_window = cell.window[0] * cell.window[1] * cell.step[0] * cell.step[1] > 1;
  return has_window || layer->inputs != layer->outputs ? "it is not a plain copy" : NULL;
}

static void plan_copy(const ortc_layer* layer, ortc_plan* plan) {
  ortc_cut_for_cache(plan, layer);
  plan->patch = keeps_places(layer) ? PATCH_IN_TARGET : PATCH_ANYWHERE;
}

static void compute_copy(const ortc_layer* layer, const ortc_block* block) {
  (void)layer;
  if (block->patch.data != block->target.data) place_cells(block, block->patch);
}

#include "pass.h"

#include <stdlib.h>

static void lay_out_memory(ortc_pass* pass, size_t at) {
  const ortc_layer* layer = pass->layer;
  const ortc_plan* plan = &pass->plan;
  const size_t results = round_up(block_cells(plan) * plan->channels, LINE);
  pass->patch_row = odd_lines(patch_size(&plan->cell, 1, plan->size[1]) *
                              (plan->separates ? plan->channels : layer->inputs));
  pass->patch_at = at;
  if (plan->patch == PATCH_ANYWHERE || plan->patch == PATCH_COPIED) {
    at += patch_size(&plan->cell, 0, plan->size[0]) * pass->patch_row + MAX_LANES;
  }
  pass->target_at = at;
  pass->operands_at = at += layer->planar ? results : 0;
  pass->operand_floats = results;
  pass->scratch_at = at += layer->program.operand_count * results;
  pass->floats = at + round_up(larger(plan->scratch, 1), LINE);
}

static bool open_readers(ortc_pass* pass, const ortc_tensor* tensors) {
  const ortc_layer* layer = pass->layer;
  const ortc_geometry* geometry = &pass->geometry;
  ortc_places read[2], written[2];
  for (int axis = 0; axis < 2; axis++) {
    const int64_t count = patch_size(&pass->plan.cell, axis, pass->plan.cells[axis]);
    read[axis] = (ortc_places){axis, geometry->before[axis], geometry->after[axis], count};
    written[axis] = (ortc_places){axis, 0, 0, geometry->output.size[axis]};
  }
  for (int i = 0; i < layer->view_count; i++) {
    if (!ortc_open_reader(&pass->views[i], &layer->views[i], tensors, read)) return false;
  }
  for (int i = 0; i < layer->program.operand_count; i++) {
    const ortc_view* operand = &layer->program.operands[i];
    if (!ortc_open_reader(&pass->operands[i], operand, tensors, written)) return false;
  }
  return true;
}

static ortc_pass* open_pass(const ortc_layer* layer, const ortc_tensor* tensors,
                            const ortc_pass* outer) {
  const size_t readers = layer->view_count + layer->program.operand_count;
  ortc_pass* pass = calloc(1, sizeof *pass + readers * sizeof(ortc_reader));
  if (!pass) return NULL;
  pass->layer = layer, pass->operands = pass->views + layer->view_count;
  if (layer->residual != ORTC_NO_TENSOR) pass->residual = tensors[layer->residual].data;
  ortc_find_geometry(layer, tensors, &pass->geometry);
  ortc_plan* plan = &pass->plan;
  plan->output = pass->geometry.output, plan->is_inner = outer;
  for (int axis = 0; axis < 2; axis++) {
    const int64_t size = plan->output.size[axis];
    plan->output.size[axis] += layer->crop_before[axis];
    if (!outer) continue;
    plan->size[axis] =
        (int)smaller(size, patch_size(&outer->plan.cell, axis, outer->plan.size[axis]));
  }
  layer->method->plan(layer, plan);
  lay_out_memory(pass, outer ? outer->floats : 0);
  if (layer->inner && (pass->inner = open_pass(layer->inner, tensors, pass))) {
    pass->floats = pass->inner->floats;
  }
  if (open_readers(pass, tensors) && (pass->inner || !layer->inner)) return pass;
  ortc_close_pass(pass);
  return NULL;
}

ortc_pass* ortc_open_pass(const ortc_layer* layer, const ortc_tensor* tensors) {
  return open_pass(layer, tensors, NULL);
}

void ortc_close_pass(ortc_pass* pass) {
  if (!pass) return;
  const int readers = pass->layer->view_count + pass->layer->program.operand_count;
  for (int i = 0; i < readers; i++) ortc_close_reader(&pass->views[i]);
  ortc_close_pass(pass->inner);
  free(pass);
}

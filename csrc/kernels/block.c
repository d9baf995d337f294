#include "block.h"

#include <string.h>

static void compute(const ortc_pass* pass, ortc_worker* worker, int depth, const ortc_part* part,
                    ortc_rectangle visible, ortc_pixels target);

/* The places of the padded input that a part reads. */
static ortc_part patch_of(const ortc_pass* pass, const ortc_part* part) {
  ortc_part patch = {.picture = part->picture, .end = pass->layer->inputs};
  if (pass->plan.separates) patch.first = part->first, patch.end = part->end;
  for (int axis = 0; axis < 2; axis++) {
    patch.corner[axis] = part->corner[axis] * pass->plan.cell.step[axis];
    patch.size[axis] = (int)patch_size(&pass->plan.cell, axis, part->size[axis]);
  }
  return patch;
}

/* What `size` pixels, that begin at `start`, have in common with a part of `extent`. */
static ortc_rectangle overlap(const int64_t start[2], const int64_t size[2], const int extent[2]) {
  return (ortc_rectangle){
      .top = (int)clamped(start[0], 0, extent[0]),
      .left = (int)clamped(start[1], 0, extent[1]),
      .bottom = (int)clamped(start[0] + size[0], 0, extent[0]),
      .right = (int)clamped(start[1] + size[1], 0, extent[1]),
  };
}

static ortc_rectangle unpadded_part(const ortc_pass* pass, const ortc_part* patch) {
  const int64_t* before = pass->geometry.before;
  const int64_t start[2] = {before[0] - patch->corner[0], before[1] - patch->corner[1]};
  return overlap(start, pass->geometry.input.size, patch->size);
}

static bool is_same_part(const ortc_part* a, const ortc_part* b) {
  return !memcmp(a, b, sizeof *a);
}

/* Moves up the rows that the last patch shares with this one, and returns their number. */
static int keep_rows(ortc_pixels pixels, const ortc_part* last, const ortc_part* patch) {
  const int64_t down = patch->corner[0] - last->corner[0];
  if (last->picture != patch->picture || last->corner[1] != patch->corner[1] ||
      last->size[1] != patch->size[1] || last->first != patch->first || last->end != patch->end ||
      down < 0 || down >= last->size[0]) {
    return 0;
  }
  const int rows = (int)smaller(last->size[0] - down, patch->size[0]);
  memmove(pixels.data, pixels_at(pixels, down, 0, 0).data, rows * pixels.row_step * sizeof(float));
  return rows;
}

static void compute_patch(const ortc_pass* pass, ortc_worker* worker, int depth,
                          const ortc_part* patch, ortc_pixels pixels) {
  const ortc_kernels* kernels = pass->layer->kernels;
  const int kept = keep_rows(pixels, &worker->patches[depth], patch);
  const ortc_rectangle inside = unpadded_part(pass, patch);
  const int top = (int)larger(inside.top, kept), bottom = (int)larger(inside.bottom, top);
  const int rows = patch->size[0], columns = patch->size[1], channels = patch->end - patch->first;
  kernels->clear(pixels_at(pixels, kept, 0, 0), top - kept, columns, channels);
  kernels->clear(pixels_at(pixels, top, 0, 0), bottom - top, inside.left, channels);
  kernels->clear(pixels_at(pixels, top, inside.right, 0), bottom - top, columns - inside.right,
                 channels);
  kernels->clear(pixels_at(pixels, bottom, 0, 0), rows - bottom, columns, channels);
  const int64_t* before = pass->geometry.before;
  const ortc_part part = {
      .picture = patch->picture,
      .corner = {patch->corner[0] + top - before[0], patch->corner[1] + inside.left - before[1]},
      .size = {bottom - top, inside.right - inside.left},
      .first = patch->first,
      .end = patch->end,
  };
  if (!part.size[0] || !part.size[1]) return;
  const ortc_rectangle whole = {0, 0, part.size[0], part.size[1]};
  compute(pass->inner, worker, depth + 1, &part, whole, pixels_at(pixels, top, inside.left, 0));
}

static void read_input(const ortc_pass* pass, ortc_worker* worker, int depth, const ortc_part* part,
                       ortc_sight* sights, ortc_block* block) {
  const ortc_layer* layer = pass->layer;
  const ortc_patch_kind kind = pass->plan.patch;
  const ortc_part patch = patch_of(pass, part);
  const int rows = patch.size[0], columns = patch.size[1];
  block->unpadded = unpadded_part(pass, &patch);
  block->patch =
      (ortc_pixels){worker->memory + pass->patch_at, pass->patch_row, patch.end - patch.first, 1};
  if (kind == PATCH_IN_TARGET) block->patch = block->target;
  if (pass->inner) compute_patch(pass, worker, depth, &patch, block->patch);
  block->repeats_input =
      !pass->inner && kind != PATCH_IN_TARGET && is_same_part(&worker->patches[depth], &patch);
  worker->patches[depth] = patch;
  const bool may_stay = layer->view_count == 1 && kind != PATCH_COPIED;
  for (int i = 0, channel = 0; i < layer->view_count; channel += layer->views[i++].channels) {
    const ortc_reader* reader = &pass->views[i];
    const int first = (int)larger(channel, patch.first);
    const int end = (int)smaller(channel + reader->view->channels, patch.end);
    if (first >= end) continue;
    sights[i] = ortc_look(reader, patch.picture, patch.corner, first - channel, end - first);
    ortc_pixels stored;
    if (kind == NO_PATCH) continue;
    if (may_stay && ortc_find_in_place(&sights[i], rows, columns, &stored)) {
      block->patch = stored;
    } else if (!block->repeats_input) {
      ortc_read(layer->kernels, pixels_at(block->patch, 0, 0, first - patch.first), reader,
                &sights[i], rows, columns);
    }
  }
}

/* In place where that lets the program take as long a run as it can of the target. */
static ortc_pixels read_operand(const ortc_pass* pass, float* memory, int index,
                                const ortc_part* written, size_t column_step) {
  const ortc_kernels* kernels = pass->layer->kernels;
  const ortc_reader* reader = &pass->operands[index];
  const int rows = written->size[0], columns = written->size[1];
  const int channels = written->end - written->first;
  const bool is_single = reader->view->channels == 1;
  const ortc_sight sight = ortc_look(reader, written->picture, written->corner,
                                     is_single ? 0 : written->first, is_single ? 1 : channels);
  ortc_pixels pixels;
  if (sight.channels == channels && ortc_find_in_place(&sight, rows, columns, &pixels) &&
      pixels.column_step == column_step) {
    return pixels;
  }
  pixels =
      dense_pixels(memory + pass->operands_at + index * pass->operand_floats, columns, channels);
  ortc_read(kernels, pixels, reader, &sight, rows, columns);
  if (sight.channels < channels) kernels->broadcast(pixels, rows, columns, channels);
  return pixels;
}

static void run_program(const ortc_pass* pass, float* memory, const ortc_part* written,
                        ortc_pixels target, ortc_pixels result) {
  const ortc_layer* layer = pass->layer;
  ortc_pixels from[1 + ORTC_MAX_VIEWS];
  from[0] = result;
  for (int i = 0; i < layer->program.operand_count; i++) {
    from[1 + i] = read_operand(pass, memory, i, written, target.column_step);
  }
  layer->kernels->evaluate(&layer->program, target, from, written->size[0], written->size[1],
                           written->first, written->end - written->first,
                           ortc_output_channels(layer));
}

/* The output's pixels and channels that a part of the cells gives. */
static ortc_part written_part(const ortc_pass* pass, const ortc_part* part,
                              ortc_rectangle visible) {
  const int side = pass->plan.cell.side;
  const int* crop = pass->layer->crop_before;
  return (ortc_part){
      .picture = part->picture,
      .corner = {part->corner[0] * side + visible.top - crop[0],
                 part->corner[1] * side + visible.left - crop[1]},
      .size = {visible.bottom - visible.top, visible.right - visible.left},
      .first = part->first,
      .end = part->first + (part->end - part->first) / (side * side),
  };
}

static void compute(const ortc_pass* pass, ortc_worker* worker, int depth, const ortc_part* part,
                    ortc_rectangle visible, ortc_pixels target) {
  const ortc_layer* layer = pass->layer;
  ortc_sight sights[ORTC_MAX_VIEWS];
  ortc_block block = {
      .plan = &pass->plan,
      .rows = part->size[0],
      .columns = part->size[1],
      .first = part->first,
      .end = part->end,
      .sights = sights,
      .visible = visible,
      .target = target,
      .scratch = worker->memory + pass->scratch_at,
      .upcoming = &worker->upcoming,
  };
  if (pass->residual) {
    const ortc_pixels added =
        picture_of(pass->residual, &pass->geometry.output, false, layer->outputs, part->picture);
    block.residual = pixels_at(added, part->corner[0], part->corner[1], part->first).data;
  }
  read_input(pass, worker, depth, part, sights, &block);
  const bool has_program = layer->program.instruction_count;
  const bool is_result = has_program && pass->plan.patch == PATCH_IN_TARGET &&
                         block.patch.column_step == target.column_step;
  if (!is_result) layer->method->compute(layer, &block);
  if (!has_program) return;
  const ortc_part written = written_part(pass, part, visible);
  run_program(pass, worker->memory, &written, target, is_result ? block.patch : target);
}

void ortc_run_block(const ortc_pass* pass, ortc_worker* worker, const ortc_part* part,
                    float* output, double* tally) {
  const ortc_layer* layer = pass->layer;
  const ortc_shape* shape = &pass->geometry.output;
  const int side = pass->plan.cell.side, all = ortc_output_channels(layer);
  const int64_t start[2] = {layer->crop_before[0] - part->corner[0] * side,
                            layer->crop_before[1] - part->corner[1] * side};
  const int extent[2] = {part->size[0] * side, part->size[1] * side};
  const ortc_rectangle visible = overlap(start, shape->size, extent);
  const ortc_part written = written_part(pass, part, visible);
  const int rows = written.size[0], columns = written.size[1];
  const int channels = written.end - written.first;
  if (!rows || !columns) return;

  const ortc_pixels place = pixels_at(picture_of(output, shape, layer->planar, all, part->picture),
                                      written.corner[0], written.corner[1], written.first);
  ortc_pixels target = place;
  if (layer->planar && all > 1) {
    target = dense_pixels(worker->memory + pass->target_at, columns, channels);
  }
  compute(pass, worker, 0, part, visible, target);
  if (tally) {
    double* sums = tally + written.first;
    layer->kernels->tally(sums, sums + all, target, rows, columns, channels);
  }
  layer->kernels->copy(place, target, rows, columns, channels, &UNCHANGED);
}

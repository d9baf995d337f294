#include "upcoming.h"

/* From a first place to a last one, along each axis. */
typedef struct {
  int64_t first[2], last[2];
} range;

static void expect(ortc_upcoming* upcoming, ortc_pixels pixels, const ortc_shape* shape,
                   int channels, range wanted) {
  const int64_t top = larger(wanted.first[0], 0), left = larger(wanted.first[1], 0);
  const int64_t rows = smaller(wanted.last[0] + 1, shape->size[0]) - top;
  const int64_t columns = smaller(wanted.last[1] + 1, shape->size[1]) - left;
  if (rows <= 0 || columns <= 0) return;
  const int planes = pixels.channel_step == 1 ? 1 : channels;
  for (int plane = 0; plane < planes && upcoming->count < MAX_AREAS; plane++) {
    const float* row = pixels_at(pixels, top, left, plane).data;
    upcoming->areas[upcoming->count++] =
        (ortc_area){row, columns * pixels.column_step, pixels.row_step, rows};
  }
}

static void expect_view(ortc_upcoming* upcoming, const ortc_reader* reader, int64_t picture,
                        range places) {
  const ortc_view* view = reader->view;
  for (int axis = 0; axis < 2; axis++) {
    const int32_t* indices = reader->indices[axis];
    int64_t last = places.last[axis];
    while (last > places.first[axis] && indices[last] < 0) last--;
    places.first[axis] = indices[places.first[axis]], places.last[axis] = indices[last];
  }
  const ortc_pixels pixels =
      picture_of(reader->data, &reader->shape, view->planar, view->stored_channels, picture);
  expect(upcoming, pixels, &reader->shape, view->stored_channels, places);
}

static void expect_input(ortc_upcoming* upcoming, const ortc_pass* pass, int64_t picture,
                         range cells) {
  const ortc_cell* cell = &pass->plan.cell;
  for (int axis = 0; axis < 2; axis++) {
    const int64_t before = pass->inner ? pass->geometry.before[axis] : 0;
    const int64_t most = pass->plan.cells[axis] - 1;
    cells.first[axis] = clamped(cells.first[axis], 0, most) * cell->step[axis] - before;
    cells.last[axis] = patch_size(cell, axis, clamped(cells.last[axis], 0, most) + 1) - 1 - before;
  }
  if (pass->inner) expect_input(upcoming, pass->inner, picture, cells);
  for (int i = 0; i < pass->layer->view_count; i++) {
    expect_view(upcoming, &pass->views[i], picture, cells);
  }
}

void ortc_look_ahead(const ortc_pass* pass, const ortc_part* part, const ortc_part* next,
                     float* output, ortc_upcoming* upcoming) {
  const ortc_layer* layer = pass->layer;
  const ortc_shape* shape = &pass->geometry.output;
  const int side = pass->plan.cell.side, channels = ortc_output_channels(layer);
  range cells, written;
  for (int axis = 0; axis < 2; axis++) {
    cells.first[axis] = next->corner[axis];
    cells.last[axis] = next->corner[axis] + next->size[axis] - 1;
    const int64_t first = part->corner[axis] * side - layer->crop_before[axis];
    written.first[axis] = clamped(first, 0, shape->size[axis] - 1);
    written.last[axis] = clamped(first + part->size[axis] * side - 1, 0, shape->size[axis] - 1);
  }
  upcoming->count = 0, upcoming->row.end = 0, upcoming->first = next->first;
  expect_input(upcoming, pass, next->picture, cells);
  if (pass->plan.blocks[2] > 1) return; /* it writes only a little of each pixel */
  for (int i = 0; i < layer->program.operand_count; i++) {
    expect_view(upcoming, &pass->operands[i], part->picture, written);
  }
  const ortc_pixels pixels = picture_of(output, shape, layer->planar, channels, part->picture);
  expect(upcoming, pixels, shape, channels, written);
  if (!pass->residual) return;
  expect(upcoming, picture_of(pass->residual, shape, false, channels, part->picture), shape,
         channels, written);
}

#include "plan.h"

enum {
  FEW_BLOCKS = 8, /* fewer leave threads idle */
};

ortc_cell ortc_plain_cell(const ortc_layer* layer) {
  const ortc_window* window = &layer->window;
  return (ortc_cell){
      .side = layer->upscale,
      .channels = layer->outputs,
      .step = {window->stride[0], window->stride[1]},
      .window = {window_span(window, 0), window_span(window, 1)},
      .tile = 1,
  };
}

void ortc_cut(ortc_plan* plan, ortc_cell cell, int64_t rows, int64_t columns) {
  plan->cell = cell, plan->channels = cell.channels, plan->blocks[2] = 1;
  int64_t tiles[2];
  for (int axis = 0; axis < 2; axis++) {
    tiles[axis] = divide_up(plan->output.size[axis], cell.side * cell.tile);
    plan->cells[axis] = tiles[axis] * cell.tile;
  }
  if (plan->is_inner) return;
  rows = larger(rows / cell.tile, 1), columns = larger(columns / cell.tile, 1);
  if (tiles[1] < columns + columns / 2) { /* a narrow picture: whole rows, evenly shared */
    rows = divide_up(tiles[0], divide_up(tiles[0], divide_up(rows * columns, tiles[1])));
    columns = tiles[1];
  }
  plan->size[0] = (int)smaller(rows, tiles[0]) * cell.tile;
  plan->size[1] = (int)columns * cell.tile;
  plan->blocks[0] = divide_up(tiles[0], rows);
  plan->blocks[1] = divide_up(tiles[1], columns);
}

void ortc_cut_for_cache(ortc_plan* plan, const ortc_layer* layer) {
  const ortc_cell cell = ortc_plain_cell(layer);
  const int64_t height = divide_up(plan->output.size[0], cell.side);
  const int64_t width = divide_up(plan->output.size[1], cell.side);
  const bool shares = plan->separates && !plan->is_inner && cell.channels >= 192;
  const int channels = shares ? ORTC_STRIP : cell.channels;
  int64_t floats = channels, scale = 1, overlap = 0, weights = 0; /* `floats` are for one cell */
  for (const ortc_layer* part = layer; part; part = part->inner) {
    const ortc_window* window = &part->window;
    scale = smaller(scale * window->stride[0] * window->stride[1], 1 << 20);
    floats += scale * (shares && part == layer ? channels : part->inputs);
    overlap = larger(overlap, window_span(window, 0) - window->stride[0]);
    weights += (int64_t)part->inputs * part->outputs / part->groups;
  }
  const int64_t budget = 32768;
  const int64_t shares_count = divide_up(cell.channels, channels);
  int64_t cells =
      smaller(budget / floats, divide_up(height * width, divide_up(FEW_BLOCKS, shares_count)));
  if (weights > 65536 && !layer->inner && !plan->separates) cells = 65536 / layer->inputs;
  cells = larger(cells, 24);
  const int64_t rows = overlap ? smaller(2 * overlap, height) : 1;
  int64_t columns = larger(cells / rows, overlap * 12);
  if (columns < width) columns = round_up(divide_up(width, divide_up(width, columns)), 6);
  ortc_cut(plan, cell, rows, columns);
  plan->channels = channels, plan->blocks[2] = shares_count;
}

void ortc_share_channels(ortc_plan* plan) {
  if (plan->is_inner || plan->cell.side > 1) return;
  const int64_t blocks = plan->output.batch * plan->blocks[0] * plan->blocks[1];
  const int64_t share = divide_up(plan->cell.channels, divide_up(FEW_BLOCKS, blocks));
  plan->channels = (int)smaller(plan->cell.channels, round_up(share, ORTC_STRIP));
  plan->blocks[2] = divide_up(plan->cell.channels, plan->channels);
}

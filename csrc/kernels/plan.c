#include "plan.h"

#include "kernels.h"

enum {
  FEW_BLOCKS = 8, /* fewer leave threads idle */
  FEWEST_CELLS = 4 * PRODUCT_ROWS,
  CACHED_FLOATS = 48 << 10, /* of a block; its weights and the next block need room too */
  MANY_WEIGHTS = 64 << 10,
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
  if (tiles[1] < columns + columns / 2) { /* a narrow picture: whole rows */
    rows = divide_up(rows * columns, tiles[1]), columns = tiles[1];
  }
  plan->blocks[0] = divide_up(tiles[0], rows);
  plan->blocks[1] = divide_up(tiles[1], columns);
  /* An even number lets the threads end together. A lone block may share its channels. */
  const int64_t blocks = plan->blocks[0] * plan->blocks[1];
  const bool may_split =
      plan->blocks[0] < tiles[0] && (blocks > 1 || cell.channels < 2 * ORTC_STRIP);
  if (blocks % 2 && may_split) plan->blocks[0]++;
  plan->size[0] = (int)divide_up(tiles[0], plan->blocks[0]) * cell.tile;
  plan->size[1] = (int)columns * cell.tile;
}

/* What a layer and those inside it need for one cell of its output. */
typedef struct {
  int64_t floats;
  int64_t overlap;   /* rows that one window has in common with the next, at most */
  bool repeats_work; /* as an inner layer computes those */
} cell_needs;

static cell_needs needs_of(const ortc_layer* layer, int channels, bool separates) {
  cell_needs needs = {.floats = channels};
  int64_t pixels = 1;
  for (const ortc_layer* part = layer; part; part = part->inner) {
    const ortc_window* window = &part->window;
    pixels *= window->stride[0] * window->stride[1];
    needs.floats += pixels * (separates && part == layer ? channels : part->inputs);
    const int overlap = window_span(window, 0) - window->stride[0];
    needs.overlap = larger(needs.overlap, overlap);
    needs.repeats_work |= overlap > 0 && part->inner;
  }
  return needs;
}

/* Of the fewest equal parts that are no longer than `most`. */
static int64_t even_part(int64_t length, int64_t most) {
  return divide_up(length, divide_up(length, most));
}

/* A program needs whole strips. Otherwise an even number of shares lets the threads end together.
 */
static int share_of_channels(const ortc_layer* layer) {
  int share = ORTC_STRIP;
  for (const ortc_layer* part = layer; part; part = part->inner) {
    if (part->program.instruction_count) return share;
  }
  const int panel = layer->kernels->panel;
  while (divide_up(layer->outputs, share) % 2 && share - panel >= ORTC_STRIP / 2) share -= panel;
  return share;
}

void ortc_cut_for_cache(ortc_plan* plan, const ortc_layer* layer) {
  const ortc_cell cell = ortc_plain_cell(layer);
  const int64_t height = divide_up(plan->output.size[0], cell.side);
  const int64_t width = divide_up(plan->output.size[1], cell.side);
  const bool is_shared = plan->separates && !plan->is_inner && cell.channels >= 3 * ORTC_STRIP;
  const int channels = is_shared ? share_of_channels(layer) : cell.channels;
  const int64_t shares = divide_up(cell.channels, channels);
  const cell_needs needs = needs_of(layer, channels, is_shared);
  int64_t cells = smaller(CACHED_FLOATS / needs.floats,
                          divide_up(height * width, divide_up(FEW_BLOCKS, shares)));
  /* Each block fetches all its weights. Many are better shared out by their channels. */
  if (!layer->inner && (int64_t)layer->inputs * layer->outputs / layer->groups > MANY_WEIGHTS) {
    cells = MANY_WEIGHTS / layer->inputs / cell.step[1]; /* skipped pixels cost cache too */
  }
  /* A block is large beside the overlap, which is read twice, or even computed twice. */
  const int64_t rows = even_part(height, larger(2 * needs.overlap, 1));
  const int64_t narrowest = needs.overlap * (needs.repeats_work ? 12 : 4);
  int64_t columns = larger(larger(cells, FEWEST_CELLS) / rows, narrowest);
  if (columns < width)
    columns = round_up(even_part(width, columns), needs.overlap ? 1 : PRODUCT_ROWS);
  ortc_cut(plan, cell, rows, columns);
  plan->channels = channels, plan->blocks[2] = shares;
}

void ortc_share_channels(ortc_plan* plan, int unit) {
  const int64_t blocks = plan->output.batch * plan->blocks[0] * plan->blocks[1];
  if (plan->is_inner || plan->cell.side > 1 || blocks >= FEW_BLOCKS) return;
  const int64_t units = divide_up(plan->cell.channels, unit);
  /* Equal shares, and an even number of blocks, let the threads end together. */
  int64_t shares = smaller(divide_up(FEW_BLOCKS, blocks), units);
  const int64_t most = smaller(units, divide_up(2 * FEW_BLOCKS, blocks));
  while (shares < most && (units % shares || shares * blocks % 2)) shares++;
  plan->channels = (int)smaller(plan->cell.channels, divide_up(units, shares) * unit);
  plan->blocks[2] = divide_up(plan->cell.channels, plan->channels);
}

/* How a layer's output is cut into blocks. It depends on the shapes alone, so results repeat. */
#pragma once
#include "pixels.h"

enum { PRODUCT_ROWS = 6 }; /* cells that the matrix product takes at once */

/* A square of output pixels that are computed together, as if they were channels. */
typedef struct {
  int side;      /* in output pixels */
  int channels;  /* of all those pixels */
  int step[2];   /* input pixels from one cell to the next */
  int window[2]; /* input pixels that one cell reads */
  int tile;      /* blocks have whole squares of this many cells a side */
} ortc_cell;

/* How a method gets a block's input. */
typedef enum {
  PATCH_ANYWHERE,  /* as NHWC pixels, which may be the tensor's own */
  PATCH_COPIED,    /* as such a patch in the block's memory, so that it may read past the end */
  PATCH_IN_TARGET, /* as a patch that is the result already, best copied to where that belongs */
  NO_PATCH,        /* it reads through the sights */
} ortc_patch_kind;

typedef struct {
  /* Given to the method's `plan`. An inner layer is given `size` too. */
  ortc_shape output;
  bool is_inner;

  ortc_cell cell;
  int64_t cells[2];  /* of one picture */
  int size[2];       /* cells of a block, at most */
  int channels;      /* of a cell, that one block computes at most */
  int64_t blocks[3]; /* down, across, and along the channels */
  ortc_patch_kind patch;
  bool separates; /* so that a patch has only the channels that its block computes */
  size_t scratch; /* floats that the method needs for a block */
} ortc_plan;

/* The cell of a method that computes one window at a time. */
ortc_cell ortc_plain_cell(const ortc_layer* layer);

/* Cuts the output into blocks of about this many cells. */
void ortc_cut(ortc_plan* plan, ortc_cell cell, int64_t rows, int64_t columns);

/* The same, for blocks that keep the pixels of a layer and of those inside it in the cache. */
void ortc_cut_for_cache(ortc_plan* plan, const ortc_layer* layer);

/* Where there are too few blocks for the threads, gives each only a share of the channels: a
 * multiple of `unit`. */
void ortc_share_channels(ortc_plan* plan, int unit);

/* The input pixels that this many cells read. */
static inline int64_t patch_size(const ortc_cell* cell, int axis, int64_t cells) {
  return (cells - 1) * cell->step[axis] + cell->window[axis];
}

static inline size_t block_cells(const ortc_plan* plan) {
  return (size_t)plan->size[0] * plan->size[1];
}

static inline int window_span(const ortc_window* window, int axis) {
  return (window->kernel[axis] - 1) * window->dilation[axis] + 1;
}

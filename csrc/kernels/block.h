/* The work on one block of a layer, small enough for the cache: what an instruction set provides.
 *
 * A block's input is copied into a patch of plain NHWC pixels, computed into cells, and copied to
 * the output. So padding, layouts and activations concern the copies alone, and the arithmetic may
 * run past the end of a pixel, in memory that is the block's own. */
#pragma once
#include "compiler.h"
#include "layer.h"

enum {
  TILE = 4,       /* Winograd's method makes 4x4 cells */
  SPAN = 6,       /* from 6x6, */
  POINTS = 36,    /* with one matrix product for each of these. */
  FLAT_POINT = 7, /* A flat picture is zero at every other point, and this one adds to all cells. */
  PRODUCT_ROWS = 6,
  MAX_LANES = 16,
  MAX_PANEL = 64,
};

static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }

/* A cell is a square of output pixels that are computed together, as if they were channels. */
typedef struct {
  int side;      /* in output pixels */
  int channels;  /* of all those pixels */
  int step;      /* input pixels from one cell to the next */
  int window[2]; /* input pixels that one cell reads */
  size_t depth;  /* the length of each dot product */
} ortc_cell;

static inline ortc_cell cell_of(const ortc_layer* layer) {
  const int n = layer->winograd ? layer->winograd : 1, step = n * layer->stride;
  ortc_cell cell = {n * layer->upscale, n * n * layer->outputs, step, {3 * step, 3 * step}, 0};
  if (layer->winograd) {
    cell.depth = (size_t)step * step * layer->inputs;
  } else {
    cell.window[0] = layer->kernel[0], cell.window[1] = layer->kernel[1];
    cell.depth = (size_t)layer->kernel[0] * layer->kernel[1] * layer->inputs;
  }
  return cell;
}

/* The part of a direct kernel that is not zero. A transposed convolution's phases have little. */
typedef struct {
  int top, left, rows, columns;
} ortc_taps;

/* A layer's weights, in panels of as many channels as the registers take at once. */
typedef struct {
  size_t channels; /* the cell's, in whole vectors */
  float* bias;     /* [channels] */
  float* panels;   /* [point][panel][depth][channel], with one point if direct */
  ortc_taps* taps; /* [panel], if direct */
} ortc_weights;

ortc_weights ortc_weights_of(const ortc_layer* layer);

typedef struct {
  int rows, columns; /* of cells; whole tiles for Winograd's method */
  int first, end;    /* which of the cell's channels; `first` begins a panel */
  float* patch;
  size_t patch_row; /* floats from one row to the next */
  float* cells;     /* may lie on the patch, for Winograd's method */
  size_t cell_step;
  size_t* offsets; /* room for one for each cell */
  float* points;   /* POINTS + 1 matrices, with a row for each tile */
  size_t point_step, tile_step;
} ortc_block;

/* Some pixels of one row. */
typedef struct {
  float* data;
  size_t pixel_step, channel_step;
} ortc_pixels;

typedef struct ortc_kernels {
  int lanes, panel;
  /* Pixel x is pixel columns[x]; zero if that is negative, or `from` has no data. `to` is NHWC. */
  void (*read)(ortc_pixels to, ortc_pixels from, const int32_t* columns, int count, int channels,
               const ortc_map* map);
  /* `from` is NHWC, and may be changed. */
  void (*write)(ortc_pixels to, ortc_pixels from, int count, int channels, const ortc_map* map);
  void (*accumulate)(float* to, const float* from, size_t count);
  /* Adds each channel's values and their squares, over some rows of NHWC pixels. */
  void (*tally)(double* sums, double* squares, ortc_pixels from, size_t row_step, int rows,
                int columns, int channels);
  void (*direct)(const ortc_layer*, const ortc_block*);
  void (*winograd)(const ortc_layer*, const ortc_block*);
  void (*pool)(const ortc_layer*, const ortc_block*);
} ortc_kernels;

extern const ortc_kernels ortc_avx2_kernels, ortc_avx512_kernels, ortc_neon_kernels;

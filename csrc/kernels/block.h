/* The work on one block of a layer, small enough for the cache: what an instruction set provides.
 *
 * A block's input is copied into a patch of plain NHWC pixels, computed into cells, and copied to
 * the output. So padding, layouts and activations concern the copies alone, and the arithmetic may
 * run past the end of a pixel, in memory that is the block's own. Winograd's transforms are copies
 * already, and do without patch and cells where the tensors are NHWC. */
#pragma once
#include "compiler.h"
#include "layer.h"

enum {
  TILE = 4,       /* Winograd's method makes 4x4 cells */
  SPAN = 6,       /* from 6x6, */
  POINTS = 36,    /* with one matrix product for each of these. */
  FLAT_POINT = 7, /* A flat picture is zero at every other point, and this one adds to all cells. */
  PRODUCT_ROWS = 6,
  SPARE_ROWS = 3, /* that a matrix product may write past its last */
  LINE = 16,      /* floats in a cache line */
  MAX_LANES = 16,
  MAX_PANEL = 64,
  MAX_AREAS = 40,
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
  /* For Winograd's method: */
  int square;   /* input pixels each way, that become channels of a point */
  size_t run;   /* floats from one row of those to the next */
  int products; /* rows of the matrix product each way, which share the cell's channels */
} ortc_cell;

/* The part of a direct kernel that is not zero. A transposed convolution's phases have little. */
typedef struct {
  int top, left, rows, columns;
} ortc_taps;

/* A layer's weights, in panels of as many channels as the registers take at once. */
typedef struct {
  size_t channels; /* of one product, in whole vectors */
  float* bias;     /* [channels] */
  float* panels;   /* [point][panel][depth][channel], with one point if direct */
  ortc_taps* taps; /* [panel], if direct */
} ortc_weights;

ortc_weights ortc_weights_of(const ortc_layer* layer);

/* Rows of a tensor that will soon be copied. The matrix product fetches them into the cache as it
 * goes, so that the copies don't wait for memory. */
typedef struct {
  const float* row;
  size_t length, row_step, fetched; /* in floats; `fetched` is of the first row */
  int64_t rows;
} ortc_area;

typedef struct {
  int count;
  ortc_area areas[MAX_AREAS];
} ortc_upcoming;

typedef struct {
  int64_t picture, corner[2]; /* its first cell */
  int rows, columns;          /* of cells; whole tiles for Winograd's method */
  int first, end;             /* which of the cell's channels; `first` begins a panel */
  float* patch;
  size_t patch_row; /* floats from one row to the next */
  float* cells;     /* may lie on the patch, for Winograd's method */
  size_t cell_step;
  size_t* offsets;                            /* room for one for each row of a product */
  float* points;                              /* POINTS + 1 matrices, with a row for each tile */
  size_t point_step, input_step, output_step; /* to the next matrix, and to its next tile */
  ortc_upcoming* upcoming;
} ortc_block;

/* Each product replaces the matrix that the one before has used up, which halves the memory. */
static inline float* output_points(const ortc_block* block, int point) {
  return block->points + point * block->point_step;
}

static inline float* input_points(const ortc_block* block, int point) {
  return output_points(block, point + 1);
}

/* Where a tile's pixels lie, in floats from `data`. A negative place is read as zero, and is not
 * written. */
typedef struct {
  float* data;
  ptrdiff_t rows[SPAN], columns[SPAN];
} ortc_tile;

/* The corner of a rectangle of pixels, and how many floats lie between its neighbours. */
typedef struct {
  float* data;
  size_t row_step, column_step, channel_step;
} ortc_pixels;

static inline ortc_pixels moved(ortc_pixels pixels, size_t rows, size_t columns, size_t channels) {
  pixels.data +=
      rows * pixels.row_step + columns * pixels.column_step + channels * pixels.channel_step;
  return pixels;
}

typedef struct ortc_kernels {
  int lanes, panel;
  /* One side must be NHWC. If that is only `from`, the map is applied there, in place. */
  void (*copy)(ortc_pixels to, ortc_pixels from, int rows, int columns, int channels,
               const ortc_map*);
  void (*clear)(ortc_pixels to, int rows, int columns, int channels);
  void (*accumulate)(float* to, const float* from, size_t count);
  /* Adds up each channel's values and their squares. */
  void (*tally)(double* sums, double* squares, ortc_pixels from, int rows, int columns,
                int channels);
  /* From the patch to the cells. */
  void (*convolve)(const ortc_layer*, const ortc_block*);
  void (*pool)(const ortc_layer*, const ortc_block*);
  /* Winograd's three steps. The points are read and written in whole vectors. */
  void (*to_points)(float* to, size_t point_step, const ortc_tile* from, int channels,
                    const ortc_map*);
  void (*multiply_points)(const ortc_layer*, const ortc_block*);
  void (*from_points)(const ortc_tile* to, const float* from, size_t point_step, int channels,
                      const ortc_map*);
} ortc_kernels;

extern const ortc_kernels ortc_avx2_kernels, ortc_avx512_kernels, ortc_neon_kernels;

static inline ortc_cell cell_of(const ortc_layer* layer) {
  const int n = layer->winograd ? layer->winograd : 1, step = n * layer->stride;
  ortc_cell cell = {
      .side = n * layer->upscale,
      .channels = n * n * layer->outputs,
      .step = step,
      .window = {layer->kernel[0], layer->kernel[1]},
      .depth = (size_t)layer->kernel[0] * layer->kernel[1] * layer->inputs,
      .products = layer->nested ? n : 1,
  };
  if (layer->winograd) {
    cell.square = step + (cell.products - 1) * layer->stride;
    cell.run = round_up((int64_t)cell.square * layer->inputs, layer->kernels->lanes);
    cell.window[0] = cell.window[1] = 2 * step + cell.square;
    cell.depth = (size_t)step * step * layer->inputs;
  }
  return cell;
}

/* What an instruction set provides: the methods, and the loops that move and change pixels.
 *
 *   view    a tensor as a layer sees it (layer.h)
 *   reader  a view in one run: which stored pixel lies at each place (reader.h)
 *   sight   a reader, from the corner of one block (pixels.h)
 *   cell    the output pixels that are computed from one window (plan.h)
 *   part    a rectangle of cells or pixels, with a range of their channels (pass.h)
 *   block   a part of the output, with the memory to compute it (below)
 *   patch   the input that a block reads, as NHWC pixels
 *   panel   the weights of as many output channels as fit the registers (simd_product.h)
 */
#pragma once
#include "compiler.h"
#include "plan.h"

enum { MAX_LANES = 16, MAX_PANEL = 64, MAX_AREAS = 40 };

/* Rows of a tensor that will soon be needed. */
typedef struct {
  const float* row;
  size_t length, row_step; /* in floats */
  int64_t rows;
} ortc_area;

/* Addresses that are being fetched, `pace` bytes at a time. They may pass the end of an array. */
typedef struct {
  uintptr_t at, end;
  size_t pace;
} ortc_stream;

/* The matrix product fetches these into the cache as it goes, so that nothing waits for memory. */
typedef struct {
  ortc_stream row; /* the one in hand */
  int first;       /* channel of the next block, whose weights are needed too */
  int count;
  ortc_area areas[MAX_AREAS];
} ortc_upcoming;

/* A part of a layer's output that is small enough for the cache. Padding, layouts and maps have
 * been dealt with before a method sees it, and the program runs afterwards. */
typedef struct {
  const ortc_plan* plan;
  int rows, columns; /* of cells */
  int first, end;    /* which of a cell's channels; `first` is a multiple of a panel */
  ortc_pixels patch;
  ortc_rectangle unpadded;  /* the part of the patch that is no padding of the window's */
  const ortc_sight* sights; /* one for each view, if there is no patch */
  ortc_rectangle visible;   /* the pixels that the crop and the output's size leave */
  ortc_pixels target;       /* NHWC, at the corner of those, and at the channel `first` */
  const float* residual;    /* NULL, or what to add, laid out like the target */
  bool repeats_input;       /* so that it is the same as the thread's last block's */
  float* scratch; /* as the thread's last block left it; at first, its first LINE is zero */
  ortc_upcoming* upcoming;
} ortc_block;

typedef struct ortc_method {
  const char* name;
  enum { CONVOLVES, POOLS, COPIES } kind;
  /* Sets `layer->packed`. Returns NULL, or why the method can't run this layer. */
  const char* (*pack)(ortc_layer* layer, const ortc_parameters*, const ortc_host*);
  void (*plan)(const ortc_layer*, ortc_plan* plan);
  /* Fills the block's target. */
  void (*compute)(const ortc_layer*, const ortc_block*);
  bool blurs_zeros; /* by the rounding errors of the values nearby */
} ortc_method;

typedef struct ortc_kernels {
  int lanes, panel;
  const ortc_method* methods; /* from "direct" up to one without a name */
  /* One side must be NHWC, and to map it must be `to`. They may be the same pixels. */
  void (*copy)(ortc_pixels to, ortc_pixels from, int rows, int columns, int channels,
               const ortc_map*);
  void (*clear)(ortc_pixels to, int rows, int columns, int channels);
  /* Gives all of a pixel's channels the value of its first. */
  void (*broadcast)(ortc_pixels pixels, int rows, int columns, int channels);
  /* Reads an NHWC sight pixel by pixel. It leaves the map and the zeros to the caller. */
  void (*resample)(ortc_pixels to, const ortc_sight* from, int rows, int columns);
  /* `from` has the result, and then each operand. They hold `count` of the layer's `channels`, from
   * `first` on. */
  void (*evaluate)(const ortc_program*, ortc_pixels to, const ortc_pixels* from, int rows,
                   int columns, int first, int count, int channels);
  /* Adds up each channel's values and their squares. */
  void (*tally)(double* sums, double* squares, ortc_pixels from, int rows, int columns,
                int channels);
} ortc_kernels;

extern const ortc_kernels ortc_avx2_kernels, ortc_avx512_kernels, ortc_neon_kernels;

#define OUT_OF_MEMORY "there is not enough memory for its weights"

static const ortc_map UNCHANGED = {.scale = NULL};

static inline bool is_cropped(const ortc_layer* layer) {
  return layer->crop_before[0] | layer->crop_before[1] | layer->crop_after[0] |
         layer->crop_after[1];
}

/* Whether each cell is one pixel of the output. */
static inline bool keeps_places(const ortc_layer* layer) {
  return layer->upscale == 1 && !is_cropped(layer);
}

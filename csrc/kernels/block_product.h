/* The matrix product, in which convolutions spend most of their time. */
#pragma once
#include "block.h"

enum {
  PANEL = PANEL_VECTORS * LANES,
  GROUP = 4,       /* rows of a panel between two prefetches */
  PIXEL_LINES = 2, /* what memory delivers in that time */
  SLAB = 512,      /* rows of a panel that the cache keeps from one pass to the next */
  LINE_BYTES = LINE * sizeof(float),
};

/* Rows of inputs times one panel of weights. A row is `runs` stretches of `length` floats. */
typedef struct {
  const float* inputs;
  const size_t* offsets; /* where each row begins */
  int rows;
  int runs;
  size_t length, run_step;
  const float *weights, *next_weights;
  const float* bias; /* or NULL */
  bool adds;         /* to what the results hold */
  float* results;    /* with room for SPARE_ROWS more */
  size_t result_step;
  ortc_upcoming* upcoming;
} product;

/* Memory to fetch during a pass over a panel. It advances by `pace` floats for each GROUP. */
typedef struct {
  uintptr_t at; /* no pointer, since it may pass the end of its array */
  size_t pace;
} stream;

INLINE void fetch(stream* s, const int lines) {
  ORTC_UNROLL for (int line = 0; line < lines; line++) prefetch(s->at + line * LINE_BYTES);
  s->at += s->pace * sizeof(float);
}

/* Takes one pass's share of the upcoming pixels. */
INLINE stream next_pixels(const product* p) {
  if (!p->upcoming->count) return (stream){(uintptr_t)p->inputs, 0};
  ortc_area* area = &p->upcoming->areas[p->upcoming->count - 1];
  const size_t groups = p->runs * (p->length / GROUP), left = area->length - area->fetched;
  stream next = {(uintptr_t)(area->row + area->fetched), PIXEL_LINES * LINE};
  while (next.pace > 1 && next.pace / 2 * groups >= left) next.pace /= 2;
  area->fetched += next.pace * groups;
  if (area->fetched >= area->length) {
    area->fetched = 0;
    if (--area->rows) area->row += area->row_step;
    if (!area->rows) p->upcoming->count--;
  }
  return next;
}

INLINE void add_products(vector sums[PRODUCT_ROWS][PANEL_VECTORS], const float* const* inputs,
                         size_t i, const float* weights, const int rows, const int vectors) {
  vector factors[PANEL_VECTORS];
  ORTC_UNROLL for (int v = 0; v < vectors; v++) factors[v] = load(weights + v * LANES);
  ORTC_UNROLL for (int r = 0; r < rows; r++) {
    const vector input = all(inputs[r][i]);
    ORTC_UNROLL for (int v = 0; v < vectors; v++) {
      sums[r][v] = multiply_add(input, factors[v], sums[r][v]);
    }
  }
}

/* One pass over the panel. `rows` and `vectors` are constants, to keep the sums in registers. */
INLINE void multiply_rows(const product* p, int first, stream* next_panel, const int rows,
                          const int vectors) {
  const int width = vectors * LANES;
  stream panel = *next_panel, pixels = next_pixels(p);
  vector sums[PRODUCT_ROWS][PANEL_VECTORS];
  const float* inputs[PRODUCT_ROWS];
  float* results = p->results + first * p->result_step;
  const size_t step = p->result_step;
  ORTC_UNROLL for (int r = 0; r < rows; r++) {
    inputs[r] = p->inputs + p->offsets[smaller(first + r, p->rows - 1)];
    ORTC_UNROLL for (int v = 0; v < vectors; v++) {
      sums[r][v] = p->adds ? load(results + r * step + v * LANES) : all(0);
    }
  }
  const float* weights = p->weights;
  for (int run = 0; run < p->runs; run++) {
    size_t i = run * p->run_step;
    const size_t end = i + p->length, whole = end - p->length % GROUP;
    for (; i < whole; i += GROUP, weights += GROUP * width) {
      fetch(&panel, (GROUP * width + 3 * LINE - 1) / (3 * LINE)); /* enough for three passes */
      ORTC_UNROLL for (int k = 0; k < GROUP; k++) {
        add_products(sums, inputs, i + k, weights + k * width, rows, vectors);
        if (k == 1) fetch(&pixels, PIXEL_LINES);
      }
    }
    for (; i < end; i++, weights += width) add_products(sums, inputs, i, weights, rows, vectors);
  }
  *next_panel = panel;
  const float* bias = p->bias; /* comes last, so that a large one costs a single rounding */
  ORTC_UNROLL for (int r = 0; r < rows; r++) {
    ORTC_UNROLL for (int v = 0; v < vectors; v++) {
      if (bias) sums[r][v] = add(sums[r][v], load(bias + v * LANES));
      store(results + r * step + v * LANES, sums[r][v]);
    }
  }
}

INLINE void multiply_vectors(const product* p, const int vectors) {
  /* Each pass fetches a share of the next weights. */
  const int width = vectors * LANES, passes = (p->rows + PRODUCT_ROWS - 1) / PRODUCT_ROWS;
  stream next = {(uintptr_t)p->next_weights, GROUP * width / passes};
  int row = 0;
  /* Four rows still keep the multipliers busy, so eight are best done as four and four. */
  for (; p->rows - row > 8 || p->rows - row == 5 || p->rows - row == 6; row += PRODUCT_ROWS) {
    multiply_rows(p, row, &next, PRODUCT_ROWS, vectors);
  }
  for (; row < p->rows; row += 4) multiply_rows(p, row, &next, 4, vectors);
}

TARGET static void multiply_slab(const product* p, size_t width) {
  switch (width / LANES) {
    case 1: multiply_vectors(p, 1); break;
    case 2: multiply_vectors(p, 2); break;
#if PANEL_VECTORS == 4
    case 3: multiply_vectors(p, 3); break;
    case 4: multiply_vectors(p, 4); break;
#endif
  }
}

/* `width` is the panel's: PANEL, or for the last one any whole number of vectors. */
TARGET static void multiply_panel(const product* p, size_t width) {
  if (p->runs * p->length <= SLAB) {
    multiply_slab(p, width);
    return;
  }
  product slab = *p;
  const size_t length = divide_up(p->length, divide_up(p->length, SLAB));
  slab.runs = 1;
  for (int run = 0; run < p->runs; run++) {
    for (size_t start = 0; start < p->length; start += length) {
      slab.inputs = p->inputs + run * p->run_step + start;
      slab.length = smaller(length, p->length - start);
      const bool is_last = run == p->runs - 1 && start + length >= p->length;
      slab.next_weights = is_last ? p->next_weights : slab.weights + slab.length * width;
      slab.bias = is_last ? p->bias : NULL;
      multiply_slab(&slab, width);
      slab.weights += slab.length * width, slab.adds = true;
    }
  }
}

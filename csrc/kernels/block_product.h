/* The matrix product, in which convolutions spend most of their time. */
#pragma once
#include "block.h"

enum { PANEL = PANEL_VECTORS * LANES };

/* Rows of inputs times one panel of weights. A row is `runs` stretches of `length` floats. */
typedef struct {
  const float* inputs;
  const size_t* offsets; /* where each row begins */
  int rows;
  int runs;
  size_t length, run_step;
  const float* weights;
  const float* bias; /* or NULL */
  float* results;    /* with room for a whole number of PRODUCT_ROWS */
  size_t result_step;
} product;

/* `rows` and `vectors` are constants, so that the sums stay in registers. */
INLINE void multiply_rows(const product* p, int first, const int rows, const int vectors) {
  vector sums[PRODUCT_ROWS][PANEL_VECTORS];
  const float* inputs[PRODUCT_ROWS];
  ORTC_UNROLL for (int r = 0; r < rows; r++) {
    inputs[r] = p->inputs + p->offsets[smaller(first + r, p->rows - 1)];
    ORTC_UNROLL for (int v = 0; v < vectors; v++) {
      sums[r][v] = p->bias ? load(p->bias + v * LANES) : all(0);
    }
  }
  const float* weights = p->weights;
  for (int run = 0; run < p->runs; run++) {
    const size_t start = run * p->run_step, end = start + p->length;
    for (size_t i = start; i < end; i++, weights += vectors * LANES) {
      vector factors[PANEL_VECTORS];
      ORTC_UNROLL for (int v = 0; v < vectors; v++) factors[v] = load(weights + v * LANES);
      ORTC_UNROLL for (int r = 0; r < rows; r++) {
        const vector input = all(inputs[r][i]);
        ORTC_UNROLL for (int v = 0; v < vectors; v++) {
          sums[r][v] = multiply_add(input, factors[v], sums[r][v]);
        }
      }
    }
  }
  float* results = p->results + first * p->result_step;
  const size_t step = p->result_step;
  ORTC_UNROLL for (int r = 0; r < rows; r++) {
    ORTC_UNROLL for (int v = 0; v < vectors; v++) store(results + r * step + v * LANES, sums[r][v]);
  }
}

INLINE void multiply_vectors(const product* p, const int vectors) {
  int row = 0;
  /* Four rows still keep the multipliers busy, so eight are best done as four and four. */
  for (; p->rows - row > 8 || p->rows - row == 5 || p->rows - row == 6; row += PRODUCT_ROWS) {
    multiply_rows(p, row, PRODUCT_ROWS, vectors);
  }
  for (; row < p->rows; row += 4) multiply_rows(p, row, 4, vectors);
}

/* `width` is the panel's: PANEL, or for the last one any whole number of vectors. */
TARGET static void multiply_panel(const product* p, size_t width) {
  switch (width / LANES) {
    case 1: multiply_vectors(p, 1); break;
    case 2: multiply_vectors(p, 2); break;
#if PANEL_VECTORS == 4
    case 3: multiply_vectors(p, 3); break;
    case 4: multiply_vectors(p, 4); break;
#endif
  }
}

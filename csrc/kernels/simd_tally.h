/* The sums from which statistics are made. */
#pragma once
#include "simd_lanes.h"

enum { TALLIED_VECTORS = 4 }; /* at once, as each addition has to wait for the last */

/* Floats sum the distances from the first pixel, and doubles the rest. Squares of the values
 * themselves would drown a small spread around a large mean. */
INLINE void tally_vectors(double* sums, double* squares, ortc_pixels from, int rows, int columns,
                          const int vectors, const int lanes) {
  float totals[2][TALLIED_VECTORS * LANES] = {{0}};
  for (int y = 0; y < rows; y++) {
    vector sum[TALLIED_VECTORS], square[TALLIED_VECTORS], first[TALLIED_VECTORS];
    ORTC_UNROLL for (int v = 0; v < vectors; v++) {
      sum[v] = square[v] = all(0), first[v] = load_some(from.data + v * LANES, lanes);
    }
    const float* pixel = from.data + y * from.row_step;
    for (int x = 0; x < columns; x++, pixel += from.column_step) {
      ORTC_UNROLL for (int v = 0; v < vectors; v++) {
        const vector distance = subtract(load_some(pixel + v * LANES, lanes), first[v]);
        sum[v] = add(sum[v], distance);
        square[v] = multiply_add(distance, distance, square[v]);
      }
    }
    ORTC_UNROLL for (int v = 0; v < vectors; v++) {
      store(totals[0] + v * LANES, add(load(totals[0] + v * LANES), sum[v]));
      store(totals[1] + v * LANES, add(load(totals[1] + v * LANES), square[v]));
    }
  }
  const double pixels = (double)rows * columns;
  for (int c = 0; c < vectors * lanes; c++) {
    const double origin = from.data[c];
    sums[c] += totals[0][c] + pixels * origin;
    squares[c] += totals[1][c] + origin * (2.0 * totals[0][c] + pixels * origin);
  }
}

TARGET static void tally(double* sums, double* squares, ortc_pixels from, int rows, int columns,
                         int channels) {
  for (int c = 0, count; c < channels; c += count) {
    const ortc_pixels part = pixels_at(from, 0, 0, c);
    if (c + (count = TALLIED_VECTORS * LANES) <= channels) {
      tally_vectors(sums + c, squares + c, part, rows, columns, TALLIED_VECTORS, LANES);
    } else if (c + (count = 2 * LANES) <= channels) {
      tally_vectors(sums + c, squares + c, part, rows, columns, 2, LANES);
    } else {
      count = (int)smaller(LANES, channels - c);
      tally_vectors(sums + c, squares + c, part, rows, columns, 1, count);
    }
  }
}

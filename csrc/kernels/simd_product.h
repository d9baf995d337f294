/* The matrix product, in which convolutions spend most of their time. */
#pragma once
#include "simd_lanes.h"

enum {
  PANEL = PANEL_VECTORS * LANES, /* as many channels as the registers take at once */
  GROUP = 4,                     /* rows of a panel between two prefetches */
  PIXEL_LINES = 2,               /* what memory delivers in that time */
  SLAB = 1024, /* rows of a panel that the cache keeps from one pass to the next */
  SHORT = 32,
  MANY_ROWS = 72, /* so few weights, for so many rows, stay in the cache */
  LINE_BYTES = LINE * sizeof(float),
};

/* Where a row's inputs and results begin, in floats. */
typedef struct {
  size_t input, result;
} row_place;

/* A product reads this many places past its last row, which must repeat that row's. */
enum { SPARE_ROWS = PRODUCT_ROWS - 1 };

INLINE void repeat_last_row(row_place* places, int rows) {
  for (int i = 0; i < SPARE_ROWS; i++) places[rows + i] = places[rows - 1];
}

/* Where the sums of one panel go, and what they go through. */
typedef struct {
  float* data;
  int channels;
  const float* bias;     /* or NULL. It comes last, so that a large one costs a single rounding. */
  const float* residual; /* or NULL */
  const float* slope;    /* or NULL */
  bool has_low, has_high;
  float low, high;
} outlet;

/* Rows of inputs times one panel of weights. A row is `runs` stretches of `length` floats. */
typedef struct {
  const float* inputs;
  const row_place* places;
  int rows, runs;
  const size_t* run_offsets;
  size_t length;
  const float *weights, *next_weights;
  bool adds; /* to what the results hold */
  outlet results;
  ortc_upcoming* upcoming;
} product;

#define EACH_SUM \
  ORTC_UNROLL for (int r = 0; r < rows; r++) ORTC_UNROLL for (int v = 0; v < vectors; v++)

/* `rows` and `vectors` are constants, here and below, to keep the sums in registers. */
INLINE void store_sums(vector sums[PRODUCT_ROWS][PANEL_VECTORS], const outlet* to,
                       const row_place* places, const int rows, const int vectors) {
  if (to->bias) EACH_SUM sums[r][v] = add(sums[r][v], load(to->bias + v * LANES));
  const int last_lanes = to->channels - (vectors - 1) * LANES;
  if (to->residual) {
    EACH_SUM {
      const float* added = to->residual + places[r].result + v * LANES;
      sums[r][v] = add(sums[r][v], load_some(added, v < vectors - 1 ? LANES : last_lanes));
    }
  }
  if (to->slope) EACH_SUM sums[r][v] = leak(sums[r][v], load(to->slope + v * LANES));
  if (to->has_low) EACH_SUM sums[r][v] = at_least(sums[r][v], all(to->low));
  if (to->has_high) EACH_SUM sums[r][v] = at_most(sums[r][v], all(to->high));
  float* results[PRODUCT_ROWS];
  ORTC_UNROLL for (int r = 0; r < rows; r++) results[r] = to->data + places[r].result;
  if (last_lanes >= LANES) {
    EACH_SUM store(results[r] + v * LANES, sums[r][v]);
  } else {
    EACH_SUM store_some(results[r] + v * LANES, sums[r][v], v < vectors - 1 ? LANES : last_lanes);
  }
}

INLINE void fetch(ortc_stream* stream, const int lines) {
  ORTC_UNROLL for (int line = 0; line < lines; line++) prefetch(stream->at + line * LINE_BYTES);
  stream->at += stream->pace;
}

/* The next row of the upcoming pixels, at a pace that ends it with a pass of this many GROUPs. */
INLINE ortc_stream next_row(ortc_upcoming* upcoming, const void* idle, size_t groups) {
  if (!upcoming->count) return (ortc_stream){(uintptr_t)idle, UINTPTR_MAX, 0};
  ortc_area* area = &upcoming->areas[upcoming->count - 1];
  const size_t bytes = area->length * sizeof(float);
  ortc_stream row = {(uintptr_t)area->row, (uintptr_t)area->row + bytes, PIXEL_LINES * LINE_BYTES};
  while (row.pace > 4 && row.pace / 2 * groups >= bytes) row.pace /= 2;
  if (--area->rows) {
    area->row += area->row_step;
  } else {
    upcoming->count--;
  }
  return row;
}

INLINE void add_products(vector sums[PRODUCT_ROWS][PANEL_VECTORS], const float* const* inputs,
                         size_t i, const float* weights, const int rows, const int vectors) {
  vector factors[PANEL_VECTORS];
  ORTC_UNROLL for (int v = 0; v < vectors; v++) factors[v] = load(weights + v * LANES);
  ORTC_UNROLL for (int r = 0; r < rows; r++) {
    const vector input = all(inputs[r][i]);
    ORTC_UNROLL for (int v = 0; v < vectors; v++) {
      sums[r][v] = accumulate(sums[r][v], input, factors[v]);
    }
  }
}

/* One pass over the panel. That of a short product does without all that it doesn't need. */
INLINE void multiply_rows(const product* p, const row_place* places, ortc_stream* panel,
                          ortc_stream* pixels, const int rows, const int vectors,
                          const bool is_short) {
  const int width = vectors * LANES;
  if (pixels->at >= pixels->end) {
    *pixels = next_row(p->upcoming, places, p->runs * (p->length / GROUP));
  }
  vector sums[PRODUCT_ROWS][PANEL_VECTORS];
  const float* inputs[PRODUCT_ROWS];
  ORTC_UNROLL for (int r = 0; r < rows; r++) inputs[r] = p->inputs + places[r].input;
  EACH_SUM sums[r][v] = all(0);
  if (!is_short && p->adds) {
    EACH_SUM sums[r][v] = load_some(p->results.data + places[r].result + v * LANES,
                                    v < vectors - 1 ? LANES : p->results.channels - v * LANES);
  }
  ORTC_UNROLL for (int r = 0; r < rows; r++) claim((uintptr_t)(p->results.data + places[r].result));
  if (p->results.residual) {
    ORTC_UNROLL for (int r = 0; r < rows; r++)
        prefetch((uintptr_t)(p->results.residual + places[r].result));
  }
  const float* weights = p->weights;
  ORTC_UNROLL for (int r = 0; r < rows; r++) ORTC_IN_REGISTER(inputs[r]);
  for (int run = 0; run < (is_short ? 1 : p->runs); run++) {
    size_t i = p->run_offsets[run];
    const size_t end = i + p->length, whole = is_short ? end : end - p->length % GROUP;
    for (; i < whole; i += GROUP, weights += GROUP * width) {
      /* That is enough for three passes. */
      if (!is_short) fetch(panel, (GROUP * width + 3 * LINE - 1) / (3 * LINE));
      ORTC_UNROLL for (int k = 0; k < GROUP; k++) {
        add_products(sums, inputs, i + k, weights + k * width, rows, vectors);
        if (k == 1) fetch(pixels, PIXEL_LINES);
      }
    }
    for (; !is_short && i < end; i++, weights += width) {
      add_products(sums, inputs, i, weights, rows, vectors);
    }
  }
  ORTC_IN_REGISTER(places);
  store_sums(sums, &p->results, places, rows, vectors);
}

INLINE void multiply_vectors(const product* p, const int vectors, const bool is_short) {
  ortc_stream pixels = p->upcoming->row;
  const row_place* places = p->places;
  int left = p->rows;
  for (; is_short && left > 0; left -= PRODUCT_ROWS, places += PRODUCT_ROWS) {
    multiply_rows(p, places, NULL, &pixels, PRODUCT_ROWS, vectors, true);
  }
  /* Each pass fetches a share of the next weights. */
  const unsigned passes = (p->rows + PRODUCT_ROWS - 1) / PRODUCT_ROWS;
  const unsigned group_bytes = GROUP * vectors * LANES * sizeof(float);
  ortc_stream panel = {.at = (uintptr_t)p->next_weights, .pace = group_bytes / passes};
  if (left % 2 && (left == 5 || left > 8)) { /* so that no row is computed in vain */
    multiply_rows(p, places, &panel, &pixels, 5, vectors, false);
    left -= 5, places += 5;
  }
  /* Four rows still keep the multipliers busy, so eight are best done as four and four. */
  for (; left > 8 || left == 6; left -= PRODUCT_ROWS, places += PRODUCT_ROWS) {
    multiply_rows(p, places, &panel, &pixels, PRODUCT_ROWS, vectors, false);
  }
  for (; left > 0; left -= 4, places += 4) {
    multiply_rows(p, places, &panel, &pixels, 4, vectors, false);
  }
  p->upcoming->row = pixels;
}

INLINE void multiply_any_width(const product* p, const bool is_short) {
  switch (divide_up(p->results.channels, LANES)) {
    case 1: multiply_vectors(p, 1, is_short); break;
    case 2: multiply_vectors(p, 2, is_short); break;
#if PANEL_VECTORS == 4
    case 3: multiply_vectors(p, 3, is_short); break;
    case 4: multiply_vectors(p, 4, is_short); break;
#endif
  }
}

/* In one function, GCC would take the first for rare, and give its loop too few registers. */
TARGET ORTC_APART void multiply_short(const product* p) { multiply_any_width(p, true); }
TARGET ORTC_APART void multiply_slab(const product* p) { multiply_any_width(p, false); }

/* A panel is as wide as its results' channels, in whole vectors: PANEL, or less for the last. */
TARGET static void multiply_panel(const product* p) {
  if (p->runs == 1 && p->length % GROUP == 0 && p->length <= (size_t)SHORT && p->rows > MANY_ROWS) {
    multiply_short(p);
    return;
  }
  if (p->runs * p->length <= SLAB) {
    multiply_slab(p);
    return;
  }
  const size_t width = round_up(p->results.channels, LANES);
  const size_t length = divide_up(p->length, divide_up(p->length, SLAB));
  const int runs = length < p->length ? 1 : (int)(SLAB / length);
  product slab = *p;
  slab.results = (outlet){.data = p->results.data, .channels = p->results.channels};
  for (int run = 0; run < p->runs; run += runs) {
    slab.runs = (int)smaller(runs, p->runs - run), slab.run_offsets = p->run_offsets + run;
    for (size_t start = 0; start < p->length; start += length) {
      slab.inputs = p->inputs + start;
      slab.length = smaller(length, p->length - start);
      slab.next_weights = slab.weights + slab.runs * slab.length * width;
      if (run + runs >= p->runs && start + length >= p->length) {
        slab.next_weights = p->next_weights, slab.results = p->results;
      }
      multiply_slab(&slab);
      slab.weights = slab.next_weights, slab.adds = true;
    }
  }
}

/* One layer of a network: a convolution, a pooling or a sum, with the cheap operators around it.
 *
 * A layer reads its sources through their maps and steps, sets them side by side as channels,
 * computes, and writes the result through one more map. docs/fastconv.md explains the method. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { ORTC_MAX_SOURCES = 32, ORTC_MAX_STEPS = 8 };

/* For each channel: y = (x - mean) * scale + shift. A negative y is multiplied by slope, and the
 * result is kept between low and high. Without `scale`, the map changes nothing. */
typedef struct {
  const float *mean, *scale, *shift, *slope; /* `mean` may be NULL */
  float low, high;
} ortc_map;

typedef enum { ORTC_ZEROS, ORTC_REFLECT, ORTC_EDGE, ORTC_REPEAT } ortc_step_kind;

/* Pads the rows [0] and columns [1]; negative zeros crop. ORTC_REPEAT enlarges `before` times. */
typedef struct {
  ortc_step_kind kind;
  int before[2], after[2];
} ortc_step;

typedef struct {
  int channels;
  bool planar;     /* NCHW, not NHWC */
  bool normalized; /* its tensor comes with statistics, which apply ahead of the map */
  ortc_map map;
  int step_count;
  ortc_step steps[ORTC_MAX_STEPS];
} ortc_source;

typedef enum { ORTC_CONVOLVE, ORTC_MAXIMUM, ORTC_AVERAGE, ORTC_SUM } ortc_operation;

typedef struct {
  ortc_operation operation;
  /* The sources fill `inputs` channels in turn. In a sum, further rounds are added to the first. */
  int source_count;
  ortc_source* sources;
  int inputs, outputs;
  int kernel[2], stride;
  /* 0 convolves directly. Otherwise Winograd's method runs over squares of this many outputs a
   * side. A square's outputs are taken as channels, and may span 3 * winograd * stride pixels
   * together. If `nested`, they are a direct convolution within the square, and each may span that
   * much: this needs `outputs` in multiples of 16, and no `upscale`. */
  int winograd;
  bool nested;

  /* What happens to the result, in this order. */
  ortc_map map;
  int upscale; /* depth-to-space, with the channels last */
  int crop_before[2], crop_after[2];
  bool planar;
  float epsilon; /* of the statistics */

  /* Set by ortc_prepare_layer(). */
  const struct ortc_kernels* kernels;
  float* weights;
} ortc_layer;

typedef struct {
  int64_t batch, size[2];
} ortc_shape;

typedef struct {
  ortc_shape shape;
  float* data;
  /* [batch][2][channels]: the mean, and 1 / sqrt(variance + epsilon). NULL where not wanted. */
  float* statistics;
} ortc_tensor;

/* Memory and threads are the caller's. */
typedef struct ortc_host {
  void* (*allocate)(const struct ortc_host*, size_t bytes); /* NULL if there is no more */
  void (*release)(const struct ortc_host*, void* memory);   /* takes NULL too */
  bool (*parallel_for)(const struct ortc_host*, void (*job)(void*, size_t), size_t count,
                       void* data);
} ortc_host;

/* The widest kernels that this CPU runs, or NULL. */
const struct ortc_kernels* ortc_best_kernels(void);

/* Binds the layer to `kernels`. A convolution takes [outputs][inputs][rows][columns] weights and a
 * bias, and gets `weights` from the host, for the caller to release. False if memory ran out. */
bool ortc_prepare_layer(ortc_layer* layer, const struct ortc_kernels* kernels, const float* weights,
                        const float* bias, const ortc_host* host);

/* Finds the output's shape from one tensor for each source. Returns NULL, or why they don't fit. */
const char* ortc_measure_layer(const ortc_layer* layer, const ortc_tensor* inputs,
                               ortc_shape* shape);

/* Fills an output of the measured shape. The result doesn't depend on the threads, and a layer may
 * run on several at once. False if memory ran out. */
bool ortc_run_layer(const ortc_layer* layer, const ortc_tensor* inputs, const ortc_tensor* output,
                    const ortc_host* host);

static inline int ortc_output_channels(const ortc_layer* layer) {
  return layer->outputs / (layer->upscale * layer->upscale);
}

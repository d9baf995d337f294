/* One layer of a network: a convolution, a pooling or a copy, with the cheap operators around it.
 *
 * A layer sets its views side by side as channels, pads them, and computes by its method. It then
 * activates, rearranges, and runs its program on each value. docs/fastconv.md explains why.
 * Pairs of numbers are for the rows [0] and the columns [1]. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* With these limits, no size overflows. rewrite/fastconv/limits.py repeats them. */
enum {
  ORTC_MAX_CHANNELS = 1 << 16,
  ORTC_MAX_KERNEL = 32,
  ORTC_MAX_STRIDE = 8,
  ORTC_MAX_DILATION = 16,
  ORTC_MAX_BORDER = 1 << 20,
  ORTC_MAX_SIDE = 1 << 30,
  ORTC_MAX_VIEWS = 32, /* and as many operands, constants and slots */
  ORTC_MAX_MOVES = 8,
  ORTC_MAX_INSTRUCTIONS = 128,
  ORTC_MAX_STATISTICS = 4,
  ORTC_MAX_DEPTH = 3, /* of layers inside each other */
};

typedef struct {
  int64_t dims[4];
  float* data;
} ortc_tensor;

/* Layers name a run's tensors by their index. This one stands for none. */
enum { ORTC_NO_TENSOR = -1 };

/* A negative value is multiplied by its channel's slope, and then kept between low and high. */
typedef struct {
  const float* slope; /* NULL for 1 */
  float low, high;
} ortc_activation;

/* For each channel, (x - mean) * scale + shift, and then the activation. */
typedef struct {
  const float* mean;          /* NULL for 0 */
  const float *scale, *shift; /* NULL if the whole map changes nothing */
  ortc_activation activation;
} ortc_map;

typedef enum { ORTC_ZEROS, ORTC_REFLECT, ORTC_EDGE, ORTC_NEAREST, ORTC_LINEAR } ortc_move_kind;

/* Where a resized picture's pixels lie in the original, by the names of ONNX. */
typedef enum {
  ORTC_ASYMMETRIC,
  ORTC_HALF_PIXEL,
  ORTC_PYTORCH_HALF_PIXEL,
  ORTC_ALIGN_CORNERS,
} ortc_coordinates;

/* Pads or resizes. Negative zeros crop, and ORTC_NEAREST rounds down. */
typedef struct {
  ortc_move_kind kind;
  int before[2], after[2];
  float scale[2];
  int sizes; /* a tensor of N, C, H and W, in place of `scale` */
  ortc_coordinates coordinates;
  bool may_be_empty; /* as after a Slice. Any other crop must leave a pixel. */
} ortc_move;

/* A tensor as a layer sees it: some of its channels, through a map and then through moves.
 * ORTC_LINEAR is the exception: it must be the first move, of NHWC, and comes ahead of the map. */
typedef struct {
  int tensor, stored_channels;
  bool planar; /* NCHW, not NHWC */
  int first, channels;
  const int* picks; /* NULL, or the stored channel for each one, counted from `first` */
  ortc_map map;
  /* Tensors of one pixel, for what a run computes: the map's mean, and a factor of its scale and a
   * term of its shift. */
  int mean, gain, offset;
  int move_count;
  ortc_move moves[ORTC_MAX_MOVES];
} ortc_view;

/* Each changes one value, which is the layer's result at first. Most take an argument. */
typedef enum {
  ORTC_LOAD,
  ORTC_SAVE,
  ORTC_ADD,
  ORTC_SUBTRACT,
  ORTC_SUBTRACT_FROM,
  ORTC_MULTIPLY,
  ORTC_DIVIDE,
  ORTC_DIVIDE_INTO,
  ORTC_AT_LEAST,
  ORTC_AT_MOST,
  ORTC_LEAK,
  ORTC_SQRT,
  ORTC_TANH,
  ORTC_SIGMOID,
  ORTC_ERF,
} ortc_opcode;

typedef enum { ORTC_RESULT, ORTC_OPERAND, ORTC_CONSTANT, ORTC_SLOT } ortc_argument;

typedef struct {
  ortc_opcode opcode;
  ortc_argument argument;
  int index; /* of the operand, constant or slot */
} ortc_instruction;

enum { ORTC_STRIP = 64 }; /* values that a program takes at once */

/* One value, or one for each channel. They repeat for ORTC_STRIP floats more. */
typedef struct {
  int count;
  const float* values;
} ortc_constant;

typedef struct {
  int instruction_count, operand_count, constant_count;
  const ortc_instruction* instructions;
  const ortc_view* operands; /* which broadcast, also from one channel */
  const ortc_constant* constants;
} ortc_program;

typedef enum { ORTC_MEAN, ORTC_VARIANCE, ORTC_INVERSE_SPREAD } ortc_statistic_kind;

/* One value for each channel of each picture. The spread is sqrt(variance + epsilon). */
typedef struct {
  ortc_statistic_kind kind;
  int group; /* this many neighbouring channels are taken together */
  float epsilon;
} ortc_statistic;

/* The last two pad so that the stride alone decides the size. */
typedef enum { ORTC_EXPLICIT, ORTC_SAME_UPPER, ORTC_SAME_LOWER } ortc_padding;

typedef struct {
  int kernel[2], stride[2], dilation[2];
  ortc_padding padding;
  int before[2], after[2];
  bool rounds_up;      /* a pooling's size */
  bool counts_padding; /* in an average */
} ortc_window;

typedef struct ortc_layer {
  const struct ortc_kernels* kernels;
  const struct ortc_method* method;
  /* The input is either these views, or what `inner` computes for each block. */
  int view_count;
  const ortc_view* views;
  const struct ortc_layer* inner;
  int inputs, outputs, groups;
  ortc_window window;
  int square; /* Winograd's method runs over squares of this many outputs a side */

  /* What happens to the method's result, in this order. */
  int residual; /* is added: an NHWC tensor of the output's shape, for the "direct" method */
  ortc_activation activation;
  int upscale;                       /* depth-to-space, with the channels last */
  int crop_before[2], crop_after[2]; /* they must leave a pixel */
  ortc_program program;
  int statistic_count;
  ortc_statistic statistics[ORTC_MAX_STATISTICS];
  bool planar;

  void* packed; /* the weights, as the method keeps them */
} ortc_layer;

/* A convolution's [outputs][inputs / groups][rows][columns] weights. Each output is multiplied by
 * its scale, and then gets its bias. */
typedef struct {
  const float *weights, *scale, *bias;
} ortc_parameters;

typedef struct {
  int64_t batch, size[2];
} ortc_shape;

/* Memory and threads are the caller's. */
typedef struct ortc_host {
  void* (*allocate)(const struct ortc_host*, size_t bytes); /* NULL if there is no more */
  void (*release)(const struct ortc_host*, void* memory);
  bool (*parallel_for)(const struct ortc_host*, void (*job)(void*, size_t), size_t count,
                       void* data);
} ortc_host;

/* The widest kernels that this CPU runs, or NULL. */
const struct ortc_kernels* ortc_best_kernels(void);

/* Binds a layer to the method of this name, and gets `packed` from the host, for the caller to
 * release. `parameters` is NULL unless it convolves. Returns NULL, or what is wrong. */
const char* ortc_prepare_layer(ortc_layer* layer, const struct ortc_kernels* kernels,
                               const char* method, const ortc_parameters* parameters,
                               const ortc_host* host);

/* Finds the output's shape. Returns NULL, or why the tensors don't fit. */
const char* ortc_measure_layer(const ortc_layer* layer, const ortc_tensor* tensors,
                               ortc_shape* shape);

/* Fills the output, of the measured shape, and each of the statistics. The result doesn't depend on
 * the threads, and a layer may run on several at once. False if memory ran out. */
bool ortc_run_layer(const ortc_layer* layer, const ortc_tensor* tensors, float* output,
                    float* const* statistics, const ortc_host* host);

static inline int ortc_output_channels(const ortc_layer* layer) {
  return layer->outputs / (layer->upscale * layer->upscale);
}

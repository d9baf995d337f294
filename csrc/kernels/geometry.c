#include "geometry.h"

#include "block.h"

enum { MAX_SIZE = 1 << 30 };

/* The size ahead of each step, and after the last. Returns NULL, or what is wrong. */
static const char* find_sizes(const ortc_source* source, int axis, int64_t size, int64_t* sizes) {
  for (int i = 0;; i++) {
    if (size > MAX_SIZE) return "a side is longer than 2^30 pixels";
    sizes[i] = size;
    if (i == source->step_count) return NULL;
    const ortc_step* step = &source->steps[i];
    const int64_t before = step->before[axis], after = step->after[axis],
                  most = larger(before, after);
    if (most > 0 && step->kind == ORTC_REFLECT && most >= size) {
      return "the input is too small: reflection pads by less than the size";
    }
    if (most > 0 && step->kind == ORTC_EDGE && size == 0) {
      return "an empty input has no edge to pad with";
    }
    size = step->kind == ORTC_REPEAT ? size * before : larger(size + before + after, 0);
  }
}

static int64_t undo_step(const ortc_step* step, int axis, int64_t size, int64_t index) {
  if (step->kind == ORTC_REPEAT) return index / step->before[axis];
  index -= step->before[axis];
  if (index >= 0 && index < size) return index;
  if (step->kind == ORTC_REFLECT) return index < 0 ? -index : 2 * (size - 1) - index;
  if (step->kind == ORTC_EDGE) return index < 0 ? 0 : size - 1;
  return -1;
}

void ortc_trace_source(const ortc_source* source, int axis, int64_t size, bool extends,
                       int32_t* indices, int64_t count) {
  int64_t sizes[ORTC_MAX_STEPS + 1];
  find_sizes(source, axis, size, sizes);
  const int64_t seen = sizes[source->step_count];
  for (int64_t place = 0; place < count; place++) {
    int64_t index = place < seen ? place : extends ? seen - 1 : -1;
    for (int i = source->step_count - 1; i >= 0 && index >= 0; i--) {
      index = undo_step(&source->steps[i], axis, sizes[i], index);
    }
    indices[place] = (int32_t)index;
  }
}

static bool broadcast(int64_t* size, int64_t other) {
  if (*size == 1) *size = other;
  return other == 1 || other == *size;
}

/* The shape of the sources together. */
static const char* measure_sources(const ortc_layer* layer, const ortc_tensor* inputs,
                                   ortc_shape* all) {
  ortc_shape previous = *all = (ortc_shape){1, {1, 1}};
  for (int i = 0, channel = 0; i < layer->source_count; i++) {
    const ortc_source* source = &layer->sources[i];
    ortc_shape seen = inputs[i].shape;
    for (int axis = 0; axis < 2; axis++) {
      int64_t sizes[ORTC_MAX_STEPS + 1];
      const char* problem = find_sizes(source, axis, seen.size[axis], sizes);
      if (problem) return problem;
      seen.size[axis] = sizes[source->step_count];
    }
    if (channel > 0 && (seen.batch != previous.batch || seen.size[0] != previous.size[0] ||
                        seen.size[1] != previous.size[1])) {
      return "the tensors to concatenate differ in batch, height or width";
    }
    if (!broadcast(&all->batch, seen.batch) || !broadcast(&all->size[0], seen.size[0]) ||
        !broadcast(&all->size[1], seen.size[1])) {
      return "the tensors to add differ in batch, height or width";
    }
    previous = seen;
    channel = (channel + source->channels) % layer->inputs;
  }
  return NULL;
}

const char* ortc_measure_layer(const ortc_layer* layer, const ortc_tensor* inputs,
                               ortc_shape* shape) {
  const char* problem = measure_sources(layer, inputs, shape);
  if (problem) return problem;
  for (int axis = 0; axis < 2; axis++) {
    const int64_t room = shape->size[axis] - layer->kernel[axis];
    if (room < 0 && layer->operation == ORTC_CONVOLVE) {
      return "the input is too small: with its padding, it must be as large as the kernel";
    }
    /* As in the runtime, a pooling of too few pixels is empty. */
    const int64_t size = (room < 0 ? 0 : room / layer->stride + 1) * layer->upscale;
    shape->size[axis] = larger(size - layer->crop_before[axis] - layer->crop_after[axis], 0);
    if (shape->size[axis] > MAX_SIZE) return "a side is longer than 2^30 pixels";
  }
  return NULL;
}

#include "geometry.h"

#define TOO_LONG "a side is longer than 2^30 pixels"
#define NOTHING_LEFT "the input is too small: a crop leaves nothing of it"
#define UNLIKE "the tensors to combine differ in batch, height or width"

ortc_shape ortc_stored_shape(const ortc_view* view, const ortc_tensor* tensors) {
  const int64_t* dims = tensors[view->tensor].dims;
  return (ortc_shape){dims[0], {dims[1 + view->planar], dims[2 + view->planar]}};
}

/* A view's size ahead of each move and after the last, and the factor of each that resizes. */
typedef struct {
  int64_t sizes[ORTC_MAX_MOVES + 1][2];
  float scales[ORTC_MAX_MOVES][2];
} trail;

static const char* pad(const ortc_move* move, const int64_t old[2], int64_t size[2]) {
  for (int axis = 0; axis < 2; axis++) {
    const int64_t most = larger(move->before[axis], move->after[axis]);
    if (most > 0 && move->kind == ORTC_REFLECT && most >= old[axis]) {
      return "the input is too small: reflection pads by less than the size";
    }
    if (most > 0 && move->kind == ORTC_EDGE && old[axis] == 0) {
      return "an empty input has no edge to pad with";
    }
    size[axis] = larger(old[axis] + move->before[axis] + move->after[axis], 0);
    if (old[axis] && !size[axis] && !move->may_be_empty) return NOTHING_LEFT;
  }
  return NULL;
}

/* In floats, to round as the runtime does. Like it, this leaves alone what keeps its size. */
static const char* resize(const ortc_move* move, const ortc_tensor* tensors, const int64_t old[2],
                          int64_t size[2], float scale[2]) {
  const ortc_tensor* sizes = move->sizes == ORTC_NO_TENSOR ? NULL : &tensors[move->sizes];
  if (sizes && sizes->dims[0] * sizes->dims[1] * sizes->dims[2] * sizes->dims[3] != 4) {
    return "a picture is resized to four sizes";
  }
  for (int axis = 0; axis < 2; axis++) {
    const float wanted = sizes ? sizes->data[2 + axis] : move->scale[axis] * (float)old[axis];
    if (sizes && !(wanted >= 1 && old[axis])) return "no picture can be resized so";
    if (wanted > (float)ORTC_MAX_SIDE) return TOO_LONG;
    size[axis] = (int64_t)wanted;
    scale[axis] = sizes && old[axis] ? wanted / (float)old[axis] : move->scale[axis];
  }
  if (size[0] == old[0] && size[1] == old[1]) scale[0] = scale[1] = 1;
  return NULL;
}

static const char* follow_moves(const ortc_view* view, const ortc_tensor* tensors, trail* found) {
  const ortc_shape stored = ortc_stored_shape(view, tensors);
  found->sizes[0][0] = stored.size[0], found->sizes[0][1] = stored.size[1];
  for (int i = 0;; i++) {
    const int64_t* old = found->sizes[i];
    if (larger(old[0], old[1]) > ORTC_MAX_SIDE) return TOO_LONG;
    if (i == view->move_count) return NULL;
    const ortc_move* move = &view->moves[i];
    const char* problem = move->kind >= ORTC_NEAREST
                              ? resize(move, tensors, old, found->sizes[i + 1], found->scales[i])
                              : pad(move, old, found->sizes[i + 1]);
    if (problem) return problem;
  }
}

static int64_t unpad(const ortc_move* move, int axis, int64_t size, int64_t index) {
  index -= move->before[axis];
  if (index >= 0 && index < size) return index;
  if (move->kind == ORTC_REFLECT) return index < 0 ? -index : 2 * (size - 1) - index;
  if (move->kind == ORTC_EDGE) return index < 0 ? 0 : size - 1;
  return -1;
}

static float original_place(ortc_coordinates coordinates, float place, float scale, int64_t old,
                            int64_t size) {
  if (scale == 1) return place;
  if (coordinates == ORTC_ASYMMETRIC) return place / scale;
  if (size == 1 && coordinates != ORTC_HALF_PIXEL) return 0;
  if (coordinates == ORTC_ALIGN_CORNERS) return place * (float)(old - 1) / (float)(size - 1);
  return (place + 0.5f) / scale - 0.5f;
}

void ortc_trace_view(const ortc_view* view, const ortc_tensor* tensors, ortc_places places,
                     int32_t* indices, float* fractions) {
  trail found;
  follow_moves(view, tensors, &found);
  const int axis = places.axis;
  const int64_t seen = found.sizes[view->move_count][axis];
  for (int64_t place = 0; place < places.count; place++) {
    int64_t index = smaller(place - places.before, seen + places.after - 1);
    float fraction = 0;
    if (index >= seen) index = -1;
    for (int i = view->move_count - 1; i >= 0 && index >= 0; i--) {
      const ortc_move* move = &view->moves[i];
      const int64_t old = found.sizes[i][axis];
      if (move->kind < ORTC_NEAREST) {
        index = unpad(move, axis, old, index);
        continue;
      }
      const float at = original_place(move->coordinates, (float)index, found.scales[i][axis], old,
                                      found.sizes[i + 1][axis]);
      index = clamped((int64_t)at, 0, old - 1);
      fraction = at > 0 && index < old - 1 ? at - (float)index : 0;
    }
    indices[place] = (int32_t)larger(index, -1);
    if (fractions) fractions[place] = fraction;
  }
}

static const char* measure_view(const ortc_view* view, const ortc_tensor* tensors,
                                ortc_shape* shape) {
  const int64_t* dims = tensors[view->tensor].dims;
  if (dims[view->planar ? 1 : 3] != view->stored_channels) {
    return "the input has more or fewer channels than the model needs";
  }
  const int vectors[] = {view->mean, view->gain, view->offset};
  for (int i = 0; i < 3; i++) {
    if (vectors[i] == ORTC_NO_TENSOR) continue;
    const int64_t* own = tensors[vectors[i]].dims;
    if ((own[0] != 1 && own[0] != dims[0]) || own[1] * own[2] != 1 || own[3] != view->channels) {
      return "the values for each channel are another tensor's";
    }
  }
  trail found;
  const char* problem = follow_moves(view, tensors, &found);
  if (problem) return problem;
  const int64_t* size = found.sizes[view->move_count];
  *shape = (ortc_shape){dims[0], {size[0], size[1]}};
  return NULL;
}

static bool is_same(const ortc_shape* a, const ortc_shape* b) {
  return a->batch == b->batch && a->size[0] == b->size[0] && a->size[1] == b->size[1];
}

static const char* measure_input(const ortc_layer* layer, const ortc_tensor* tensors,
                                 ortc_shape* shape) {
  if (layer->inner) return ortc_measure_layer(layer->inner, tensors, shape);
  for (int i = 0; i < layer->view_count; i++) {
    ortc_shape seen;
    const char* problem = measure_view(&layer->views[i], tensors, &seen);
    if (problem) return problem;
    if (i > 0 && !is_same(&seen, shape)) {
      return "the tensors to concatenate differ in batch, height or width";
    }
    *shape = seen;
  }
  return NULL;
}

/* As in the runtime, a pooling rounds towards zero, so its one window may pass the input's end. */
static const char* slide_window(const ortc_layer* layer, int axis, ortc_geometry* geometry) {
  const ortc_window* window = &layer->window;
  const int64_t size = geometry->input.size[axis], stride = window->stride[axis];
  int64_t before = window->before[axis], after = window->after[axis];
  if (window->padding != ORTC_EXPLICIT) {
    const int64_t total = (divide_up(size, stride) - 1) * stride + window_span(window, axis) - size;
    before = (total + (window->padding == ORTC_SAME_LOWER)) / 2, after = total - before;
  }
  const int64_t room = before + size + after - window_span(window, axis);
  int64_t count = (room + (window->rounds_up && room > 0 ? stride - 1 : 0)) / stride + 1;
  if (window->rounds_up && (count - 1) * stride >= before + size) count--;
  if (count < 0 || (room < 0 && layer->method->kind == CONVOLVES)) {
    return "the input is too small: with its padding, it must be as large as the kernel";
  }
  geometry->before[axis] = before, geometry->after[axis] = after;
  count = count * layer->upscale - layer->crop_before[axis] - layer->crop_after[axis];
  if (count < 1 && is_cropped(layer)) return NOTHING_LEFT;
  geometry->output.size[axis] = count;
  return count > ORTC_MAX_SIDE ? TOO_LONG : NULL;
}

static bool broadcast(int64_t* size, int64_t other, bool may_grow) {
  if (*size == 1 && may_grow) *size = other;
  return other == 1 || other == *size;
}

/* Only a plain copy can grow to the size of its operands. */
static const char* meet_operands(const ortc_layer* layer, const ortc_tensor* tensors,
                                 ortc_shape* shape) {
  const bool may_grow = layer->method->kind == COPIES && keeps_places(layer);
  for (int i = 0; i < layer->program.operand_count; i++) {
    ortc_shape seen;
    const char* problem = measure_view(&layer->program.operands[i], tensors, &seen);
    if (problem) return problem;
    if (!broadcast(&shape->batch, seen.batch, may_grow) ||
        !broadcast(&shape->size[0], seen.size[0], may_grow) ||
        !broadcast(&shape->size[1], seen.size[1], may_grow)) {
      return UNLIKE;
    }
  }
  return NULL;
}

const char* ortc_find_geometry(const ortc_layer* layer, const ortc_tensor* tensors,
                               ortc_geometry* geometry) {
  const char* problem = measure_input(layer, tensors, &geometry->input);
  for (int axis = 0; axis < 2 && !problem; axis++) problem = slide_window(layer, axis, geometry);
  if (problem) return problem;
  geometry->output.batch = geometry->input.batch;
  if (layer->residual != ORTC_NO_TENSOR) {
    const int64_t* dims = tensors[layer->residual].dims;
    const ortc_shape added = {dims[0], {dims[1], dims[2]}};
    if (!is_same(&added, &geometry->output) || dims[3] != layer->outputs) return UNLIKE;
  }
  return meet_operands(layer, tensors, &geometry->output);
}

const char* ortc_measure_layer(const ortc_layer* layer, const ortc_tensor* tensors,
                               ortc_shape* shape) {
  ortc_geometry geometry;
  const char* problem = ortc_find_geometry(layer, tensors, &geometry);
  if (!problem) *shape = geometry.output;
  return problem;
}

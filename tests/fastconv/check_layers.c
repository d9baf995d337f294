/* Compares the kernels named by KERNELS_TO_CHECK with plain loops, on seeded random layers.
 * Every buffer is a malloc of its exact size, so that a sanitizer sees any stray access. */
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels.h"

static void* allocate(const ortc_host* host, size_t bytes) {
  (void)host;
  return memset(malloc(bytes), 0xff, bytes); /* NaN, which shows wherever it is used */
}

static void release(const ortc_host* host, void* memory) { (void)host, free(memory); }

static bool backwards(const ortc_host* host, void (*job)(void*, size_t), size_t count, void* data) {
  (void)host;
  while (count--) job(data, count);
  return true;
}

static const ortc_host host = {allocate, release, backwards};
static const ortc_activation LINEAR = {NULL, -INFINITY, INFINITY};
static void* owned[256];
static ortc_tensor tensors[32];
static int owned_count, tensor_count;

static int pick(int low, int high) { return low + rand() % (high - low + 1); }
static void* own(size_t count, size_t size) { return owned[owned_count++] = calloc(count, size); }

static float* random_floats(size_t count) {
  float* values = own(count, sizeof(float));
  for (size_t i = 0; i < count; i++) values[i] = pick(-1000, 1000) / 1000.0f;
  return values;
}

/* Exact values, as NHWC. */
typedef struct {
  int batch, height, width, channels;
  double* values;
} picture;

static picture new_picture(int batch, int height, int width, int channels) {
  double* values = own(batch * height * width * channels, sizeof(double));
  return (picture){batch, height, width, channels, values};
}

static double* at(picture p, int n, int y, int x, int c) {
  return p.values + ((n * p.height + y) * p.width + x) * p.channels + c;
}

#define EACH_VALUE(p)                   \
  for (int n = 0; n < p.batch; n++)     \
    for (int y = 0; y < p.height; y++)  \
      for (int x = 0; x < p.width; x++) \
        for (int c = 0; c < p.channels; c++)

static float element(const ortc_tensor* tensor, bool planar, int n, int y, int x, int c) {
  const int64_t* dims = tensor->dims;
  if (planar) return tensor->data[((n * dims[1] + c) * dims[2] + y) * dims[3] + x];
  return tensor->data[((n * dims[1] + y) * dims[2] + x) * dims[3] + c];
}

static int random_tensor(bool planar, int batch, int height, int width, int channels) {
  float* data = random_floats(batch * height * width * channels);
  tensors[tensor_count] = planar ? (ortc_tensor){{batch, channels, height, width}, data}
                                 : (ortc_tensor){{batch, height, width, channels}, data};
  return tensor_count++;
}

static ortc_activation random_activation(int channels) {
  return (ortc_activation){pick(0, 1) ? random_floats(channels) : NULL, -0.5f, 0.75f};
}

static double activated(const ortc_activation* activation, int c, double x) {
  if (x < 0 && activation->slope) x *= activation->slope[c];
  return fmin(fmax(x, activation->low), activation->high);
}

/* Each view here has one move, which adds a pixel in front or stretches to a given size. */
static double view_value(const ortc_view* view, int n, int y, int x, int c) {
  const ortc_tensor* tensor = &tensors[view->tensor];
  const ortc_move* move = view->moves;
  double place[2] = {y, x}, value = 0;
  for (int axis = 0; axis < 2; axis++) {
    const float size = tensor->dims[1 + view->planar + axis];
    if (move->kind >= ORTC_NEAREST) {
      place[axis] =
          fmin(size - 1, (float)place[axis] / (tensors[move->sizes].data[2 + axis] / size));
      if (move->kind == ORTC_NEAREST) place[axis] = floor(place[axis]);
    } else if ((place[axis] -= move->before[axis]) < 0) {
      if (move->kind == ORTC_ZEROS) return 0;
      place[axis] = 0;
    }
  }
  for (int row = floor(place[0]); row <= ceil(place[0]); row++) {
    for (int column = floor(place[1]); column <= ceil(place[1]); column++) {
      value += (1 - fabs(row - place[0])) * (1 - fabs(column - place[1])) *
               element(tensor, view->planar, n, row, column,
                       view->picks ? view->picks[c] : view->first + c);
    }
  }
  if (!view->map.scale) return value;
  if (view->mean != ORTC_NO_TENSOR) value -= element(&tensors[view->mean], false, n, 0, 0, c);
  if (view->gain != ORTC_NO_TENSOR) value *= element(&tensors[view->gain], false, n, 0, 0, c);
  return activated(&view->map.activation, c, value * view->map.scale[c] + view->map.shift[c]);
}

static ortc_view random_view(picture seen, int channels) {
  ortc_view view = {
      .channels = channels, .planar = !pick(0, 3), .first = pick(0, 1), .move_count = 1};
  view.stored_channels = view.first + channels;
  view.mean = view.gain = view.offset = ORTC_NO_TENSOR;
  if (!pick(0, 5)) {
    int* picks = own(channels, sizeof(int));
    for (int c = 0; c < channels; c++) picks[c] = pick(0, view.stored_channels - 1);
    view.picks = picks, view.first = 0;
  }
  ortc_move* move = view.moves;
  int size[2] = {seen.height, seen.width};
  if (pick(0, 3)) {
    move->kind = pick(0, 1) ? ORTC_ZEROS : ORTC_EDGE;
    for (int axis = 0; axis < 2; axis++)
      size[axis] -= move->before[axis] = size[axis] > 1 && pick(0, 1);
  } else {
    move->kind = view.planar || view.picks || pick(0, 1) ? ORTC_NEAREST : ORTC_LINEAR;
    float* sizes = tensors[move->sizes = random_tensor(false, 1, 1, 1, 4)].data;
    for (int axis = 0; axis < 2; axis++)
      sizes[2 + axis] = size[axis], size[axis] = pick(1, size[axis]);
  }
  view.tensor = random_tensor(view.planar, seen.batch, size[0], size[1], view.stored_channels);
  if (pick(0, 1)) {
    view.map = (ortc_map){NULL, random_floats(channels), random_floats(channels),
                          random_activation(channels)};
    if (pick(0, 1)) view.mean = view.gain = random_tensor(false, seen.batch, 1, 1, channels);
  }
  return view;
}

static void choose_views(ortc_layer* layer, picture input) {
  ortc_view* views = own(2, sizeof *views);
  for (int first = 0; first < input.channels; first += views[layer->view_count++].channels) {
    const int room = input.channels - first;
    picture part = input;
    part.channels = first || pick(0, 1) ? room : pick(1, room);
    views[layer->view_count] = random_view(input, part.channels);
    EACH_VALUE (part)
      *at(input, n, y, x, first + c) = view_value(&views[layer->view_count], n, y, x, c);
  }
  layer->views = views;
}

static double window_value(const ortc_layer* layer, const ortc_parameters* parameters,
                           picture input, int n, int y, int x, int output) {
  const ortc_window* window = &layer->window;
  const int taps = window->kernel[0] * window->kernel[1], inputs = layer->inputs / layer->groups;
  double sum = 0, most = -INFINITY, count = 0;
  for (int tap = 0; tap < taps; tap++) {
    const int row =
        y * window->stride[0] + tap / window->kernel[1] * window->dilation[0] - window->before[0];
    const int column =
        x * window->stride[1] + tap % window->kernel[1] * window->dilation[1] - window->before[1];
    if (row < 0 || column < 0 || row >= input.height || column >= input.width) continue;
    const double* pixel = at(input, n, row, column, 0);
    if (!parameters) sum += pixel[output], most = fmax(most, pixel[output]), count++;
    for (int c = 0; parameters && c < inputs; c++) {
      sum += pixel[output / (layer->outputs / layer->groups) * inputs + c] *
             parameters->weights[(output * inputs + c) * taps + tap];
    }
  }
  if (!parameters) return strcmp(layer->method->name, "average") ? most : sum / count;
  sum = sum * parameters->scale[output] + parameters->bias[output];
  if (layer->residual != ORTC_NO_TENSOR)
    sum += element(&tensors[layer->residual], false, n, y, x, output);
  return activated(&layer->activation, output, sum);
}

static ortc_constant single_value(float value) {
  float* values = own(1 + ORTC_STRIP, sizeof(float));
  for (int i = 0; i <= ORTC_STRIP; i++) values[i] = value;
  return (ortc_constant){1, values};
}

/* The operators of each kind, in a program that changes `result` too. */
static void choose_program(ortc_layer* layer, picture result) {
  static const ortc_instruction instructions[] = {{ORTC_MULTIPLY, ORTC_CONSTANT, 0},
                                                  {ORTC_ADD, ORTC_OPERAND, 0},
                                                  {ORTC_SAVE, ORTC_SLOT, 3},
                                                  {ORTC_SIGMOID, ORTC_RESULT, 0},
                                                  {ORTC_MULTIPLY, ORTC_SLOT, 3},
                                                  {ORTC_ERF, ORTC_RESULT, 0},
                                                  {ORTC_SUBTRACT_FROM, ORTC_RESULT, 0},
                                                  {ORTC_ADD, ORTC_CONSTANT, 1},
                                                  {ORTC_AT_LEAST, ORTC_CONSTANT, 2}};
  ortc_view* operand = own(1, sizeof *operand);
  *operand = random_view(result, pick(0, 3) ? result.channels : 1);
  ortc_constant* constant = own(3, sizeof *constant);
  float* values = random_floats(result.channels + ORTC_STRIP);
  for (int i = 0; i < ORTC_STRIP; i++) values[result.channels + i] = values[i];
  *constant = (ortc_constant){result.channels, values};
  constant[1] = single_value(1), constant[2] = single_value(0);
  layer->program = (ortc_program){9, 1, 3, instructions, operand, constant};
  EACH_VALUE (result) {
    double* value = at(result, n, y, x, c);
    const double sum = *value * values[c] + view_value(operand, n, y, x, c % operand->channels);
    *value = fmax(*value - erf(sum / (1 + exp(-sum))) + 1, 0);
  }
}

static bool starts(const char* text, const char* start) { return strstr(text, start) == text; }

/* Chooses the window and the outputs, and returns the method. */
static const char* choose_method(ortc_layer* layer, bool is_chained, bool is_last, bool wide) {
  static const char* const names[] = {"direct",   "depthwise", "direct",
                                      "winograd", "winograd",  "nested_winograd",
                                      "maximum",  "average",   "copy"};
  const char* name = names[pick(0, is_chained ? 1 : 8)];
  if (layer->inner && layer->inner->groups > 1) name = "direct";
  const bool tiles = strstr(name, "winograd"), deep = layer->inputs > 100;
  const int stride = starts(name, "copy") ? 1 : pick(1, 2);
  layer->square = tiles && !deep ? pick(1, wide ? 2 : 4) : 1;
  layer->outputs = layer->inputs, layer->groups = layer->upscale = 1;
  const bool dilates = starts(name, "d") || (tiles && stride * layer->square == 1);
  const int gap = dilates ? pick(1, 2) : 1;
  int most = starts(name, "copy") ? 1 : deep ? 3 : 5;
  if (tiles)
    most =
        smaller(9, (starts(name, "nested") ? 3 * layer->square : 2 * layer->square + 1) * stride);
  ortc_window* window = &layer->window;
  for (int axis = 0; axis < 2; axis++) {
    window->kernel[axis] = pick(0, 2) ? pick(1, most) : smaller(3, most);
    window->stride[axis] = stride, window->dilation[axis] = gap;
    window->before[axis] = window->after[axis] = window_span(window, axis) / 2;
  }
  if (starts(name, "depthwise")) layer->groups = layer->inputs;
  if (starts(name, "nested")) layer->outputs = 16 * pick(1, wide && !deep ? 5 : 1);
  if (starts(name, "direct") && layer->inputs % 2 == 0 && !pick(0, 2)) {
    layer->groups = layer->inputs / (pick(0, 1) || deep ? layer->inputs / 2 : 2);
    layer->outputs = layer->groups * pick(1, 20);
  } else if (starts(name, "direct") || starts(name, "winograd")) {
    const int up = layer->upscale = is_last && !pick(0, 2) ? 2 : 1;
    layer->outputs = pick(1, (wide && !deep ? 220 : 20) / up / up) * up * up;
    for (int axis = 0; axis < 2 && is_last; axis++) layer->crop_before[axis] = pick(0, up - 1);
  }
  return name;
}

/* Makes `depth` layers inside each other, and returns what the outermost must give. */
static picture choose_layer(ortc_layer* layer, int depth, bool is_last, bool wide) {
  picture input;
  if (depth > 1) {
    ortc_layer* inner = own(1, sizeof *inner);
    input = choose_layer(inner, depth - 1, false, wide), layer->inner = inner;
  } else { /* many channels, or else many pixels */
    const bool deep = wide && !pick(0, 3);
    const int channels = deep ? pick(200, 600) : pick(1, wide ? 36 : 9);
    input = new_picture(pick(1, 2), pick(1, wide ? 7 - 4 * deep : 20), pick(1, wide ? 9 : 70),
                        channels);
    choose_views(layer, input);
  }
  layer->inputs = input.channels, layer->activation = LINEAR, layer->residual = ORTC_NO_TENSOR;
  const char* method = choose_method(layer, depth > 1 || !is_last, is_last, wide);
  const ortc_window* window = &layer->window;
  ortc_parameters given, *parameters = NULL;
  if (starts(method, "d") || strstr(method, "winograd")) {
    const int count = layer->inputs / layer->groups * window->kernel[0] * window->kernel[1];
    float* weights = random_floats(count * layer->outputs);
    for (int i = 0; i < count * layer->outputs; i++) weights[i] /= sqrtf(count);
    given =
        (ortc_parameters){weights, random_floats(layer->outputs), random_floats(layer->outputs)};
    parameters = &given;
    if (pick(0, 1)) layer->activation = random_activation(layer->outputs);
  }
  const int up = layer->upscale, *crop = layer->crop_before;
  int size[2] = {input.height, input.width};
  for (int axis = 0; axis < 2; axis++) {
    const int room = size[axis] + 2 * window->before[axis] - window_span(window, axis);
    size[axis] = (room / window->stride[axis] + 1) * up - crop[axis];
  }
  if (starts(method, "direct") && is_last && keeps_places(layer) && !layer->planar) {
    layer->residual = random_tensor(false, input.batch, size[0], size[1], layer->outputs);
  }
  assert(!ortc_prepare_layer(layer, &KERNELS_TO_CHECK, method, parameters, &host));
  owned[owned_count++] = layer->packed;
  const picture result = new_picture(input.batch, size[0], size[1], ortc_output_channels(layer));
  EACH_VALUE (result) {
    const int row = y + crop[0], column = x + crop[1], phase = row % up * up + column % up;
    *at(result, n, y, x, c) = window_value(layer, parameters, input, n, row / up, column / up,
                                           phase * result.channels + c);
  }
  if (!pick(0, 2)) choose_program(layer, result);
  return result;
}

static void check_one_layer(void) {
  ortc_layer layer = {.planar = pick(0, 1), .statistic_count = 2 * pick(0, 1)};
  layer.statistics[0] = (ortc_statistic){ORTC_MEAN, 1, 0};
  layer.statistics[1] = (ortc_statistic){ORTC_VARIANCE, 1, 0};
  const picture wanted = choose_layer(&layer, pick(0, 3) ? 1 : pick(2, 3), true, !pick(0, 2));
  ortc_shape shape;
  assert(!ortc_measure_layer(&layer, tensors, &shape));
  assert(shape.batch == wanted.batch && shape.size[0] == wanted.height &&
         shape.size[1] == wanted.width);
  const int planes = wanted.batch * wanted.channels, pixels = wanted.height * wanted.width;
  const ortc_tensor* output = &tensors[random_tensor(layer.planar, wanted.batch, wanted.height,
                                                     wanted.width, wanted.channels)];
  float* const statistics[] = {random_floats(planes), random_floats(planes)};
  assert(ortc_run_layer(&layer, tensors, output->data, statistics, &host));
  double *means = own(planes, sizeof(double)), *squares = own(planes, sizeof(double));
  EACH_VALUE (wanted) {
    const double value = *at(wanted, n, y, x, c);
    assert(fabs(element(output, layer.planar, n, y, x, c) - value) < 3e-4);
    means[n * wanted.channels + c] += value / pixels;
    squares[n * wanted.channels + c] += value * value / pixels;
  }
  for (int i = 0; i < planes && layer.statistic_count; i++) {
    assert(fabs(statistics[0][i] - means[i]) < 1e-4);
    assert(fabs(statistics[1][i] - (squares[i] - means[i] * means[i])) < 1e-4);
  }
  while (owned_count) free(owned[--owned_count]);
  tensor_count = 0;
}

int main(int count, char** words) {
  const int layers = count > 1 ? atoi(words[1]) : 0;
  for (int i = 0; i < layers; i++) check_one_layer();
  printf("%d layers, %d lanes\n", layers, KERNELS_TO_CHECK.lanes);
}

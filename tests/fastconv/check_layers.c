/* Compares the kernels named by KERNELS_TO_CHECK with plain loops, on seeded random layers.
 * Every buffer is a malloc of its exact size, so that a sanitizer sees any stray access. */
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "block.h"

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
static void* owned[64];
static int owned_count;

static int pick(int low, int high) { return low + rand() % (high - low + 1); }

static float* random_floats(size_t count) {
  float* values = owned[owned_count++] = malloc(count * sizeof(float));
  for (size_t i = 0; i < count; i++) values[i] = pick(-1000, 1000) / 1000.0f;
  return values;
}

static ortc_map random_map(int channels) {
  return (ortc_map){
      NULL, random_floats(channels), random_floats(channels), random_floats(channels), -9, 0.75f};
}

static double mapped(const ortc_map* map, int c, double x) {
  if (!map->scale) return x;
  x = x * map->scale[c] + map->shift[c];
  return fmin(fmax(x < 0 ? x * map->slope[c] : x, map->low), map->high);
}

static float* element(const ortc_tensor* tensor, bool planar, int channels, int n, int c, int y,
                      int x) {
  const int64_t height = tensor->shape.size[0], width = tensor->shape.size[1];
  if (planar) return tensor->data + ((n * channels + c) * height + y) * width + x;
  return tensor->data + ((n * height + y) * width + x) * channels + c;
}

/* Each source here has one step, which pads evenly. */
static double source_value(const ortc_source* source, const ortc_tensor* tensor, int n, int c,
                           int y, int x) {
  int at[2] = {y, x};
  for (int axis = 0; axis < 2; axis++) {
    const int size = tensor->shape.size[axis], i = at[axis] -= source->steps[0].before[axis];
    if (i >= 0 && i < size) continue;
    if (source->steps[0].kind == ORTC_ZEROS) return 0;
    at[axis] = i < 0 ? 0 : size - 1;
  }
  double value = *element(tensor, source->planar, source->channels, n, c, at[0], at[1]);
  if (source->normalized) {
    const float* statistics = tensor->statistics + 2 * n * source->channels;
    value = (value - statistics[c]) * statistics[source->channels + c];
  }
  return mapped(&source->map, c, value);
}

/* The sources together, as [height][width][channels]. */
static double* whole_input(const ortc_layer* layer, const ortc_tensor* inputs, int n, int height,
                           int width) {
  double* all = calloc(height * width * layer->inputs, sizeof(double));
  for (int i = 0, first = 0; i < layer->source_count; first += layer->sources[i++].channels) {
    for (int pixel = 0; pixel < height * width; pixel++) {
      for (int c = 0; c < layer->sources[i].channels; c++) {
        all[pixel * layer->inputs + (first + c) % layer->inputs] +=
            source_value(&layer->sources[i], &inputs[i], n, c, pixel / width, pixel % width);
      }
    }
  }
  return all;
}

static double window_value(const ortc_layer* layer, const float* weights, const float* bias,
                           const double* window, int width, int output) {
  const int taps = layer->kernel[0] * layer->kernel[1];
  double result = layer->operation == ORTC_MAXIMUM ? -INFINITY : bias ? bias[output] : 0;
  for (int tap = 0; tap < taps; tap++) {
    const double* pixel =
        window + (tap / layer->kernel[1] * width + tap % layer->kernel[1]) * layer->inputs;
    if (layer->operation == ORTC_CONVOLVE) {
      for (int c = 0; c < layer->inputs; c++) {
        result += pixel[c] * weights[(output * layer->inputs + c) * taps + tap];
      }
    } else {
      result = layer->operation == ORTC_MAXIMUM ? fmax(result, pixel[output])
                                                : result + pixel[output] / taps;
    }
  }
  return mapped(&layer->map, output, result);
}

static void compare(const ortc_layer* layer, const float* weights, const float* bias,
                    const ortc_tensor* inputs, const ortc_tensor* output, int n) {
  const int pad = 2 * layer->sources[0].steps[0].before[0], width = inputs->shape.size[1] + pad;
  double* all = whole_input(layer, inputs, n, inputs->shape.size[0] + pad, width);
  const int channels = ortc_output_channels(layer), up = layer->upscale;
  const int pixels = output->shape.size[0] * output->shape.size[1];
  for (int c = 0; c < channels; c++) {
    double sum = 0, squares = 0;
    for (int pixel = 0; pixel < pixels; pixel++) {
      const int y = pixel / output->shape.size[1], x = pixel % output->shape.size[1];
      const int row = y + layer->crop_before[0], column = x + layer->crop_before[1];
      const double* window = all + (row / up * width + column / up) * layer->stride * layer->inputs;
      const int phase = row % up * up + column % up;
      const double wanted = window_value(layer, weights, bias, window, width, phase * channels + c);
      assert(fabs(*element(output, layer->planar, channels, n, c, y, x) - wanted) < 3e-4);
      sum += wanted, squares += wanted * wanted;
    }
    if (!output->statistics || !pixels) continue;
    const double mean = sum / pixels,
                 spread = sqrt(squares / pixels - mean * mean + layer->epsilon);
    assert(fabs(output->statistics[2 * n * channels + c] - mean) < 1e-4);
    assert(fabs(output->statistics[(2 * n + 1) * channels + c] * spread - 1) < 1e-3);
  }
  free(all);
}

static void choose_sources(ortc_layer* layer, ortc_tensor* inputs, ortc_shape shape, int pad) {
  const int terms = layer->operation == ORTC_SUM ? pick(1, 2) : 1;
  for (int filled = 0; filled < terms * layer->inputs; layer->source_count++) {
    const int room = layer->inputs - filled % layer->inputs;
    const int channels = room < layer->inputs || pick(0, 1) ? room : pick(1, room);
    ortc_source* source = &layer->sources[layer->source_count];
    *source = (ortc_source){.channels = channels, .planar = pick(0, 1), .step_count = 1};
    source->steps[0] = (ortc_step){pick(0, 1) ? ORTC_ZEROS : ORTC_EDGE, {pad, pad}, {pad, pad}};
    if (pick(0, 1)) source->map = random_map(channels), source->normalized = pick(0, 1);
    float* data = random_floats(shape.batch * shape.size[0] * shape.size[1] * channels);
    inputs[layer->source_count] =
        (ortc_tensor){shape, data, random_floats(shape.batch * 2 * channels)};
    filled += channels;
  }
}

static void check_one_layer(void) {
  ortc_source sources[4];
  ortc_tensor inputs[4], output = {.statistics = NULL};
  ortc_layer layer = {
      .sources = sources, .kernel = {1, 1}, .stride = 1, .upscale = 1, .epsilon = 0.01f};
  layer.operation = pick(0, 1) ? ORTC_CONVOLVE : pick(ORTC_CONVOLVE, ORTC_SUM);
  const bool wide = !pick(0, 3);         /* many channels, or else many pixels */
  const bool deep = wide && !pick(0, 3); /* more inputs than one slab of weights has */
  layer.inputs = layer.outputs = deep ? pick(200, 600) : pick(1, wide ? 36 : 9);
  if (layer.operation != ORTC_SUM) {
    layer.stride = pick(1, 2), layer.kernel[0] = pick(1, 3), layer.kernel[1] = pick(1, 3);
  }
  float *weights = NULL, *bias = NULL;
  if (layer.operation == ORTC_CONVOLVE) {
    layer.winograd = pick(0, 1) ? pick(0, 1) : pick(0, deep ? 1 : wide ? 2 : 4);
    layer.kernel[pick(0, 1)] = pick(1, (2 * layer.winograd + 1) * layer.stride);
    for (int axis = 0; axis < 2; axis++) layer.kernel[axis] = smaller(layer.kernel[axis], 9);
    layer.upscale = pick(0, 2) ? 1 : 2;
    layer.outputs = pick(1, (wide && !deep ? 140 : 20) / layer.upscale / layer.upscale) *
                    layer.upscale * layer.upscale;
    if (layer.winograd && layer.upscale == 1 && pick(0, 1)) {
      layer.nested = true, layer.outputs = 16 * pick(1, wide && !deep ? 5 : 1);
      layer.kernel[pick(0, 1)] = smaller(3 * layer.winograd * layer.stride, 9);
    }
    const int depth = layer.inputs * layer.kernel[0] * layer.kernel[1];
    weights = random_floats(depth * layer.outputs), bias = random_floats(layer.outputs);
    for (int i = 0; i < depth * layer.outputs; i++) weights[i] /= sqrtf(depth);
  }
  const ortc_shape shape = {pick(1, 2),
                            {pick(1, wide ? 7 - 4 * deep : 20), pick(1, wide ? 9 : 70)}};
  choose_sources(&layer, inputs, shape, larger(layer.kernel[0], layer.kernel[1]) / 2);
  if (pick(0, 1)) layer.map = random_map(layer.outputs);
  for (int axis = 0; axis < 2; axis++) {
    layer.crop_before[axis] = pick(0, 1), layer.crop_after[axis] = pick(0, 1);
  }
  layer.planar = pick(0, 1);

  assert(ortc_prepare_layer(&layer, &KERNELS_TO_CHECK, weights, bias, &host));
  assert(!ortc_measure_layer(&layer, inputs, &output.shape));
  const size_t planes = shape.batch * ortc_output_channels(&layer);
  output.data = random_floats(planes * output.shape.size[0] * output.shape.size[1]);
  if (!layer.planar) output.statistics = random_floats(2 * planes);
  assert(ortc_run_layer(&layer, inputs, &output, &host));
  for (int n = 0; n < shape.batch; n++) compare(&layer, weights, bias, inputs, &output, n);
  free(layer.weights);
  while (owned_count) free(owned[--owned_count]);
}

int main(int count, char** words) {
  const int layers = count > 1 ? atoi(words[1]) : 0;
  for (int i = 0; i < layers; i++) check_one_layer();
  printf("%d layers, %d lanes\n", layers, KERNELS_TO_CHECK.lanes);
}

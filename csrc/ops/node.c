#include "node.h"

#include <stdio.h>
#include <stdlib.h>

#include "host.h"

/* With these limits, no size overflows. rewrite/fastconv leaves larger nodes to the runtime. */
enum {
  MAX_CHANNELS = 1 << 16,
  MAX_KERNEL = 32,
  MAX_STRIDE = 8,
  MAX_BORDER = 1 << 20,
  MAX_POINT_WEIGHTS = 1 << 20,
};

enum { STEP_FIELDS = 5 };

static OrtStatus* require(const ortc_node* node, bool holds, const char* what) {
  if (holds) return NULL;
  char message[96];
  snprintf(message, sizeof message, "this fastconv node is malformed: check its %s", what);
  return node->api->CreateStatus(ORT_INVALID_GRAPH, message);
}

static OrtStatus* no_memory(const ortc_node* node) {
  return node->api->CreateStatus(ORT_FAIL, "there is not enough memory for fastconv's weights");
}

/* Reads up to `*count` integers, and sets `*count` to how many there were. */
static OrtStatus* read_list(const ortc_node* node, const OrtKernelInfo* info, const char* name,
                            int low, int high, int* values, size_t* count) {
  int64_t wide[3 + ORTC_MAX_STEPS * STEP_FIELDS];
  TRY(node->api->KernelInfoGetAttributeArray_int64(info, name, wide, count));
  for (size_t i = 0; i < *count; i++) {
    TRY(require(node, wide[i] >= low && wide[i] <= high, name));
    values[i] = (int)wide[i];
  }
  return NULL;
}

static OrtStatus* read_pair(const ortc_node* node, const OrtKernelInfo* info, const char* name,
                            int low, int high, int values[2]) {
  size_t count = 2;
  TRY(read_list(node, info, name, low, high, values, &count));
  return require(node, count == 2, name);
}

static OrtStatus* read_int(const ortc_node* node, const OrtKernelInfo* info, const char* name,
                           int low, int high, int* value) {
  int64_t wide;
  TRY(node->api->KernelInfoGetAttribute_int64(info, name, &wide));
  *value = (int)wide;
  return require(node, wide >= low && wide <= high, name);
}

/* The low and high limits, then each channel's scale, shift and slope unless it does nothing. */
static OrtStatus* read_map(const ortc_node* node, const OrtKernelInfo* info, const char* name,
                           size_t channels, float** memory, ortc_map* map) {
  size_t count = 0;
  TRY(node->api->KernelInfoGetAttributeArray_float(info, name, NULL, &count));
  if (count == 2) return NULL;
  TRY(require(node, count == 2 + 3 * channels, name));
  float* values = *memory = malloc(count * sizeof(float));
  if (!values) return no_memory(node);
  TRY(node->api->KernelInfoGetAttributeArray_float(info, name, values, &count));
  const float* scale = values + 2;
  *map = (ortc_map){NULL, scale, scale + channels, scale + 2 * channels, values[0], values[1]};
  return NULL;
}

/* Its channels, whether it is planar and normalized, and each step's kind, top, left, bottom,
 * right. */
static OrtStatus* read_source(ortc_node* node, const OrtKernelInfo* info, int index) {
  ortc_source* source = &node->layer.sources[index];
  int fields[3 + ORTC_MAX_STEPS * STEP_FIELDS];
  size_t count = sizeof fields / sizeof *fields;
  char name[24];
  snprintf(name, sizeof name, "source%d", index);
  TRY(read_list(node, info, name, -MAX_BORDER, MAX_BORDER, fields, &count));
  TRY(require(node, count % STEP_FIELDS == 3 && fields[0] > 0 && fields[0] <= MAX_CHANNELS, name));
  source->channels = fields[0], source->planar = fields[1], source->normalized = fields[2];
  for (const int* step = fields + 3; step < fields + count; step += STEP_FIELDS) {
    const int kind = step[0], least = kind == ORTC_ZEROS    ? -MAX_BORDER
                                      : kind == ORTC_REPEAT ? 1
                                                            : 0;
    TRY(require(node, kind >= ORTC_ZEROS && kind <= ORTC_REPEAT, name));
    for (int i = 1; i < STEP_FIELDS; i++) TRY(require(node, step[i] >= least, name));
    source->steps[source->step_count++] = (ortc_step){kind, {step[1], step[2]}, {step[3], step[4]}};
  }
  snprintf(name, sizeof name, "map%d", index);
  TRY(read_map(node, info, name, source->channels, &node->maps[index + 1], &source->map));
  return require(node, source->map.scale || !source->normalized, name);
}

static OrtStatus* read_sources(ortc_node* node, const OrtKernelInfo* info) {
  ortc_layer* layer = &node->layer;
  TRY(read_int(node, info, "sources", 1, ORTC_MAX_SOURCES, &layer->source_count));
  layer->sources = calloc(layer->source_count, sizeof(ortc_source));
  if (!layer->sources) return no_memory(node);
  size_t inputs, expected = node->first_source;
  int channels = 0;
  for (int i = 0; i < layer->source_count; i++) {
    TRY(read_source(node, info, i));
    if (channels == layer->inputs && layer->operation == ORTC_SUM) channels = 0;
    channels += layer->sources[i].channels;
    expected += 1 + layer->sources[i].normalized;
  }
  TRY(require(node, channels == layer->inputs, "channels"));
  TRY(node->api->KernelInfo_GetInputCount(info, &inputs));
  return require(node, inputs == expected, "inputs");
}

static OrtStatus* read_arithmetic(ortc_node* node, const OrtKernelInfo* info) {
  ortc_layer* layer = &node->layer;
  const bool convolves = layer->operation == ORTC_CONVOLVE, sums = layer->operation == ORTC_SUM;
  TRY(read_int(node, info, "in_channels", 1, MAX_CHANNELS, &layer->inputs));
  TRY(read_int(node, info, "out_channels", 1, MAX_CHANNELS, &layer->outputs));
  TRY(require(node, convolves || layer->inputs == layer->outputs, "out_channels"));
  TRY(read_pair(node, info, "kernel", 1, sums ? 1 : MAX_KERNEL, layer->kernel));
  TRY(read_int(node, info, "stride", 1, sums ? 1 : MAX_STRIDE, &layer->stride));
  TRY(read_int(node, info, "winograd", 0, convolves ? MAX_STRIDE : 0, &layer->winograd));
  int nested;
  TRY(read_int(node, info, "nested", 0, layer->winograd && layer->outputs % 16 == 0, &nested));
  layer->nested = nested;
  const int reach = (nested ? 3 * layer->winograd : 2 * layer->winograd + 1) * layer->stride;
  const bool fits = layer->kernel[0] <= reach && layer->kernel[1] <= reach;
  const int64_t step = layer->winograd * layer->stride, side = nested ? 1 : layer->winograd;
  const int64_t weights = step * step * layer->inputs * side * side * layer->outputs;
  return require(node, !layer->winograd || (fits && weights <= MAX_POINT_WEIGHTS), "winograd");
}

static OrtStatus* read_result(ortc_node* node, const OrtKernelInfo* info) {
  ortc_layer* layer = &node->layer;
  int planar;
  size_t outputs;
  TRY(read_map(node, info, "map", layer->outputs, &node->maps[0], &layer->map));
  TRY(read_int(node, info, "upscale", 1, layer->nested ? 1 : MAX_STRIDE, &layer->upscale));
  TRY(require(node, layer->outputs % (layer->upscale * layer->upscale) == 0, "upscale"));
  TRY(read_pair(node, info, "crop_before", 0, MAX_BORDER, layer->crop_before));
  TRY(read_pair(node, info, "crop_after", -MAX_BORDER, MAX_BORDER, layer->crop_after));
  TRY(read_int(node, info, "planar", 0, 1, &planar));
  TRY(node->api->KernelInfoGetAttribute_float(info, "epsilon", &layer->epsilon));
  TRY(node->api->KernelInfo_GetOutputCount(info, &outputs));
  layer->planar = planar, node->has_statistics = outputs == 2;
  return require(node, outputs == 1 || (outputs == 2 && !planar), "outputs");
}

static OrtStatus* read_constant(const ortc_node* node, const OrtKernelInfo* info, size_t index,
                                size_t rank, const int* expected, float** data) {
  int constant = 0;
  const OrtValue* value = NULL;
  int64_t dims[4];
  TRY(node->api->KernelInfoGetConstantInput_tensor(info, index, &constant, &value));
  TRY(require(node, constant && value, "weights and bias, which must be constants"));
  TRY(ortc_read_tensor(node->api, value, rank, dims, data));
  for (size_t i = 0; i < rank; i++) TRY(require(node, dims[i] == expected[i], "weights and bias"));
  return NULL;
}

/* Weights live as long as the session, so they stay out of its arena. */
static OrtStatus* lasting_host(const OrtApi* api, ortc_runtime_host* host) {
  OrtAllocator* allocator;
  TRY(api->GetAllocatorWithDefaultOptions(&allocator));
  *host = ortc_host_of(api, allocator, NULL);
  return NULL;
}

OrtStatus* ortc_read_node(ortc_node* node, const OrtKernelInfo* info) {
  ortc_layer* layer = &node->layer;
  const struct ortc_kernels* kernels = ortc_best_kernels();
  if (!kernels) return node->api->CreateStatus(ORT_EP_FAIL, "fastconv has no kernels for this CPU");
  node->first_source = layer->operation == ORTC_CONVOLVE ? 2 : 0;
  TRY(read_arithmetic(node, info));
  TRY(read_sources(node, info));
  TRY(read_result(node, info));
  float *weights = NULL, *bias = NULL;
  if (layer->operation == ORTC_CONVOLVE) {
    const int dims[4] = {layer->outputs, layer->inputs, layer->kernel[0], layer->kernel[1]};
    TRY(read_constant(node, info, 0, 4, dims, &weights));
    TRY(read_constant(node, info, 1, 1, dims, &bias));
  }
  ortc_runtime_host runtime;
  TRY(lasting_host(node->api, &runtime));
  return ortc_prepare_layer(layer, kernels, weights, bias, &runtime.host) ? NULL : no_memory(node);
}

void ortc_free_node(ortc_node* node) {
  ortc_runtime_host runtime;
  OrtStatus* failure = lasting_host(node->api, &runtime);
  if (failure) {
    node->api->ReleaseStatus(failure);
  } else {
    runtime.host.release(&runtime.host, node->layer.weights);
  }
  for (int i = 0; i <= ORTC_MAX_SOURCES; i++) free(node->maps[i]);
  free(node->layer.sources);
  free(node);
}

OrtStatus* ortc_read_tensor(const OrtApi* api, const OrtValue* value, size_t rank, int64_t* dims,
                            float** data) {
  ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  const int64_t* found = NULL;
  size_t found_rank = 0;
  if (value) TRY(api->GetTensorElementTypeAndShapeDataReference(value, &type, &found, &found_rank));
  if (type != ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT || found_rank != rank) {
    char message[96];
    snprintf(message, sizeof message, "expected a float32 tensor with %d axes, got one with %d",
             (int)rank, (int)found_rank);
    return api->CreateStatus(ORT_INVALID_ARGUMENT, message);
  }
  for (size_t i = 0; i < rank; i++) dims[i] = found[i];
  return api->GetTensorMutableData((OrtValue*)value, (void**)data);
}

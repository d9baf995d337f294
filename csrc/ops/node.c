#include "node.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host.h"

/* Each list follows an enum of layer.h. */
static const char* const MOVES[] = {"zeros", "reflect", "edge", "nearest", "linear", NULL};
static const char* const COORDINATES[] = {"asymmetric", "half_pixel", "pytorch_half_pixel",
                                          "align_corners", NULL};
static const char* const PADDINGS[] = {"explicit", "same_upper", "same_lower", NULL};
static const char* const STATISTICS[] = {"mean", "variance", "inverse_spread", NULL};
static const char* const ARGUMENTS[] = {"result", "operand", "constant", "slot", NULL};
static const char* const OPCODES[] = {
    "load",     "save",    "add",  "subtract", "subtract_from", "multiply", "divide", "divide_into",
    "at_least", "at_most", "leak", "sqrt",     "tanh",          "sigmoid",  "erf",    NULL};

static int read_tensor_index(const ortc_node* node, ortc_attributes* from, const char* name) {
  return ortc_read_int(from, name, ORTC_NO_TENSOR, (int)node->input_count - 1, ORTC_NO_TENSOR);
}

static ortc_activation read_activation(ortc_attributes* from, int channels) {
  const float* slope = ortc_read_floats(from, "slope", channels);
  const float low = ortc_read_float(from, "low", -INFINITY);
  return (ortc_activation){slope, low, ortc_read_float(from, "high", INFINITY)};
}

static void read_move(const ortc_node* node, ortc_attributes* from, ortc_move* move) {
  move->kind = ortc_read_word(from, "kind", MOVES);
  if (move->kind < ORTC_NEAREST) {
    const int least = move->kind == ORTC_ZEROS ? -ORTC_MAX_BORDER : 0;
    ortc_read_pair(from, "before", least, ORTC_MAX_BORDER, move->before);
    ortc_read_pair(from, "after", least, ORTC_MAX_BORDER, move->after);
    move->may_be_empty = ortc_read_int(from, "may_be_empty", 0, 1, 0);
    return;
  }
  move->coordinates = ortc_read_word(from, "coordinates", COORDINATES);
  move->sizes = read_tensor_index(node, from, "sizes");
  const float* scale = ortc_read_floats(from, "scale", 2);
  for (int axis = 0; axis < 2; axis++) {
    move->scale[axis] = scale ? scale[axis] : 1;
    ortc_require(from, move->scale[axis] > 0, "scale");
  }
}

static void read_map(const ortc_node* node, ortc_attributes* from, ortc_view* view) {
  ortc_map* map = &view->map;
  view->mean = view->gain = view->offset = ORTC_NO_TENSOR;
  if (!(map->scale = ortc_read_floats(from, "scale", view->channels))) return;
  map->shift = ortc_read_floats(from, "shift", view->channels);
  ortc_require(from, map->shift, "shift");
  map->activation = read_activation(from, view->channels);
  view->mean = read_tensor_index(node, from, "mean");
  view->gain = read_tensor_index(node, from, "gain");
  view->offset = read_tensor_index(node, from, "offset");
}

static void read_view(const ortc_node* node, ortc_attributes* from, ortc_view* view) {
  view->tensor = ortc_read_int(from, "tensor", 0, (int)node->input_count - 1, -1);
  view->planar = ortc_read_int(from, "planar", 0, 1, 0);
  view->channels = ortc_read_int(from, "channels", 1, ORTC_MAX_CHANNELS, 0);
  const int stored = ortc_read_int(from, "stored_channels", 1, ORTC_MAX_CHANNELS, view->channels);
  view->stored_channels = stored;
  view->picks = ortc_read_ints(from, "picks", view->channels, 0, stored - 1);
  view->first = ortc_read_int(from, "first", 0, view->picks ? 0 : stored - view->channels, 0);
  read_map(node, from, view);
  view->move_count = ortc_read_int(from, "move_count", 0, ORTC_MAX_MOVES, 0);
  for (int i = 0; i < view->move_count; i++) {
    const size_t entered = ortc_enter(from, "move", i);
    read_move(node, from, &view->moves[i]);
    const bool may_interpolate = i == 0 && !view->planar && !view->picks;
    ortc_require(from, view->moves[i].kind != ORTC_LINEAR || may_interpolate, "kind");
    ortc_leave(from, entered);
  }
}

static const ortc_view* read_views(const ortc_node* node, ortc_attributes* from, const char* name,
                                   int count) {
  ortc_view* views = ortc_own(from, count * sizeof *views);
  for (int i = 0; i < count && !from->failure; i++) {
    const size_t entered = ortc_enter(from, name, i);
    read_view(node, from, &views[i]);
    ortc_leave(from, entered);
  }
  return views;
}

static void read_constant(ortc_attributes* from, int index, int channels, ortc_constant* constant) {
  char name[24];
  snprintf(name, sizeof name, "constant%d", index);
  const int count = ortc_count_floats(from, name) > 1 ? channels : 1;
  const float* given = ortc_read_floats(from, name, count);
  ortc_require(from, given, name);
  char* memory = ortc_own(from, (count + ORTC_STRIP) * sizeof(float) + 64);
  if (!memory) return;
  float* values = (float*)(memory + -(uintptr_t)memory % 64); /* at the start of a cache line */
  for (int i = 0; i < count + ORTC_STRIP; i++) values[i] = given[i % count];
  *constant = (ortc_constant){count, values};
}

static int index_of(const char* word, const char* const* words) {
  for (int i = 0; words[i]; i++) {
    if (!strcmp(word, words[i])) return i;
  }
  return -1;
}

/* Such as "add operand 0;sigmoid;multiply result;". */
static bool parse_instructions(const char* text, ortc_program* program, ortc_instruction* all) {
  const int counts[] = {1, program->operand_count, program->constant_count, ORTC_MAX_VIEWS};
  for (const char* end; (end = strchr(text, ';')); text = end + 1) {
    char words[2][16] = {"", "result"};
    int index = 0;
    sscanf(text, "%15[a-z_] %15[a-z] %3d", words[0], words[1], &index);
    const int opcode = index_of(words[0], OPCODES), argument = index_of(words[1], ARGUMENTS);
    if (opcode < 0 || argument < 0 || index < 0 || index >= counts[argument] ||
        (opcode == ORTC_SAVE && argument != ORTC_SLOT) ||
        program->instruction_count == ORTC_MAX_INSTRUCTIONS) {
      return false;
    }
    all[program->instruction_count++] = (ortc_instruction){opcode, argument, index};
  }
  return !*text;
}

static void read_program(const ortc_node* node, ortc_attributes* from, int channels,
                         ortc_program* program) {
  const char* text = ortc_read_text(from, "instructions");
  if (!text) return;
  program->operand_count = ortc_read_int(from, "operand_count", 0, ORTC_MAX_VIEWS, 0);
  program->operands = read_views(node, from, "operand", program->operand_count);
  for (int i = 0; i < program->operand_count && !from->failure; i++) {
    const int own = program->operands[i].channels;
    ortc_require(from, own == 1 || own == channels, "operands");
  }
  program->constant_count = ortc_read_int(from, "constant_count", 0, ORTC_MAX_VIEWS, 0);
  ortc_constant* constants = ortc_own(from, program->constant_count * sizeof *constants);
  for (int i = 0; i < program->constant_count && constants; i++) {
    read_constant(from, i, channels, &constants[i]);
  }
  ortc_instruction* all = ortc_own(from, ORTC_MAX_INSTRUCTIONS * sizeof *all);
  program->constants = constants, program->instructions = all;
  ortc_require(from, all && parse_instructions(text, program, all), "instructions");
}

static void read_window(ortc_attributes* from, ortc_window* window) {
  ortc_read_pair(from, "kernel", 1, ORTC_MAX_KERNEL, window->kernel);
  ortc_read_pair(from, "stride", 1, ORTC_MAX_STRIDE, window->stride);
  ortc_read_pair(from, "dilation", 1, ORTC_MAX_DILATION, window->dilation);
  window->padding = ortc_read_word(from, "padding", PADDINGS);
  ortc_read_pair(from, "before", 0, ORTC_MAX_BORDER, window->before);
  ortc_read_pair(from, "after", 0, ORTC_MAX_BORDER, window->after);
  window->rounds_up = ortc_read_int(from, "rounds_up", 0, 1, 0);
  window->counts_padding = ortc_read_int(from, "counts_padding", 0, 1, 0);
}

/* What only the outermost layer may do with its result. */
static void read_output(const ortc_node* node, ortc_attributes* from, ortc_layer* layer) {
  layer->upscale = ortc_read_int(from, "upscale", 1, ORTC_MAX_STRIDE, 1);
  ortc_require(from, layer->outputs % (layer->upscale * layer->upscale) == 0, "upscale");
  ortc_require(from, layer->upscale == 1 || layer->groups == 1, "upscale");
  ortc_read_pair(from, "crop_before", 0, ORTC_MAX_BORDER, layer->crop_before);
  ortc_read_pair(from, "crop_after", 0, ORTC_MAX_BORDER, layer->crop_after);
  layer->residual = read_tensor_index(node, from, "residual");
  layer->planar = ortc_read_int(from, "planar", 0, 1, 0);
  layer->statistic_count = ortc_read_int(from, "statistic_count", 0, ORTC_MAX_STATISTICS, 0);
  for (int i = 0; i < layer->statistic_count; i++) {
    ortc_statistic* statistic = &layer->statistics[i];
    const size_t entered = ortc_enter(from, "statistic", i);
    statistic->kind = ortc_read_word(from, "kind", STATISTICS);
    statistic->group = ortc_read_int(from, "group", 1, ORTC_MAX_CHANNELS, 1);
    statistic->epsilon = ortc_read_float(from, "epsilon", 0);
    ortc_require(from, ortc_output_channels(layer) % statistic->group == 0, "group");
    ortc_leave(from, entered);
  }
}

/* NULL if the layer has none. */
static const float* read_weights(const ortc_node* node, ortc_attributes* from,
                                 const ortc_layer* layer) {
  const int index = read_tensor_index(node, from, "weights");
  if (index == ORTC_NO_TENSOR) return NULL;
  int is_constant = 0;
  const OrtValue* value = NULL;
  ortc_tensor weights = {.data = NULL};
  from->failure =
      node->api->KernelInfoGetConstantInput_tensor(from->info, index, &is_constant, &value);
  ortc_require(from, is_constant, "weights, which must be constants");
  if (!from->failure) from->failure = ortc_read_tensor(node->api, value, &weights);
  const int* kernel = layer->window.kernel;
  const int64_t dims[] = {layer->outputs, layer->inputs / layer->groups, kernel[0], kernel[1]};
  ortc_require(from, !memcmp(dims, weights.dims, sizeof dims), "weights");
  return weights.data;
}

/* Weights live as long as the session, so they stay out of its arena. */
static OrtStatus* lasting_host(const OrtApi* api, ortc_runtime_host* host) {
  OrtAllocator* allocator;
  TRY(api->GetAllocatorWithDefaultOptions(&allocator));
  *host = ortc_loading_host(api, allocator);
  return NULL;
}

static void prepare(const ortc_node* node, ortc_attributes* from, ortc_layer* layer) {
  const char* method = ortc_read_text(from, "method");
  ortc_parameters parameters = {.weights = read_weights(node, from, layer)};
  parameters.scale = ortc_read_floats(from, "scale", layer->outputs);
  parameters.bias = ortc_read_floats(from, "shift", layer->outputs);
  ortc_require(from, method && (parameters.weights || layer == node->layers), "method");
  ortc_runtime_host runtime;
  if (from->failure || (from->failure = lasting_host(node->api, &runtime))) return;
  const char* problem = ortc_prepare_layer(layer, ortc_best_kernels(), method,
                                           parameters.weights ? &parameters : NULL, &runtime.host);
  if (problem) from->failure = node->api->CreateStatus(ORT_FAIL, problem);
}

static void read_layer(ortc_node* node, ortc_attributes* from, int depth) {
  ortc_layer* layer = &node->layers[depth];
  layer->view_count =
      ortc_read_int(from, "view_count", depth == ORTC_MAX_DEPTH - 1, ORTC_MAX_VIEWS, 0);
  layer->views = read_views(node, from, "view", layer->view_count);
  if (from->failure) return;
  for (int i = 0; i < layer->view_count; i++) layer->inputs += layer->views[i].channels;
  if (!layer->view_count) {
    const size_t entered = ortc_enter(from, "inner", -1);
    read_layer(node, from, depth + 1);
    ortc_leave(from, entered);
    layer->inner = layer + 1, layer->inputs = layer->inner->outputs;
  }
  layer->outputs = ortc_read_int(from, "output_count", 1, ORTC_MAX_CHANNELS, 1);
  layer->groups = ortc_read_int(from, "groups", 1, ORTC_MAX_CHANNELS, 1);
  ortc_require(from, layer->inputs <= ORTC_MAX_CHANNELS, "views");
  ortc_require(from, layer->inputs % layer->groups + layer->outputs % layer->groups == 0, "groups");
  read_window(from, &layer->window);
  layer->square = ortc_read_int(from, "square", 1, ORTC_MAX_STRIDE, 1);
  layer->activation = read_activation(from, layer->outputs);
  layer->upscale = 1, layer->residual = ORTC_NO_TENSOR;
  if (depth == 0) read_output(node, from, layer);
  read_program(node, from, ortc_output_channels(layer), &layer->program);
  prepare(node, from, layer);
}

OrtStatus* ortc_read_node(ortc_node* node, const OrtKernelInfo* info) {
  const OrtApi* api = node->api;
  if (!ortc_best_kernels())
    return api->CreateStatus(ORT_EP_FAIL, "fastconv has no kernels for this CPU");
  size_t outputs;
  TRY(api->KernelInfo_GetInputCount(info, &node->input_count));
  TRY(api->KernelInfo_GetOutputCount(info, &outputs));
  ortc_attributes from = {.api = api, .info = info, .owned = &node->owned};
  read_layer(node, &from, 0);
  ortc_require(&from, outputs == 1 + (size_t)node->layers->statistic_count, "outputs");
  return from.failure;
}

void ortc_free_node(ortc_node* node) {
  ortc_runtime_host runtime;
  OrtStatus* failure = lasting_host(node->api, &runtime);
  if (failure) node->api->ReleaseStatus(failure);
  for (int i = 0; i < ORTC_MAX_DEPTH && !failure; i++) {
    runtime.host.release(&runtime.host, node->layers[i].packed);
  }
  ortc_free_owned(node->owned);
  free(node);
}

OrtStatus* ortc_read_tensor(const OrtApi* api, const OrtValue* value, ortc_tensor* tensor) {
  ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  const int64_t* dims = NULL;
  size_t rank = 0;
  if (value) TRY(api->GetTensorElementTypeAndShapeDataReference(value, &type, &dims, &rank));
  if (type != ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT || rank != 4) {
    char message[96];
    snprintf(message, sizeof message, "expected a float32 tensor with 4 axes, got one with %d",
             (int)rank);
    return api->CreateStatus(ORT_INVALID_ARGUMENT, message);
  }
  memcpy(tensor->dims, dims, sizeof tensor->dims);
  return api->GetTensorMutableData((OrtValue*)value, (void**)&tensor->data);
}

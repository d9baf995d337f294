/* The operators as the runtime sees them, and one run of a node. */
#include "fastconv.h"

#include <stdio.h>
#include <stdlib.h>

#include "host.h"
#include "node.h"

static OrtStatus* read_input(const ortc_node* node, OrtKernelContext* context, size_t index,
                             size_t rank, int64_t* dims, float** data) {
  const OrtValue* value = NULL;
  TRY(node->api->KernelContext_GetInput(context, index, &value));
  return ortc_read_tensor(node->api, value, rank, dims, data);
}

static OrtStatus* read_inputs(const ortc_node* node, OrtKernelContext* context,
                              ortc_tensor* inputs) {
  size_t index = node->first_source;
  for (int i = 0; i < node->layer.source_count; i++) {
    const ortc_source* source = &node->layer.sources[i];
    int64_t dims[4];
    inputs[i].statistics = NULL;
    TRY(read_input(node, context, index++, 4, dims, &inputs[i].data));
    const int64_t channels = dims[source->planar ? 1 : 3], *size = dims + (source->planar ? 2 : 1);
    inputs[i].shape = (ortc_shape){dims[0], {size[0], size[1]}};
    if (channels != source->channels) {
      char message[96];
      snprintf(message, sizeof message, "the input has %lld channels, where the model needs %d",
               (long long)channels, source->channels);
      return node->api->CreateStatus(ORT_INVALID_ARGUMENT, message);
    }
    if (!source->normalized) continue;
    TRY(read_input(node, context, index++, 3, dims, &inputs[i].statistics));
    if (dims[0] != inputs[i].shape.batch || dims[1] != 2 || dims[2] != channels) {
      return node->api->CreateStatus(ORT_INVALID_ARGUMENT, "the statistics are another tensor's");
    }
  }
  return NULL;
}

static OrtStatus* make_output(const ortc_node* node, OrtKernelContext* context, size_t index,
                              size_t rank, int64_t* dims, OrtValue** value, float** data) {
  TRY(node->api->KernelContext_GetOutput(context, index, dims, rank, value));
  return ortc_read_tensor(node->api, *value, rank, dims, data);
}

static OrtStatus* compute(void* kernel, OrtKernelContext* context) {
  const ortc_node* node = kernel;
  const OrtApi* api = node->api;
  ortc_tensor inputs[ORTC_MAX_SOURCES], output = {.statistics = NULL};
  TRY(read_inputs(node, context, inputs));
  const char* problem = ortc_measure_layer(&node->layer, inputs, &output.shape);
  if (problem) return api->CreateStatus(ORT_INVALID_ARGUMENT, problem);

  const int64_t batch = output.shape.batch, *size = output.shape.size;
  const int64_t channels = ortc_output_channels(&node->layer);
  int64_t nchw[] = {batch, channels, size[0], size[1]};
  int64_t nhwc[] = {batch, size[0], size[1], channels};
  int64_t statistics[] = {batch, 2, channels};
  OrtValue* value;
  TRY(make_output(node, context, 0, 4, node->layer.planar ? nchw : nhwc, &value, &output.data));
  ortc_ask_for_huge_pages(output.data, batch * channels * size[0] * size[1] * sizeof(float));
  if (node->has_statistics) {
    TRY(make_output(node, context, 1, 3, statistics, &value, &output.statistics));
  }

  OrtAllocator* allocator;
  const OrtMemoryInfo* where;
  TRY(api->GetTensorMemoryInfo(value, &where));
  TRY(api->KernelContext_GetAllocator(context, where, &allocator));
  const ortc_runtime_host runtime = ortc_host_of(api, allocator, context);
  const bool done = ortc_run_layer(&node->layer, inputs, &output, &runtime.host);
  api->ReleaseAllocator(allocator);
  return done ? NULL : api->CreateStatus(ORT_FAIL, "there is not enough memory for this layer");
}

typedef struct {
  OrtCustomOp op; /* first, so that its functions find the rest */
  const char* name;
  ortc_operation operation;
} operator_entry;

static OrtStatus* create(const OrtCustomOp* op, const OrtApi* api, const OrtKernelInfo* info,
                         void** kernel) {
  ortc_node* node = calloc(1, sizeof *node);
  if (!node) return api->CreateStatus(ORT_FAIL, "there is not enough memory for a node");
  node->api = api;
  node->layer.operation = ((const operator_entry*)op)->operation;
  OrtStatus* failure = ortc_read_node(node, info);
  if (failure) ortc_free_node(node);
  *kernel = failure ? NULL : node;
  return failure;
}

static void destroy(void* kernel) {
  if (kernel) ortc_free_node(kernel);
}

static const char* name_of(const OrtCustomOp* op) { return ((const operator_entry*)op)->name; }

/* Every operator takes and gives one or more float32 tensors, on the CPU. */
static const char* provider(const OrtCustomOp* op) { return (void)op, NULL; }
static size_t one_list(const OrtCustomOp* op) { return (void)op, 1; }
static int one(const OrtCustomOp* op) { return (void)op, 1; }

static ONNXTensorElementDataType floats(const OrtCustomOp* op, size_t index) {
  return (void)op, (void)index, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
}

static OrtCustomOpInputOutputCharacteristic variadic(const OrtCustomOp* op, size_t index) {
  return (void)op, (void)index, INPUT_OUTPUT_VARIADIC;
}

static OrtMemType memory_type(const OrtCustomOp* op, size_t index) {
  return (void)op, (void)index, OrtMemTypeDefault;
}

/* The version is the oldest runtime's, since the runtime gives create() the API of that version. */
#define OPERATOR                            \
  {                                         \
      .version = 24,                        \
      .GetName = name_of,                   \
      .GetExecutionProviderType = provider, \
      .GetInputTypeCount = one_list,        \
      .GetInputType = floats,               \
      .GetInputCharacteristic = variadic,   \
      .GetVariadicInputMinArity = one,      \
      .GetVariadicInputHomogeneity = one,   \
      .GetInputMemoryType = memory_type,    \
      .GetOutputTypeCount = one_list,       \
      .GetOutputType = floats,              \
      .GetOutputCharacteristic = variadic,  \
      .GetVariadicOutputMinArity = one,     \
      .GetVariadicOutputHomogeneity = one,  \
      .CreateKernelV2 = create,             \
      .KernelComputeV2 = compute,           \
      .KernelDestroy = destroy,             \
  }

static const operator_entry operators[] = {
    {OPERATOR, "FastConv", ORTC_CONVOLVE},
    {OPERATOR, "FastMaxPool", ORTC_MAXIMUM},
    {OPERATOR, "FastAveragePool", ORTC_AVERAGE},
    {OPERATOR, "FastSum", ORTC_SUM},
};

OrtStatus* ortc_add_fastconv(const OrtApi* api, OrtCustomOpDomain* domain) {
  for (size_t i = 0; i < sizeof operators / sizeof *operators; i++) {
    TRY(api->CustomOpDomain_Add(domain, &operators[i].op));
  }
  return NULL;
}

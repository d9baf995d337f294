/* The operators as the runtime sees them, and one run of a node. */
#include "fastconv.h"

#include <stdlib.h>

#include "host.h"
#include "node.h"
#include "workspace.h"

#define NO_MEMORY "there is not enough memory for this layer"

static OrtStatus* make_output(const OrtApi* api, OrtKernelContext* context, size_t index,
                              const int64_t dims[4], float** data) {
  OrtValue* value;
  ortc_tensor tensor;
  TRY(api->KernelContext_GetOutput(context, index, dims, 4, &value));
  TRY(ortc_read_tensor(api, value, &tensor));
  *data = tensor.data;
  return NULL;
}

static OrtStatus* run(const ortc_node* node, OrtKernelContext* context, ortc_tensor* tensors) {
  const OrtApi* api = node->api;
  const ortc_layer* layer = node->layers;
  for (size_t i = 0; i < node->input_count; i++) {
    const OrtValue* input = NULL;
    TRY(api->KernelContext_GetInput(context, i, &input));
    TRY(ortc_read_tensor(api, input, &tensors[i]));
  }
  ortc_shape shape;
  const char* problem = ortc_measure_layer(layer, tensors, &shape);
  if (problem) return api->CreateStatus(ORT_INVALID_ARGUMENT, problem);

  const int64_t batch = shape.batch, *size = shape.size, channels = ortc_output_channels(layer);
  const int64_t nchw[] = {batch, channels, size[0], size[1]};
  const int64_t nhwc[] = {batch, size[0], size[1], channels}, pixel[] = {batch, 1, 1, channels};
  float *output, *statistics[ORTC_MAX_STATISTICS];
  TRY(make_output(api, context, 0, layer->planar ? nchw : nhwc, &output));
  ortc_ask_for_huge_pages(output, batch * channels * size[0] * size[1] * sizeof(float));
  for (int i = 0; i < layer->statistic_count; i++) {
    TRY(make_output(api, context, 1 + i, pixel, &statistics[i]));
  }

  const ortc_runtime_host runtime = ortc_running_host(api, context);
  const bool done = ortc_run_layer(layer, tensors, output, statistics, &runtime.host);
  return done ? NULL : api->CreateStatus(ORT_FAIL, NO_MEMORY);
}

static OrtStatus* compute(void* kernel, OrtKernelContext* context) {
  const ortc_node* node = kernel;
  ortc_tensor* tensors = malloc(node->input_count * sizeof *tensors);
  OrtStatus* failure =
      tensors ? run(node, context, tensors) : node->api->CreateStatus(ORT_FAIL, NO_MEMORY);
  free(tensors);
  return failure;
}

/* The operators differ only in the name that profiles show. */
typedef struct {
  OrtCustomOp op; /* first, so that its functions find the rest */
  const char* name;
} operator_entry;

static OrtStatus* create(const OrtCustomOp* op, const OrtApi* api, const OrtKernelInfo* info,
                         void** kernel) {
  (void)op;
  ortc_node* node = calloc(1, sizeof *node);
  if (!node) return api->CreateStatus(ORT_FAIL, NO_MEMORY);
  node->api = api;
  OrtStatus* failure = ortc_read_node(node, info);
  if (failure) ortc_free_node(node);
  *kernel = failure ? NULL : node;
  return failure;
}

static void destroy(void* kernel) {
  if (kernel) ortc_free_node(kernel);
  ortc_trim_workspaces();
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
    {OPERATOR, "FastConv"},
    {OPERATOR, "FastMaxPool"},
    {OPERATOR, "FastAveragePool"},
    {OPERATOR, "FastPointwise"},
};

OrtStatus* ortc_add_fastconv(const OrtApi* api, OrtCustomOpDomain* domain) {
  for (size_t i = 0; i < sizeof operators / sizeof *operators; i++) {
    TRY(api->CustomOpDomain_Add(domain, &operators[i].op));
  }
  return NULL;
}

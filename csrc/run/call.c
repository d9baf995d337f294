#include "call.h"

Call* new_call(size_t inputs, size_t outputs) {
  Call* call = PyMem_Calloc(1, sizeof(Call) + 3 * (inputs + outputs) * sizeof(void*));
  if (!call) return (Call*)PyErr_NoMemory();
  call->input_names = (const char**)(call + 1);
  call->inputs = (OrtValue**)(call->input_names + inputs);
  call->owners = (PyObject**)(call->inputs + inputs);
  call->output_names = (const char**)(call->owners + inputs);
  call->outputs = (OrtValue**)(call->output_names + outputs);
  call->places = (const OrtMemoryInfo**)(call->outputs + outputs);
  return call;
}

/* Only an IoBinding can have the runtime allocate an output on a device. */
static OrtStatus* run_to_places(OrtSession* session, OrtRunOptions* options, const Call* call) {
  OrtIoBinding* binding = NULL;
  OrtAllocator* allocator = NULL;
  OrtValue** outputs = NULL;
  size_t count = 0;
  OrtStatus* status = ort->CreateIoBinding(session, &binding);
  for (size_t i = 0; !status && i < call->input_count; i++) {
    status = ort->BindInput(binding, call->input_names[i], call->inputs[i]);
  }
  for (size_t i = 0; !status && i < call->output_count; i++) {
    status = ort->BindOutputToDevice(binding, call->output_names[i], call->places[i]);
  }
  if (!status) status = ort->SynchronizeBoundInputs(binding);
  if (!status) status = ort->RunWithBinding(session, options, binding);
  if (!status) status = ort->GetAllocatorWithDefaultOptions(&allocator);
  if (!status) status = ort->GetBoundOutputValues(binding, allocator, &outputs, &count);
  for (size_t i = 0; !status && i < count; i++) call->outputs[i] = outputs[i];
  if (!status) allocator->Free(allocator, outputs);
  ort->ReleaseIoBinding(binding);
  return status;
}

OrtStatus* make_call(OrtSession* session, OrtRunOptions* options, const Call* call) {
  if (call->binding) return ort->RunWithBinding(session, options, call->binding);
  if (call->to_devices) return run_to_places(session, options, call);
  return ort->Run(session, options, call->input_names, (const OrtValue* const*)call->inputs,
                  call->input_count, call->output_names, call->output_count, call->outputs);
}

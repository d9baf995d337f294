/* The few CUDA functions that must do more than return 0 for the runtime's CUDA provider to work.
 *
 * No kernel runs. Memory and copies are real, and a captured graph replays its copies. A device
 * pointer is a host pointer with a high bit set, so that reading one on the host crashes.
 * STAND_IN_DRIVER is the CUDA version that the driver supports, and STAND_IN_GPUS the device count.
 * With STAND_IN_FULL, another process has all of the memory.
 * Work that `stand_in_queue` puts on a stream is done only when something waits for the device.
 * A function leaves out the last of its parameters where it has no use for them.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK, OUT_OF_MEMORY = 2, NOT_INITIALIZED };
enum { INSUFFICIENT_DRIVER = 35, NO_DEVICE = 100, INVALID_DEVICE = 101 };
enum { CUDA_13 = 13000, MEMORY = 1 << 30 };
#define DEVICE_BIT ((uintptr_t)1 << 62)

/* A function that gives one value. */
#define GIVES(name, type, value) \
  int name(type* result) {       \
    *result = value;             \
    return OK;                   \
  }

/* Read by the tests. */
size_t stand_in_allocations, stand_in_replays, stand_in_host_copies, stand_in_stream;

static void* host(const void* pointer) { return (void*)((uintptr_t)pointer & ~DEVICE_BIT); }

static int setting(const char* name, int otherwise) {
  return getenv(name) ? atoi(getenv(name)) : otherwise;
}

/* Every function that creates a stream, an event or a library's handle calls this one. */
GIVES(stand_in_create, void*, malloc(1))

/* The driver and its devices */

static _Thread_local int current_device;

GIVES(cuDriverGetVersion, int, setting("STAND_IN_DRIVER", CUDA_13))
GIVES(cudaDriverGetVersion, int, setting("STAND_IN_DRIVER", CUDA_13))
GIVES(cudaRuntimeGetVersion, int, CUDA_13)
GIVES(cuDeviceGetCount, int, setting("STAND_IN_GPUS", 2))
GIVES(cudaGetDevice, int, current_device)

int cuDeviceGetName(char* name) {
  strcpy(name, "stand-in");
  return OK;
}

int cudaGetDeviceCount(int* count) {
  static pid_t first;
  if (!first) first = getpid();
  if (first != getpid()) return NOT_INITIALIZED;
  if (setting("STAND_IN_DRIVER", CUDA_13) < CUDA_13) return INSUFFICIENT_DRIVER;
  cuDeviceGetCount(count);
  return *count ? OK : NO_DEVICE;
}

int cudaSetDevice(int device) {
  int count, status = cudaGetDeviceCount(&count);
  if (status) return status;
  if (setting("STAND_IN_FULL", 0)) return OUT_OF_MEMORY;
  if (device < 0 || device >= count) return INVALID_DEVICE;
  current_device = device;
  return OK;
}

/* The layout differs between releases, so the name is followed by one value for every limit. */
int cudaGetDeviceProperties(int* properties) {
  for (int i = 0; i < 200; i++) properties[i] = 1024;
  return cuDeviceGetName((char*)properties);
}

int cudaGetDeviceProperties_v2(int* properties) { return cudaGetDeviceProperties(properties); }

const char* cudaGetErrorString(int status) {
  switch (status) {
    case OUT_OF_MEMORY: return "out of memory";
    case NOT_INITIALIZED: return "initialization error";
    case INSUFFICIENT_DRIVER: return "CUDA driver version is insufficient for CUDA runtime version";
    case NO_DEVICE: return "no CUDA-capable device is detected";
    case INVALID_DEVICE: return "invalid device ordinal";
    default: return "unknown error";
  }
}

/* Memory */

int cudaMemGetInfo(size_t* available, size_t* total) {
  *available = *total = MEMORY;
  return OK;
}

int cudaMallocHost(void** pointer, size_t size) {
  *pointer = calloc(size, 1);
  return OK;
}

int cudaFreeHost(void* pointer) {
  free(pointer);
  return OK;
}

int cudaMalloc(void** pointer, size_t size) {
  if (size > MEMORY) return OUT_OF_MEMORY;
  *pointer = (void*)((uintptr_t)calloc(size, 1) | DEVICE_BIT);
  stand_in_allocations++;
  return OK;
}

int cudaFree(void* pointer) {
  if (pointer) stand_in_allocations--;
  return cudaFreeHost(host(pointer));
}

/* Copies, and graphs of them */

typedef struct Copy {
  void *target, *source;
  size_t size;
  struct Copy* next;
} Copy;

static _Thread_local Copy *graph_start, *graph_end; /* the start is an empty Copy */

int cudaMemcpy(void* target, void* source, size_t size) {
  if (target == host(target) || source == host(source)) stand_in_host_copies++;
  memmove(host(target), host(source), size);
  return OK;
}

int cudaMemcpyAsync(void* target, void* source, size_t size, int kind, size_t stream) {
  stand_in_stream = stream;
  if (!graph_end) return cudaMemcpy(target, source, size);
  graph_end = graph_end->next = malloc(sizeof(Copy));
  *graph_end = (Copy){target, source, size, NULL};
  return OK;
}

static Copy queued;

void stand_in_queue(void* target, void* source, size_t size) {
  queued = (Copy){target, source, size, NULL};
}

int cudaDeviceSynchronize(void) {
  if (queued.size) memmove(host(queued.target), host(queued.source), queued.size);
  queued.size = 0;
  return OK;
}

int cudaStreamIsCapturing(void* stream, int* status) {
  *status = graph_end != NULL;
  return OK;
}

int cudaStreamBeginCapture(void) {
  graph_start = graph_end = calloc(1, sizeof(Copy));
  return OK;
}

int cudaStreamEndCapture(void* stream, Copy** graph) {
  *graph = graph_start;
  graph_end = NULL;
  return OK;
}

int cudaGraphInstantiate(Copy** executable, Copy* graph) {
  *executable = graph;
  return OK;
}

int cudaGraphLaunch(Copy* graph) {
  for (Copy* c = graph->next; c; c = c->next) cudaMemcpy(c->target, c->source, c->size);
  stand_in_replays++;
  return OK;
}

/* cuDNN, which loads but knows no way to do a convolution */

size_t cudnnGetVersion(void) { return 91000; }
const char* cudnnGetErrorString(void) { return "stand-in"; }
int cudnnBackendCreateDescriptor(int type, void** descriptor) {
  return stand_in_create(descriptor);
}

int cudnnBackendGetAttribute(void* descriptor, int name, int type, int64_t room, int64_t* count) {
  if (count) *count = 0;
  return OK;
}

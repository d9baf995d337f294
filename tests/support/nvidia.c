/* The few CUDA functions that must do more than return 0 for the runtime's CUDA provider to work.
 *
 * No kernel runs. Memory and copies are real, and a captured graph replays its copies. A device
 * pointer is a host pointer with a high bit set, so that reading one on the host crashes.
 * STAND_IN_DRIVER is the CUDA version that the driver supports, and STAND_IN_GPUS the device count.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { OUT_OF_MEMORY = 2, INSUFFICIENT_DRIVER = 35, NO_DEVICE = 100, INVALID_DEVICE = 101 };
#define DEVICE_BIT ((uintptr_t)1 << 62)

int stand_in_allocations, stand_in_replays; /* read by the tests */

static void *host(const void *pointer) { return (void *)((uintptr_t)pointer & ~DEVICE_BIT); }

static int setting(const char *name, int otherwise) {
    return getenv(name) ? atoi(getenv(name)) : otherwise;
}

/* The driver and its devices */

static _Thread_local int current_device;

int cuDriverGetVersion(int *version) { return *version = setting("STAND_IN_DRIVER", 13000), 0; }
int cudaDriverGetVersion(int *version) { return cuDriverGetVersion(version); }
int cudaRuntimeGetVersion(int *version) { return *version = 13000, 0; }
int cudaGetDevice(int *device) { return *device = current_device, 0; }

int cudaGetDeviceCount(int *count) {
    if (setting("STAND_IN_DRIVER", 13000) < 13000) return INSUFFICIENT_DRIVER;
    return (*count = setting("STAND_IN_GPUS", 2)) ? 0 : NO_DEVICE;
}

int cudaSetDevice(int device) {
    int count, status = cudaGetDeviceCount(&count);
    if (status || device < 0 || device >= count) return status ? status : INVALID_DEVICE;
    return current_device = device, 0;
}

const char *cudaGetErrorString(int status) {
    switch (status) {
    case OUT_OF_MEMORY: return "out of memory";
    case INSUFFICIENT_DRIVER: return "CUDA driver version is insufficient for CUDA runtime version";
    case NO_DEVICE: return "no CUDA-capable device is detected";
    case INVALID_DEVICE: return "invalid device ordinal";
    default: return "unknown error";
    }
}

/* The layout differs between releases, so the name is followed by one value for every limit. */
int cudaGetDeviceProperties(int *properties, int device) {
    (void)device;
    for (int i = 0; i < 200; i++) properties[i] = 1024;
    strcpy((char *)properties, "stand-in");
    return 0;
}
int cudaGetDeviceProperties_v2(int *properties, int device) {
    return cudaGetDeviceProperties(properties, device);
}

/* Memory */

int cudaMemGetInfo(size_t *available, size_t *total) { return *available = *total = 1 << 30, 0; }
int cudaMallocHost(void **pointer, size_t size) { return *pointer = calloc(size, 1), 0; }
int cudaFreeHost(void *pointer) { return free(pointer), 0; }

int cudaMalloc(void **pointer, size_t size) {
    if (size > 1 << 30) return OUT_OF_MEMORY;
    *pointer = (void *)((uintptr_t)calloc(size, 1) | DEVICE_BIT);
    return stand_in_allocations++, 0;
}

int cudaFree(void *pointer) { return stand_in_allocations -= !!pointer, free(host(pointer)), 0; }

/* Copies, and graphs of them */

typedef struct Copy {
    void *target, *source;
    size_t size;
    struct Copy *next;
} Copy;

static _Thread_local Copy *captured, **capture_end;

int cudaMemcpy(void *target, void *source, size_t size) {
    return memmove(host(target), host(source), size), 0;
}

int cudaMemcpyAsync(void *target, void *source, size_t size) {
    if (!capture_end) return cudaMemcpy(target, source, size);
    *capture_end = malloc(sizeof(Copy));
    **capture_end = (Copy){target, source, size, NULL};
    return capture_end = &(*capture_end)->next, 0;
}

int cudaStreamIsCapturing(void *stream, int *status) { return (void)stream, *status = !!capture_end, 0; }
int cudaStreamBeginCapture(void) { return captured = calloc(1, sizeof(Copy)), capture_end = &captured->next, 0; }
int cudaStreamEndCapture(void *stream, Copy **graph) { return (void)stream, capture_end = NULL, *graph = captured, 0; }
int cudaGraphInstantiate(Copy **executable, Copy *graph) { return *executable = graph, 0; }

int cudaGraphLaunch(Copy *graph) {
    for (Copy *copy = graph->next; copy; copy = copy->next) cudaMemcpy(copy->target, copy->source, copy->size);
    return stand_in_replays++, 0;
}

/* Every function that creates a stream, an event or a library's handle is this one. */
int stand_in_create(void **handle) { return *handle = malloc(1), 0; }

size_t cudnnGetVersion(void) { return 91000; }
const char *cudnnGetErrorString(void) { return "stand-in"; }

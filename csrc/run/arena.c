#include "arena.h"

#include "sync.h"

#define DWARFING_FACTOR 256
#define MEASURE_EVERY 0.002 /* seconds; asking is slow, and a run that grows it much is slower */

Arena open_arena(OrtSession* session, const OrtMemoryInfo* host) {
  Arena arena = {0};
  discard(ort->CreateAllocator(session, host, &arena.allocator));
  return arena;
}

static size_t measure(OrtAllocator* allocator) {
  OrtKeyValuePairs* statistics = NULL;
  discard(ort->AllocatorGetStats(allocator, &statistics));
  if (!statistics) return 0;
  const char* total = ort->GetKeyValue(statistics, "TotalAllocated");
  const size_t size = total ? strtoull(total, NULL, 10) : 0;
  ort->ReleaseKeyValuePairs(statistics);
  return size;
}

bool dwarfs(Arena* arena, size_t bytes) {
  const double now = monotonic_seconds();
  if (arena->allocator && now - arena->measured_at > MEASURE_EVERY) {
    arena->size = measure(arena->allocator);
    arena->measured_at = now;
  }
  return arena->size / DWARFING_FACTOR > bytes;
}

/* Only a run can shrink an arena, but one without inputs that is stopped from the start will do. */
static void shrink(OrtSession* session, const char* output_name) {
  OrtRunOptions* options = NULL;
  OrtValue* output = NULL;
  discard(ort->CreateRunOptions(&options));
  if (!options) return;
  discard(ort->AddRunConfigEntry(options, "memory.enable_memory_arena_shrinkage", "cpu:0"));
  discard(ort->RunOptionsSetRunLogSeverityLevel(options, ORT_LOGGING_LEVEL_FATAL));
  discard(ort->RunOptionsSetTerminate(options));
  discard(ort->Run(session, options, NULL, NULL, 0, &output_name, 1, &output));
  ort->ReleaseValue(output);
  ort->ReleaseRunOptions(options);
}

void close_arena(Arena* arena, OrtSession* session) {
  if (!arena->allocator) return;
  if (arena->shared_output) shrink(session, arena->shared_output);
  ort->ReleaseAllocator(arena->allocator);
  arena->allocator = NULL;
}

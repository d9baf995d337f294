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

void close_arena(Arena* arena) {
  OrtAllocator* allocator = arena->allocator;
  if (!allocator) return;
  if (allocator->version >= 25 && allocator->Shrink) discard(allocator->Shrink(allocator));
  ort->ReleaseAllocator(allocator);
  arena->allocator = NULL;
}

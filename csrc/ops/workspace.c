#include "workspace.h"

#include <stdint.h>
#include <stdlib.h>

#include "kernels/compiler.h"

enum { SHELVES = 64, LINE_BYTES = 64, MOST_KEPT = 8 << 20 };

/* It lies right ahead of the memory. */
typedef struct {
  void* allocation;
  size_t bytes;
} header;

/* Each thread has a shelf, in a cache line of its own. To share one with another thread is slower,
 * but safe. */
static struct {
  _Alignas(LINE_BYTES) void* memory;
} shelves[SHELVES];

static void** own_shelf(void) {
  static long threads;
  static ORTC_THREAD_LOCAL unsigned long number;
  if (!number) number = ORTC_COUNT(&threads);
  return &shelves[number % SHELVES].memory;
}

static header* header_of(void* memory) { return (header*)memory - 1; }

static void discard(void* memory) {
  if (memory) free(header_of(memory)->allocation);
}

void* ortc_borrow_workspace(size_t bytes) {
  void* memory = ORTC_SWAP(own_shelf(), NULL);
  if (memory && header_of(memory)->bytes >= bytes) return memory;
  discard(memory);
  char* allocation = malloc(bytes + 2 * LINE_BYTES);
  if (!allocation) return NULL;
  memory = allocation + 2 * LINE_BYTES - (uintptr_t)allocation % LINE_BYTES;
  *header_of(memory) = (header){allocation, bytes};
  return memory;
}

void ortc_return_workspace(void* memory) {
  discard(header_of(memory)->bytes > MOST_KEPT ? memory : ORTC_SWAP(own_shelf(), memory));
}

void ortc_trim_workspaces(void) {
  for (int i = 0; i < SHELVES; i++) discard(ORTC_SWAP(&shelves[i].memory, NULL));
}

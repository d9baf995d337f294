/* A session's pool of host memory. One output that lives in it keeps all of it alive. */
#pragma once
#include "process.h"

/* Up to this many bytes, copying an output out of the arena is as quick as sharing it. */
#define ALWAYS_COPIED 4096

typedef struct {
  OrtAllocator* allocator; /* NULL if the session has none */
  size_t size;
  double measured_at;
  const char* shared_output; /* the name of one that may still live in it, or NULL */
} Arena;

Arena open_arena(OrtSession* session, const OrtMemoryInfo* host);
/* Whether outputs of so many bytes in all are so small a part of it that they are worth copying. */
bool dwarfs(Arena* arena, size_t bytes);
/* Before the session's release: gives back the blocks in which no output lives. */
void close_arena(Arena* arena, OrtSession* session);

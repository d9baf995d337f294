/* Memory that a thread uses again from layer to layer. From the runtime's arena it would get what
 * another core wrote last, and wait for each line to come over. */
#pragma once
#include <stddef.h>

/* Aligned to a cache line, or NULL if there is no more. */
void* ortc_borrow_workspace(size_t bytes);
void ortc_return_workspace(void* memory);

/* Frees all that is not borrowed. */
void ortc_trim_workspaces(void);

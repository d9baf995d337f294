/* Which stored pixel a layer sees at each place, after a source's steps. */
#pragma once
#include "layer.h"

/* Fills `indices` for the first `count` rows or columns (`axis` 0 or 1) of a source that is stored
 * with `size` of them. Zero padding, and all that lies past the end, is -1. */
void ortc_trace_source(const ortc_source* source, int axis, int64_t size, bool broadcast,
                       int32_t* indices, int64_t count);

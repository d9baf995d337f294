/* Which stored pixel a layer sees at each place, after a source's steps. */
#pragma once
#include "layer.h"

/* Fills `indices` for the first `count` rows or columns (`axis` 0 or 1) of a source that is stored
 * with `size` of them. Zero padding is -1. So is all that lies past the end, unless the last row
 * or column `extends` there. */
void ortc_trace_source(const ortc_source* source, int axis, int64_t size, bool extends,
                       int32_t* indices, int64_t count);

/* Which memory to fetch while a block is computed. It need only be roughly right. */
#pragma once
#include "pass.h"

/* Notes the output and the operands of `part`, and the input of the one after it. */
void ortc_look_ahead(const ortc_pass* pass, const ortc_part* part, const ortc_part* next,
                     float* output, ortc_upcoming* upcoming);

/* Python sees Ctrl-C only between bytecodes, so a handler in front of its own stops the run. */
#pragma once
#include "process.h"

typedef enum {
  CTRL_C_NOT_OURS, /* ignored, fatal, or another thread's business */
  CTRL_C_RAISES,   /* Python's default: KeyboardInterrupt */
  CTRL_C_HANDLED,  /* by a function of the program's, which may or may not raise */
} CtrlC;

int import_signal_module(void);
CtrlC effect_of_ctrl_c(void);

/* Makes Ctrl-C stop the run that uses `options`, or none. Returns the ones watched before. */
OrtRunOptions* stop_on_interrupt(OrtRunOptions* options);
/* Whether Ctrl-C stopped a run since this was last asked. */
bool take_interrupt(void);

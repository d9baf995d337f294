/* Stops runs at their deadlines, from a thread that never runs Python code. */
#pragma once
#include "process.h"

typedef struct Deadline {
  struct Deadline* next;
  OrtRunOptions* options;
  double time;
  bool passed;
} Deadline;

void reset_watchdog(void);
int watch_deadline(Deadline* deadline, OrtRunOptions* options, double seconds);
/* Returns whether the deadline passed. */
bool unwatch_deadline(Deadline* deadline);

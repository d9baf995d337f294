/* A lock with a condition, and a clock, for threads that must not need the GIL. */
#pragma once

#ifdef _WIN32
#include <windows.h>
typedef struct {
  SRWLOCK lock;
  CONDITION_VARIABLE changed;
} Monitor;
#else
#include <pthread.h>
typedef struct {
  pthread_mutex_t lock;
  pthread_cond_t changed;
} Monitor;
#endif

/* Also makes a monitor usable again in a forked child, whoever held it. */
void monitor_init(Monitor* monitor);
void monitor_enter(Monitor* monitor);
void monitor_leave(Monitor* monitor);
void monitor_notify_all(Monitor* monitor);
/* Leaves the monitor for up to `seconds`. It can return early for no reason. */
void monitor_wait(Monitor* monitor, double seconds);

double monotonic_seconds(void);

#include "sync.h"

#include <math.h>
#include <time.h>

#define LONGEST_WAIT 3600.0 /* so that any number of seconds fits the system's types */

#ifdef _WIN32
void monitor_init(Monitor* monitor) {
  InitializeSRWLock(&monitor->lock);
  InitializeConditionVariable(&monitor->changed);
}

void monitor_enter(Monitor* monitor) { AcquireSRWLockExclusive(&monitor->lock); }
void monitor_leave(Monitor* monitor) { ReleaseSRWLockExclusive(&monitor->lock); }
void monitor_notify_all(Monitor* monitor) { WakeAllConditionVariable(&monitor->changed); }

void monitor_wait(Monitor* monitor, double seconds) {
  const DWORD milliseconds = (DWORD)ceil(fmin(seconds, LONGEST_WAIT) * 1e3);
  SleepConditionVariableSRW(&monitor->changed, &monitor->lock, milliseconds, 0);
}

double monotonic_seconds(void) {
  LARGE_INTEGER ticks, frequency;
  QueryPerformanceCounter(&ticks);
  QueryPerformanceFrequency(&frequency);
  return (double)ticks.QuadPart / (double)frequency.QuadPart;
}

#else
void monitor_init(Monitor* monitor) {
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
#ifndef __APPLE__
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
#endif
  pthread_mutex_init(&monitor->lock, NULL);
  pthread_cond_init(&monitor->changed, &attributes);
  pthread_condattr_destroy(&attributes);
}

void monitor_enter(Monitor* monitor) { pthread_mutex_lock(&monitor->lock); }
void monitor_leave(Monitor* monitor) { pthread_mutex_unlock(&monitor->lock); }
void monitor_notify_all(Monitor* monitor) { pthread_cond_broadcast(&monitor->changed); }

static struct timespec to_timespec(double seconds) {
  return (struct timespec){(time_t)seconds, (long)((seconds - floor(seconds)) * 1e9)};
}

void monitor_wait(Monitor* monitor, double seconds) {
  seconds = fmin(seconds, LONGEST_WAIT);
#ifdef __APPLE__
  const struct timespec duration = to_timespec(seconds);
  pthread_cond_timedwait_relative_np(&monitor->changed, &monitor->lock, &duration);
#else
  const struct timespec end = to_timespec(monotonic_seconds() + seconds);
  pthread_cond_timedwait(&monitor->changed, &monitor->lock, &end);
#endif
}

double monotonic_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
#endif

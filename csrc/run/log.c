#include "log.h"

#include <string.h>

#include "sync.h"

#define MOST_MESSAGES 100000 /* a long loop at the DEBUG level would fill the memory */
#define TEXTS 4

typedef struct Message {
  struct Message* next;
  unsigned long thread; /* 0 for one of the runtime's own */
  double time;
  void* key;
  int severity;
  const char* texts[TEXTS]; /* these lie behind the struct */
} Message;

static PyObject* handler;
static Monitor queue; /* guards the rest */
static Message *first, **end;
static volatile size_t waiting;
static size_t dropped;

void reset_logs(void) {
  monitor_init(&queue);
  first = NULL;
  end = &first;
  waiting = dropped = 0;
}

/* The OrtLoggingFunction. */
static void enqueue(void* key, OrtLoggingLevel severity, const char* category,
                    const char* logger_id, const char* location, const char* text) {
  const char* texts[TEXTS] = {category, logger_id, location, text};
  size_t size = sizeof(Message);
  for (int i = 0; i < TEXTS; i++) size += strlen(texts[i] ? texts[i] : "") + 1;
  Message* message = waiting < MOST_MESSAGES ? malloc(size) : NULL;
  if (message) {
    *message = (Message){.time = monotonic_seconds(), .key = key, .severity = severity};
    if (PyGILState_GetThisThreadState()) message->thread = PyThread_get_thread_ident();
    char* room = (char*)(message + 1);
    for (int i = 0; i < TEXTS; i++) {
      message->texts[i] = strcpy(room, texts[i] ? texts[i] : "");
      room += strlen(room) + 1;
    }
  }
  monitor_enter(&queue);
  if (message) {
    *end = message;
    end = &message->next;
    waiting++;
  } else {
    dropped++;
  }
  monitor_leave(&queue);
}

/* Another Python thread delivers its own, or its call could return before they are out.
 * It has a second to do so, since it may never call again. */
static bool is_ours(const Message* message, double now) {
  return !message->thread || message->thread == PyThread_get_thread_ident() ||
         now - message->time > 1;
}

static Message* take_ours(size_t* lost) {
  Message *taken = NULL, **taken_end = &taken;
  const double now = monotonic_seconds();
  monitor_enter(&queue);
  for (end = &first; *end;) {
    Message* message = *end;
    if (is_ours(message, now)) {
      *end = message->next;
      *taken_end = message;
      taken_end = &message->next;
      waiting--;
    } else {
      end = &message->next;
    }
  }
  *taken_end = NULL;
  *lost = dropped;
  dropped = 0;
  monitor_leave(&queue);
  return taken;
}

static int deliver(void* key, int severity, const char* const* texts) {
  PyObject* result = PyObject_CallFunction(handler, "niyyyy", (Py_ssize_t)key, severity, texts[0],
                                           texts[1], texts[2], texts[3]);
  Py_XDECREF(result);
  return result ? 0 : -1;
}

int deliver_logs(void) {
  if (!waiting) return 0;
  size_t lost;
  int result = 0;
  for (Message *next, *message = take_ours(&lost); message; message = next) {
    if (result == 0) result = deliver(message->key, message->severity, message->texts);
    next = message->next;
    free(message);
  }
  if (!lost || result < 0) return result;
  char note[80];
  snprintf(note, sizeof note, "%zu more messages of one call were dropped", lost);
  return deliver(NULL, ORT_LOGGING_LEVEL_WARNING, (const char*[]){"ortc", "", "", note});
}

PyObject* set_log_handler(PyObject* Py_UNUSED(module), PyObject* callable) {
  handler = Py_NewRef(callable);
  return PyLong_FromVoidPtr((void*)enqueue);
}

/* A session's inputs and outputs: from a dict of feeds into a call, and from it into a dict.
 *
 * An array that fits its input goes in as it is, and a numeric tensor comes out as an array.
 * Every other value, and the wording of every error, is left to runtime/signature.py. */
#pragma once
#include "arena.h"
#include "call.h"
#include "values.h"

/* An input or output. The pointers are borrowed from Ports.descriptions. */
typedef struct {
  PyObject* name;
  const char* c_name;
  PyArray_Descr* dtype; /* NULL when Python converts every value */
  int element;
  const int64_t* dims; /* -1 where free; NULL when the rank is unknown */
  Py_ssize_t rank;
  int required;
  OrtValue* spare; /* the last run's tensor; its memory may be gone, so it is only compared */
} Port;

typedef struct {
  PyObject *signature, *descriptions;
  Port *inputs, *outputs;
  size_t input_count, output_count;
} Ports;

/* What a run is to give back. _run.pyi describes both fields. */
typedef struct {
  PyObject *selection, *kept;
} Wanted;

/* Call free_ports even if this fails. */
int parse_ports(Ports* ports, PyObject* signature, PyObject* descriptions, size_t input_count);
void free_ports(Ports* ports);
/* Calls a method of the signature that raises. */
int refuse(const Ports* ports, const char* method, PyObject* culprit);
/* Lets the signature put a clearer exception in place of the one that a run has set. */
void explain_failure(const Ports* ports, const Call* call);

/* NULL on failure. */
Call* call_from_feeds(const Ports* ports, PyObject* feeds, Wanted wanted);
PyObject* collect_outputs(const Ports* ports, Call* call, Wanted wanted, Arena* arena,
                          PyObject* runner);
/* Frees a call from call_from_feeds, with the values that it still has. */
void free_call(const Ports* ports, Call* call);

/* Reading a view, in one run of a layer. */
#pragma once
#include "geometry.h"

typedef struct {
  const ortc_view* view;
  float* data;
  ortc_shape shape; /* of the tensor */
  bool resamples;   /* so that few of its pixels have their stored neighbours */
  int32_t* indices[2];
  float* fractions[2];
  float* maps; /* [batch][3][channels] of mean, scale and shift, where a run computes them */
} ortc_reader;

/* False if memory ran out. Close it in either case. */
bool ortc_open_reader(ortc_reader* reader, const ortc_view* view, const ortc_tensor* tensors,
                      const ortc_places places[2]);
void ortc_close_reader(ortc_reader* reader);

/* From the place `corner`, at `count` of the view's channels from `first` on. */
ortc_sight ortc_look(const ortc_reader* reader, int64_t picture, const int64_t corner[2], int first,
                     int count);

/* Whether so many pixels are stored just as they are seen, as NHWC. If so, this finds them. */
bool ortc_find_in_place(const ortc_sight* sight, int rows, int columns, ortc_pixels* found);

void ortc_read(const ortc_kernels* kernels, ortc_pixels to, const ortc_reader* reader,
               const ortc_sight* sight, int rows, int columns);

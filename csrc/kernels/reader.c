#include "reader.h"

#include <stdlib.h>

static float value_or(float otherwise, const ortc_tensor* tensors, int index, int64_t picture,
                      size_t channel) {
  if (index == ORTC_NO_TENSOR) return otherwise;
  const ortc_tensor* tensor = &tensors[index];
  return tensor->data[(tensor->dims[0] == 1 ? 0 : picture) * tensor->dims[3] + channel];
}

static bool compute_maps(ortc_reader* reader, const ortc_tensor* tensors) {
  const ortc_view* view = reader->view;
  const int none = ORTC_NO_TENSOR;
  if (view->mean == none && view->gain == none && view->offset == none) return true;
  const size_t channels = view->channels;
  float* map = reader->maps = malloc(reader->shape.batch * 3 * channels * sizeof(float));
  for (int64_t i = 0; map && i < reader->shape.batch; i++, map += 3 * channels) {
    for (size_t c = 0; c < channels; c++) {
      map[c] = value_or(0, tensors, view->mean, i, c);
      map[channels + c] = value_or(1, tensors, view->gain, i, c) * view->map.scale[c];
      map[2 * channels + c] = value_or(0, tensors, view->offset, i, c) + view->map.shift[c];
    }
  }
  return map;
}

bool ortc_open_reader(ortc_reader* reader, const ortc_view* view, const ortc_tensor* tensors,
                      const ortc_places places[2]) {
  *reader = (ortc_reader){
      .view = view, .data = tensors[view->tensor].data, .shape = ortc_stored_shape(view, tensors)};
  const bool interpolates = view->move_count && view->moves[0].kind == ORTC_LINEAR;
  for (int i = 0; i < view->move_count; i++) {
    reader->resamples |= view->moves[i].kind >= ORTC_NEAREST && !view->planar && !view->picks;
  }
  for (int axis = 0; axis < 2; axis++) {
    const size_t count = places[axis].count;
    if (!(reader->indices[axis] = malloc(count * sizeof(int32_t)))) return false;
    if (interpolates && !(reader->fractions[axis] = malloc(count * sizeof(float)))) return false;
    ortc_trace_view(view, tensors, places[axis], reader->indices[axis], reader->fractions[axis]);
  }
  reader->resamples &= reader->shape.size[0] && reader->shape.size[1];
  return compute_maps(reader, tensors);
}

void ortc_close_reader(ortc_reader* reader) {
  for (int axis = 0; axis < 2; axis++) free(reader->indices[axis]), free(reader->fractions[axis]);
  free(reader->maps);
}

ortc_sight ortc_look(const ortc_reader* reader, int64_t picture, const int64_t corner[2], int first,
                     int count) {
  const ortc_view* view = reader->view;
  const ortc_pixels pixels =
      picture_of(reader->data, &reader->shape, view->planar, view->stored_channels, picture);
  ortc_sight sight = {
      .pixels = pixels_at(pixels, 0, 0, view->first + (view->picks ? 0 : first)),
      .channels = count,
      .picks = view->picks ? view->picks + first : NULL,
      .map = view->map,
  };
  for (int axis = 0; axis < 2; axis++) {
    sight.indices[axis] = reader->indices[axis] + corner[axis];
    if (reader->fractions[axis]) sight.fractions[axis] = reader->fractions[axis] + corner[axis];
  }
  ortc_map* map = &sight.map;
  if (reader->maps) {
    const float* own = reader->maps + (reader->shape.batch == 1 ? 0 : picture) * 3 * view->channels;
    map->mean = view->mean == ORTC_NO_TENSOR ? NULL : own + first;
    map->scale = own + view->channels, map->shift = own + 2 * view->channels;
  }
  if (map->scale) map->scale += first, map->shift += first;
  if (map->activation.slope) map->activation.slope += first;
  return sight;
}

/* Indices that go up by `pace`, which is 0 or 1. */
typedef struct {
  int length, pace;
} stretch;

static stretch first_stretch(const int32_t* indices, int count) {
  stretch found = {1, indices[0] >= 0 && (count == 1 || indices[1] != indices[0])};
  while (found.length < count && indices[found.length] == indices[0] + found.pace * found.length) {
    found.length++;
  }
  return found;
}

static bool are_neighbours(const int32_t* indices, int count) {
  const stretch first = first_stretch(indices, count);
  return first.pace && first.length == count;
}

bool ortc_find_in_place(const ortc_sight* sight, int rows, int columns, ortc_pixels* found) {
  if (sight->map.scale || sight->picks || sight->fractions[0] || sight->pixels.channel_step != 1 ||
      !are_neighbours(sight->indices[0], rows) || !are_neighbours(sight->indices[1], columns)) {
    return false;
  }
  *found = pixels_at(sight->pixels, sight->indices[0][0], sight->indices[1][0], 0);
  return true;
}

static void pick_channels(ortc_pixels to, ortc_pixels from, int rows, int columns, int channels,
                          const int* picks) {
  for (int y = 0; y < rows; y++) {
    for (int x = 0; x < columns; x++) {
      float* target = pixels_at(to, y, x, 0).data;
      const float* origin = pixels_at(from, y, x, 0).data;
      ORTC_UNROLL for (int c = 0; c < channels; c++) {
        target[c] = origin[picks[c] * from.channel_step];
      }
    }
  }
}

static void copy_stretches(const ortc_kernels* kernels, ortc_pixels to, const ortc_sight* sight,
                           int rows, int columns) {
  const int32_t *ys = sight->indices[0], *xs = sight->indices[1];
  const int channels = sight->channels;
  stretch down, across;
  for (int x = 0; x < columns; x += across.length) {
    across = first_stretch(xs + x, columns - x);
    if (!across.pace && xs[x] >= 0 && sight->pixels.channel_step != 1) across = (stretch){1, 1};
    for (int y = 0; y < rows && xs[x] >= 0; y += down.length) {
      down = first_stretch(ys + y, rows - y);
      if (ys[y] < 0) continue;
      const ortc_pixels part = pixels_at(to, y, x, 0);
      ortc_pixels from = pixels_at(sight->pixels, ys[y], xs[x], 0);
      from.row_step *= down.pace, from.column_step *= across.pace;
      if (sight->picks) {
        pick_channels(part, from, down.length, across.length, channels, sight->picks);
        from = part;
      }
      kernels->copy(part, from, down.length, across.length, channels, &sight->map);
    }
  }
}

void ortc_read(const ortc_kernels* kernels, ortc_pixels to, const ortc_reader* reader,
               const ortc_sight* sight, int rows, int columns) {
  const int channels = sight->channels;
  if (reader->resamples) {
    kernels->resample(to, sight, rows, columns);
    kernels->copy(to, to, rows, columns, channels, &sight->map);
  } else {
    copy_stretches(kernels, to, sight, rows, columns);
  }
  for (int y = 0; y < rows; y++) {
    if (sight->indices[0][y] < 0) kernels->clear(pixels_at(to, y, 0, 0), 1, columns, channels);
  }
  for (int x = 0; x < columns; x++) {
    if (sight->indices[1][x] < 0) kernels->clear(pixels_at(to, 0, x, 0), rows, 1, channels);
  }
}

/* Compares each kernel with the scalar reference at every width, and prints those it checked.
 * Buffers begin or end at an unmapped page, so a stray access faults even without a sanitizer. */
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "cpu.h"
#include "layout.h"

enum { SPAN = 1 << 16, HEIGHT = 3, MAX_WIDTH = 100 };

static uint8_t* fenced(void) {
  uint8_t* memory = mmap(NULL, 3 * SPAN, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  assert(mprotect(memory + SPAN, SPAN, PROT_READ | PROT_WRITE) == 0);
  return memory + SPAN;
}

/* A special value leaves its row to the scalar loop, so half of the checks have few. */
static float awkward_value(int rarity) {
  const float special[] = {NAN, INFINITY, -INFINITY, 3e38f, -3e38f, 5e9f, -0.0f, 70000.0f};
  return rand() % rarity ? (rand() % 1200 - 300) / 2.0f : special[rand() % 8];
}

static void check(int feature, const ortc_format* format, size_t width, size_t gap, bool at_end) {
  static uint8_t *pixel_span, *plane_span, want_pixels[SPAN];
  static float want_planes[SPAN];
  if (!pixel_span) pixel_span = fenced(), plane_span = fenced();
  const size_t stride = width * format->channels + gap, bytes = HEIGHT * stride - gap;
  const size_t floats = HEIGHT * width * format->channels;
  uint8_t* pixels = pixel_span + (at_end ? SPAN - bytes : 0);
  float* planes = (float*)(plane_span + (at_end ? SPAN - floats * sizeof(float) : 0));

  for (size_t i = 0; i < bytes; i++) want_pixels[i] = pixels[i] = rand();
  ortc_mask_cpu(0);
  ortc_hwc_to_chw(format, pixels, stride, want_planes, HEIGHT, width);
  ortc_mask_cpu(feature);
  ortc_hwc_to_chw(format, pixels, stride, planes, HEIGHT, width);
  assert(memcmp(planes, want_planes, floats * sizeof(float)) == 0);

  for (size_t i = 0; i < floats; i++) planes[i] = awkward_value(at_end ? 2000 : 8);
  ortc_mask_cpu(0);
  ortc_chw_to_hwc(format, want_pixels, stride, planes, HEIGHT, width);
  ortc_mask_cpu(feature);
  ortc_chw_to_hwc(format, pixels, stride, planes, HEIGHT, width);
  assert(memcmp(pixels, want_pixels, bytes) == 0); /* the gaps between rows too */

  for (size_t i = 0; i < floats; i++) planes[i] = i % 2 ? 3e38f : -3e38f;
  assert(ortc_chw_to_hwc(format, pixels, stride, planes, HEIGHT, width));
  planes[rand() % floats] = (float[]){NAN, INFINITY, -INFINITY}[rand() % 3];
  assert(!ortc_chw_to_hwc(format, pixels, stride, planes, HEIGHT, width));
}

int main(void) {
  const ortc_format formats[] = {
      {1, false, {0}, {1}},
      {3, false, {0, 0, 0}, {1, 1, 1}},
      {3, true, {123.7f, 116.3f, 103.5f}, {58.4f, 0.57f, 1.3f}},
      {4, true, {1, 2.5f, -3, 4}, {0.1f, 1, 3, 0.7f}},
  };
  const int features = ortc_cpu_features();
  for (int feature = 1; feature <= features; feature *= 2) {
    if (!(features & feature)) continue;
    for (size_t f = 0; f < sizeof formats / sizeof *formats; f++) {
      for (size_t width = 1; width <= MAX_WIDTH; width++) {
        for (int way = 0; way < 4; way++) {
          check(feature, &formats[f], width, way & 1 ? 5 : 0, way & 2);
        }
      }
    }
    printf("%d\n", feature);
  }
}

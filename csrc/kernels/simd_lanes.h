/* Vectors of channels: parts of one, and the activations and maps that they go through. */
#pragma once
#include <math.h>

#include "kernels.h"

INLINE vector load_some(const float* from, int count) {
  return count >= LANES ? load(from) : load_part(from, count);
}

INLINE void store_some(float* to, vector x, int count) {
  if (count >= LANES) {
    store(to, x);
  } else {
    store_part(to, x, count);
  }
}

INLINE bool is_bounded(const ortc_activation* activation) {
  return activation->low > -INFINITY || activation->high < INFINITY;
}

/* A map in registers. */
typedef struct {
  vector mean, scale, shift, slope, low, high;
} lane_map;

/* For `count` channels from `c` on. */
INLINE lane_map load_map(const ortc_map* map, int c, int count) {
  const ortc_activation* activation = &map->activation;
  return (lane_map){
      .mean = map->mean ? load_some(map->mean + c, count) : all(0),
      .scale = load_some(map->scale + c, count),
      .shift = load_some(map->shift + c, count),
      .slope = activation->slope ? load_some(activation->slope + c, count) : all(1),
      .low = all(activation->low),
      .high = all(activation->high),
  };
}

/* For a map without a mean or a slope. */
INLINE vector scale_and_clamp(const lane_map* map, vector x) {
  return at_most(at_least(multiply_add(x, map->scale, map->shift), map->low), map->high);
}

INLINE vector apply(const lane_map* map, vector x) {
  x = multiply_add(subtract(x, map->mean), map->scale, map->shift);
  return at_most(at_least(leak(x, map->slope), map->low), map->high);
}

/* Running a layer: its blocks are shared out as jobs, and each is read, computed and written. */
#include <math.h>
#include <string.h>

#include "geometry.h"
#include "plan.h"

enum { MAX_JOBS = 128 }; /* for one picture */

typedef struct {
  const ortc_layer* layer;
  const ortc_tensor *inputs, *output;
  const ortc_host* host;
  ortc_plan plan;
  int64_t blocks, jobs;                  /* of one picture */
  int32_t* indices[ORTC_MAX_SOURCES][2]; /* see ortc_trace_source() */
  float* scales[ORTC_MAX_SOURCES];       /* [batch][channels], for a normalized source */
  double* tallies;                       /* [batch][jobs][2][channels], if statistics are wanted */
  volatile bool failed;
} layer_run;

static ortc_pixels pixels_at(const ortc_tensor* tensor, bool planar, size_t channels, int64_t picture,
                             int64_t y, int64_t x) {
  const size_t width = tensor->shape.size[1], area = tensor->shape.size[0] * width;
  float* data = tensor->data + picture * area * channels;
  if (planar) return (ortc_pixels){data + y * width + x, 1, area};
  return (ortc_pixels){data + (y * width + x) * channels, channels, 1};
}

/* Copies source `i` into its channels of a patch. `corner` is the block's first cell. */
static void read_source(const layer_run* run, int i, int64_t picture, const int64_t corner[2],
                        const ortc_block* block, float* patch) {
  const ortc_source* source = &run->layer->sources[i];
  const ortc_tensor* tensor = &run->inputs[i];
  const ortc_cell* cell = &run->plan.cell;
  if (tensor->shape.batch == 1) picture = 0;
  ortc_map map = source->map;
  if (source->normalized) {
    map.mean = tensor->statistics + picture * 2 * source->channels;
    map.scale = run->scales[i] + picture * source->channels;
  }
  const int32_t* rows = run->indices[i][0] + corner[0] * cell->step;
  const int32_t* columns = run->indices[i][1] + corner[1] * cell->step;
  const int width = (int)patch_size(cell, 1, block->columns);
  for (int64_t y = 0; y < patch_size(cell, 0, block->rows); y++) {
    const ortc_pixels to = {patch + y * block->patch_row, run->layer->inputs, 1};
    ortc_pixels from = {NULL, 0, 0};
    if (rows[y] >= 0 && tensor->shape.size[1] > 0) {
      from = pixels_at(tensor, source->planar, source->channels, picture, rows[y], 0);
    }
    run->layer->kernels->read(to, from, columns, width, source->channels, &map);
  }
}

static void read_block(const layer_run* run, int64_t picture, const int64_t corner[2],
                       const ortc_block* block) {
  const ortc_layer* layer = run->layer;
  float* term = block->patch; /* a sum's later terms pass through the cells, which it has no use for */
  for (int i = 0, channel = 0; i < layer->source_count; i++) {
    read_source(run, i, picture, corner, block, term + channel);
    channel = (channel + layer->sources[i].channels) % layer->inputs;
    if (channel > 0) continue;
    for (int y = 0; term != block->patch && y < block->rows; y++) {
      const size_t row = y * block->patch_row, floats = (size_t)block->columns * layer->inputs;
      layer->kernels->accumulate(block->patch + row, term + row, floats);
    }
    term = block->cells;
  }
}

/* Returns the first row of cells, and in `row_step` the way to the next. */
static ortc_pixels compute_block(const ortc_layer* layer, const ortc_block* block, size_t* row_step) {
  if (layer->operation == ORTC_SUM) {
    *row_step = block->patch_row;
    return (ortc_pixels){block->patch, layer->inputs, 1};
  }
  if (layer->operation != ORTC_CONVOLVE) {
    layer->kernels->pool(layer, block);
  } else if (layer->winograd) {
    layer->kernels->winograd(layer, block);
  } else {
    layer->kernels->direct(layer, block);
  }
  *row_step = block->columns * block->cell_step;
  return (ortc_pixels){block->cells, block->cell_step, 1};
}

static ortc_map map_from(ortc_map map, int channel) {
  if (map.scale) map.scale += channel, map.shift += channel, map.slope += channel;
  return map;
}

static void write_block(const layer_run* run, int64_t picture, const int64_t corner[2],
                        const ortc_block* block, ortc_pixels cells, size_t row_step, double* tally) {
  const ortc_layer* layer = run->layer;
  const int side = run->plan.cell.side, up = layer->upscale, channels = ortc_output_channels(layer);
  const int count = (block->end - block->first) / (side * side);
  /* Where the block's first pixel would lie in the output, and the part of it that does. */
  int64_t origin[2], start[2], end[2];
  for (int axis = 0; axis < 2; axis++) {
    origin[axis] = corner[axis] * side - layer->crop_before[axis];
    start[axis] = larger(origin[axis], 0);
    end[axis] = origin[axis] + (int64_t)(axis ? block->columns : block->rows) * side;
    end[axis] = smaller(end[axis], run->output->shape.size[axis]);
    if (start[axis] >= end[axis]) return;
  }
  for (int64_t y = start[0]; y < end[0]; y++) {
    /* One call writes the pixels that have the same place in their cells. */
    for (int64_t x = start[1]; x < smaller(start[1] + side, end[1]); x++) {
      const int row = (int)(y - origin[0]), column = (int)(x - origin[1]);
      ortc_pixels from = cells, to = pixels_at(run->output, layer->planar, channels, picture, y, x);
      from.data += row / side * row_step + column / side * cells.pixel_step;
      from.data += (row % side * side + column % side) * channels;
      to.data += block->first * to.channel_step;
      to.pixel_step *= side;
      const ortc_map map = map_from(layer->map, (row % up * up + column % up) * channels + block->first);
      layer->kernels->write(to, from, (int)divide_up(end[1] - x, side), count, &map);
    }
  }
  if (tally) {
    ortc_pixels written = pixels_at(run->output, false, channels, picture, start[0], start[1]);
    written.data += block->first;
    layer->kernels->tally(tally + block->first, tally + channels + block->first, written,
                          run->output->shape.size[1] * channels, (int)(end[0] - start[0]),
                          (int)(end[1] - start[1]), count);
  }
}

static void run_job(void* data, size_t job) {
  layer_run* run = data;
  const ortc_plan* plan = &run->plan;
  float* memory = run->host->allocate(run->host, plan->floats * sizeof(float));
  if (!memory) {
    run->failed = true;
    return;
  }
  ortc_block block = {
      .patch = memory,
      .patch_row = plan->patch_row,
      .cells = memory + plan->cells_at,
      .cell_step = plan->cell_step,
      .offsets = (size_t*)(memory + plan->offsets_at),
      .points = memory + plan->points_at,
      .point_step = plan->point_step,
      .tile_step = plan->tile_step,
  };
  const int64_t picture = job / run->jobs, share = job % run->jobs;
  const int64_t area = plan->blocks[0] * plan->blocks[1];
  double* tally = run->tallies ? run->tallies + job * 2 * ortc_output_channels(run->layer) : NULL;
  for (int64_t i = share * run->blocks / run->jobs; i < (share + 1) * run->blocks / run->jobs; i++) {
    const int64_t corner[2] = {i % area / plan->blocks[1] * plan->size[0],
                               i % plan->blocks[1] * plan->size[1]};
    block.rows = (int)smaller(plan->size[0], plan->cells[0] - corner[0]);
    block.columns = (int)smaller(plan->size[1], plan->cells[1] - corner[1]);
    block.first = (int)(i / area) * plan->channels;
    block.end = (int)smaller(block.first + plan->channels, plan->cell.channels);
    size_t row_step;
    read_block(run, picture, corner, &block);
    const ortc_pixels cells = compute_block(run->layer, &block, &row_step);
    write_block(run, picture, corner, &block, cells, row_step, tally);
  }
  run->host->release(run->host, memory);
}

/* Adds up the jobs' tallies, always in the same order. */
static void finish_statistics(const layer_run* run) {
  const ortc_shape* shape = &run->output->shape;
  const int channels = ortc_output_channels(run->layer);
  const double pixels = (double)shape->size[0] * (double)shape->size[1];
  for (int64_t picture = 0; picture < shape->batch; picture++) {
    double* total = run->tallies + picture * run->jobs * 2 * channels;
    for (int64_t job = 1; job < run->jobs; job++) {
      for (int i = 0; i < 2 * channels; i++) total[i] += total[job * 2 * channels + i];
    }
    float* statistics = run->output->statistics + picture * 2 * channels;
    for (int c = 0; c < channels; c++) {
      const double mean = total[c] / pixels, variance = total[channels + c] / pixels - mean * mean;
      statistics[c] = (float)mean;
      statistics[channels + c] = (float)(1 / sqrt((variance < 0 ? 0 : variance) + run->layer->epsilon));
    }
  }
}

static bool prepare_source(layer_run* run, int i) {
  const ortc_source* source = &run->layer->sources[i];
  const ortc_tensor* tensor = &run->inputs[i];
  for (int axis = 0; axis < 2; axis++) {
    const int64_t count = patch_size(&run->plan.cell, axis, run->plan.cells[axis]);
    int32_t* indices = run->indices[i][axis] = run->host->allocate(run->host, count * sizeof(int32_t));
    if (!indices) return false;
    const bool broadcast = run->layer->operation == ORTC_SUM;
    ortc_trace_source(source, axis, tensor->shape.size[axis], broadcast, indices, count);
  }
  if (!source->normalized) return true;
  const size_t channels = source->channels;
  run->scales[i] = run->host->allocate(run->host, tensor->shape.batch * channels * sizeof(float));
  if (!run->scales[i]) return false;
  for (int64_t picture = 0; picture < tensor->shape.batch; picture++) {
    const float* inverse_spread = tensor->statistics + (2 * picture + 1) * channels;
    for (size_t c = 0; c < channels; c++) {
      run->scales[i][picture * channels + c] = inverse_spread[c] * source->map.scale[c];
    }
  }
  return true;
}

static bool run_jobs(layer_run* run) {
  for (int i = 0; i < run->layer->source_count; i++) {
    if (!prepare_source(run, i)) return false;
  }
  const size_t jobs = run->output->shape.batch * run->jobs;
  if (run->output->statistics) {
    const size_t bytes = jobs * 2 * ortc_output_channels(run->layer) * sizeof(double);
    run->tallies = run->host->allocate(run->host, bytes);
    if (!run->tallies) return false;
    memset(run->tallies, 0, bytes);
  }
  if (!run->host->parallel_for(run->host, run_job, jobs, run) || run->failed) return false;
  if (run->tallies) finish_statistics(run);
  return true;
}

bool ortc_run_layer(const ortc_layer* layer, const ortc_tensor* inputs, const ortc_tensor* output,
                    const ortc_host* host) {
  if (!output->shape.batch || !output->shape.size[0] || !output->shape.size[1]) return true;
  layer_run run = {.layer = layer, .inputs = inputs, .output = output, .host = host};
  run.plan = ortc_plan_layer(layer, &output->shape);
  run.blocks = run.plan.blocks[0] * run.plan.blocks[1] * run.plan.blocks[2];
  run.jobs = smaller(run.blocks, MAX_JOBS);
  const bool done = run_jobs(&run);
  for (int i = 0; i < layer->source_count; i++) {
    host->release(host, run.indices[i][0]);
    host->release(host, run.indices[i][1]);
    host->release(host, run.scales[i]);
  }
  host->release(host, run.tallies);
  return done;
}

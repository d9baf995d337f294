/* Running a layer: its blocks are shared out as jobs, and each is read, computed and written. */
#include <math.h>
#include <string.h>

#include "geometry.h"
#include "pass.h"

enum { MAX_JOBS = 128 }; /* for one picture */

typedef struct {
  ortc_pass pass;
  const ortc_host* host;
  int64_t blocks, jobs; /* of one picture */
  double* tallies;      /* [batch][jobs][2][channels], if statistics are wanted */
  volatile bool failed;
} layer_run;

static void find_corner(const ortc_plan* plan, int64_t index, int64_t corner[2]) {
  corner[0] = index / plan->blocks[1] % plan->blocks[0] * plan->size[0];
  corner[1] = index % plan->blocks[1] * plan->size[1];
}

static void run_block(const ortc_pass* pass, ortc_block* block, int64_t index, double* tally) {
  const ortc_layer* layer = pass->layer;
  const ortc_plan* plan = &pass->plan;
  find_corner(plan, index, block->corner);
  block->rows = (int)smaller(plan->size[0], plan->cells[0] - block->corner[0]);
  block->columns = (int)smaller(plan->size[1], plan->cells[1] - block->corner[1]);
  block->first = (int)(index / (plan->blocks[0] * plan->blocks[1])) * plan->channels;
  block->end = (int)smaller(block->first + plan->channels, plan->cell.channels);
  ortc_read_block(pass, block);
  if (layer->operation == ORTC_CONVOLVE) {
    int64_t next[2];
    find_corner(plan, index + 1, next);
    ortc_look_ahead(pass, block, next);
    (layer->winograd ? layer->kernels->multiply_points : layer->kernels->convolve)(layer, block);
  } else if (layer->operation != ORTC_SUM) {
    layer->kernels->pool(layer, block);
  }
  ortc_write_block(pass, block, tally);
}

static void run_job(void* data, size_t job) {
  layer_run* run = data;
  const ortc_plan* plan = &run->pass.plan;
  float* memory = run->host->allocate(run->host, plan->floats * sizeof(float));
  if (!memory) {
    run->failed = true;
    return;
  }
  ortc_upcoming upcoming;
  ortc_block block = {
      .picture = job / run->jobs,
      .upcoming = &upcoming,
      .patch = memory,
      .patch_row = plan->patch_row,
      .cells = memory + plan->cells_at,
      .cell_step = plan->cell_step,
      .offsets = (size_t*)(memory + plan->offsets_at),
      .points = memory + plan->points_at,
      .point_step = plan->point_step,
      .input_step = plan->input_step,
      .output_step = plan->output_step,
  };
  const int64_t share = job % run->jobs;
  double* tally =
      run->tallies ? run->tallies + job * 2 * ortc_output_channels(run->pass.layer) : NULL;
  for (int64_t i = share * run->blocks / run->jobs; i < (share + 1) * run->blocks / run->jobs;
       i++) {
    run_block(&run->pass, &block, i, tally);
  }
  run->host->release(run->host, memory);
}

/* Adds up the jobs' tallies, always in the same order. */
static void finish_statistics(const layer_run* run) {
  const ortc_shape* shape = &run->pass.output->shape;
  const int channels = ortc_output_channels(run->pass.layer);
  const double pixels = (double)shape->size[0] * (double)shape->size[1];
  for (int64_t picture = 0; picture < shape->batch; picture++) {
    double* total = run->tallies + picture * run->jobs * 2 * channels;
    for (int64_t job = 1; job < run->jobs; job++) {
      for (int i = 0; i < 2 * channels; i++) total[i] += total[job * 2 * channels + i];
    }
    float* statistics = run->pass.output->statistics + picture * 2 * channels;
    for (int c = 0; c < channels; c++) {
      const double mean = total[c] / pixels, variance = total[channels + c] / pixels - mean * mean;
      statistics[c] = (float)mean;
      statistics[channels + c] =
          (float)(1 / sqrt((variance < 0 ? 0 : variance) + run->pass.layer->epsilon));
    }
  }
}

static bool prepare_source(ortc_pass* pass, int i, const ortc_host* host) {
  const ortc_source* source = &pass->layer->sources[i];
  const ortc_tensor* tensor = &pass->inputs[i];
  for (int axis = 0; axis < 2; axis++) {
    const int64_t count = patch_size(&pass->plan.cell, axis, pass->plan.cells[axis]);
    int32_t* indices = pass->indices[i][axis] = host->allocate(host, count * sizeof(int32_t));
    if (!indices) return false;
    /* That is how a sum broadcasts, and it keeps a flat picture flat in the last tiles. But a
     * transposed convolution that ends with a margin needs zeros. */
    const bool extends = pass->layer->crop_after[axis] >= 0;
    ortc_trace_source(source, axis, tensor->shape.size[axis], extends, indices, count);
  }
  if (!source->normalized) return true;
  const size_t channels = source->channels;
  pass->scales[i] = host->allocate(host, tensor->shape.batch * channels * sizeof(float));
  if (!pass->scales[i]) return false;
  for (int64_t picture = 0; picture < tensor->shape.batch; picture++) {
    const float* inverse_spread = tensor->statistics + (2 * picture + 1) * channels;
    for (size_t c = 0; c < channels; c++) {
      pass->scales[i][picture * channels + c] = inverse_spread[c] * source->map.scale[c];
    }
  }
  return true;
}

static bool run_jobs(layer_run* run) {
  for (int i = 0; i < run->pass.layer->source_count; i++) {
    if (!prepare_source(&run->pass, i, run->host)) return false;
  }
  const size_t jobs = run->pass.output->shape.batch * run->jobs;
  if (run->pass.output->statistics) {
    const size_t bytes = jobs * 2 * ortc_output_channels(run->pass.layer) * sizeof(double);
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
  layer_run run = {.pass = {.layer = layer, .inputs = inputs, .output = output}, .host = host};
  run.pass.plan = ortc_plan_layer(layer, &output->shape);
  const int64_t* blocks = run.pass.plan.blocks;
  run.blocks = blocks[0] * blocks[1] * blocks[2];
  run.jobs = smaller(run.blocks, MAX_JOBS);
  const bool done = run_jobs(&run);
  for (int i = 0; i < layer->source_count; i++) {
    host->release(host, run.pass.indices[i][0]);
    host->release(host, run.pass.indices[i][1]);
    host->release(host, run.pass.scales[i]);
  }
  host->release(host, run.tallies);
  return done;
}

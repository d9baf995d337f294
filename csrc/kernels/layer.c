/* Running a layer: its blocks are shared out as jobs, and their tallies are added up. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "block.h"
#include "upcoming.h"

enum {
  MAX_JOBS = 128, /* for one picture */
  MAGNITUDES = 8, /* of a handmade filter, at most */
  MAGNITUDES_OF_ONE_SIGN = 160,
};

typedef struct {
  const ortc_pass* pass;
  const ortc_host* host;
  float* output;
  int64_t blocks, jobs; /* of one picture */
  int64_t parts;        /* of one picture, that have a tally of their own */
  long* taken;          /* [batch][jobs] */
  double* tallies;      /* [batch][parts][2][channels], if statistics are wanted */
  volatile bool failed;
} layer_run;

/* Whether the weights repeat a few values, as an edge detector's do, or a blur's more. */
static bool is_handmade(const ortc_layer* layer, const float* weights) {
  const size_t taps = (size_t)layer->window.kernel[0] * layer->window.kernel[1];
  const size_t count = taps * layer->outputs * layer->inputs / layer->groups;
  float magnitudes[MAGNITUDES_OF_ONE_SIGN + 1];
  int found = 0;
  bool has_positive = false, has_negative = false;
  for (size_t i = 0; i < count; i++) {
    has_positive |= weights[i] > 0, has_negative |= weights[i] < 0;
    int known = 0;
    while (known < found && magnitudes[known] != fabsf(weights[i])) known++;
    if (known == found) magnitudes[found++] = fabsf(weights[i]);
    if (found > (has_positive && has_negative ? MAGNITUDES : MAGNITUDES_OF_ONE_SIGN)) return false;
  }
  return true;
}

const char* ortc_prepare_layer(ortc_layer* layer, const ortc_kernels* kernels, const char* name,
                               const ortc_parameters* parameters, const ortc_host* host) {
  const ortc_method *direct = kernels->methods, *method = direct;
  while (method->name && strcmp(method->name, name)) method++;
  if (!method->name) return "no method has this name";
  if ((method->kind == CONVOLVES) != (parameters != NULL)) return "only a convolution has weights";
  /* Models count on such a filter's exact zeros. Only here can the weights be read without a copy.
   */
  if (method->blurs_zeros && is_handmade(layer, parameters->weights)) method = direct;
  const bool may_add = method == direct && keeps_places(layer) && !layer->planar;
  if (layer->residual != ORTC_NO_TENSOR && !may_add) return "this layer can't add a residual";
  layer->kernels = kernels, layer->method = method;
  return method->pack(layer, parameters, host);
}

static bool shares_rows(const ortc_pass* pass) {
  const ortc_cell* cell = &pass->plan.cell;
  return pass->inner && (cell->window[0] > cell->step[0] || shares_rows(pass->inner));
}

/* Whether blocks with the same weights follow each other, and not those with the same input. */
static bool goes_by_shares(const ortc_plan* plan) {
  return plan->separates ||
         (plan->cell.tile == 1 && plan->cell.channels > plan->cells[0] * plan->cells[1]);
}

static int64_t place_at(const ortc_plan* plan, int64_t index) {
  return goes_by_shares(plan) ? index % (plan->blocks[0] * plan->blocks[1])
                              : index / plan->blocks[2];
}

/* Blocks go across the picture, so that a thread tends to read what it wrote itself, but downwards
 * where they share an inner layer's rows. */
static ortc_part part_at(const ortc_pass* pass, int64_t picture, int64_t index) {
  const ortc_plan* plan = &pass->plan;
  const int64_t places = plan->blocks[0] * plan->blocks[1];
  const int64_t share = goes_by_shares(plan) ? index / places : index % plan->blocks[2];
  const int64_t place = place_at(plan, index);
  const bool downwards = shares_rows(pass);
  const int64_t row =
      downwards ? place % plan->blocks[0] : place / plan->blocks[1] % plan->blocks[0];
  const int64_t column =
      downwards ? place / plan->blocks[0] % plan->blocks[1] : place % plan->blocks[1];
  /* The rows are dealt out evenly. */
  const int64_t tile = plan->cell.tile, tiles = plan->cells[0] / tile;
  const int64_t top = row * tiles / plan->blocks[0] * tile, left = column * plan->size[1];
  const int64_t bottom = (row + 1) * tiles / plan->blocks[0] * tile;
  const int first = (int)share * plan->channels;
  return (ortc_part){
      .picture = picture,
      .corner = {top, left},
      .size = {(int)(bottom - top), (int)smaller(plan->size[1], plan->cells[1] - left)},
      .first = first,
      .end = (int)smaller(first + plan->channels, plan->cell.channels),
  };
}

static void run_job(const layer_run* run, ortc_worker* worker, int64_t job) {
  const ortc_pass* pass = run->pass;
  const int64_t picture = job / run->jobs, share = job % run->jobs;
  /* Jobs that differ only in their channels have one tally. */
  const int64_t own =
      picture * run->parts + (run->parts < run->jobs ? place_at(&pass->plan, share) : share);
  double* tally = run->tallies ? run->tallies + own * 2 * ortc_output_channels(pass->layer) : NULL;
  int64_t index = share * run->blocks / run->jobs;
  ortc_part part = part_at(pass, picture, index);
  while (index < (share + 1) * run->blocks / run->jobs) {
    const ortc_part next = part_at(pass, picture, ++index);
    ortc_look_ahead(pass, &part, &next, run->output, &worker->upcoming);
    ortc_run_block(pass, worker, &part, run->output, tally);
    part = next;
  }
}

/* A thread goes on until it meets a job that is taken, as the next one is what its cache suits. */
static void run_jobs_from(void* data, size_t first) {
  layer_run* run = data;
  if (ORTC_TAKE(&run->taken[first])) return;
  ortc_worker worker = {.memory =
                            run->host->allocate(run->host, run->pass->floats * sizeof(float))};
  if (!worker.memory) {
    run->failed = true;
    return;
  }
  for (const ortc_pass* pass = run->pass; pass; pass = pass->inner) {
    memset(worker.memory + pass->scratch_at, 0, LINE * sizeof(float));
  }
  const int64_t count = run->pass->geometry.output.batch * run->jobs;
  int64_t job = first;
  do {
    run_job(run, &worker, job);
  } while (++job < count && !ORTC_TAKE(&run->taken[job]));
  run->host->release(run->host, worker.memory);
}

static void compute_statistic(const ortc_statistic* statistic, const double* tally, int channels,
                              double pixels, float* values) {
  for (int first = 0; first < channels; first += statistic->group) {
    double sum = 0, squares = 0;
    for (int c = first; c < first + statistic->group; c++) {
      sum += tally[c], squares += tally[channels + c];
    }
    const double count = fmax(pixels * statistic->group, 1); /* the mean of nothing is 0 */
    double value = sum / count;
    if (statistic->kind != ORTC_MEAN) {
      value = squares / count - value * value;
      if (value < 0) value = 0;
    }
    if (statistic->kind == ORTC_INVERSE_SPREAD) value = 1 / sqrt(value + statistic->epsilon);
    for (int c = first; c < first + statistic->group; c++) values[c] = (float)value;
  }
}

/* Adds up the tallies, always in the same order. */
static void finish_statistics(const ortc_layer* layer, const layer_run* run,
                              const ortc_shape* shape, float* const* statistics) {
  const int channels = ortc_output_channels(layer);
  const double pixels = (double)shape->size[0] * (double)shape->size[1];
  for (int64_t picture = 0; picture < shape->batch; picture++) {
    double* total = run->tallies + picture * run->parts * 2 * channels;
    for (int64_t part = 1; part < run->parts; part++) {
      for (int i = 0; i < 2 * channels; i++) total[i] += total[part * 2 * channels + i];
    }
    for (int i = 0; i < layer->statistic_count; i++) {
      float* values = statistics[i] + picture * channels;
      compute_statistic(&layer->statistics[i], total, channels, pixels, values);
    }
  }
}

bool ortc_run_layer(const ortc_layer* layer, const ortc_tensor* tensors, float* output,
                    float* const* statistics, const ortc_host* host) {
  ortc_shape shape;
  if (ortc_measure_layer(layer, tensors, &shape)) return false;
  if (!shape.batch) return true;
  ortc_pass* pass = NULL;
  layer_run run = {.host = host, .output = output, .jobs = 1, .parts = 1};
  if (shape.size[0] && shape.size[1]) {
    if (!(run.pass = pass = ortc_open_pass(layer, tensors))) return false;
    run.blocks = pass->plan.blocks[0] * pass->plan.blocks[1] * pass->plan.blocks[2];
    run.jobs = smaller(run.blocks, MAX_JOBS);
    run.parts = run.jobs < run.blocks ? run.jobs : run.blocks / pass->plan.blocks[2];
  }
  const size_t jobs = shape.batch * run.jobs;
  run.taken = calloc(jobs, sizeof *run.taken);
  if (layer->statistic_count) {
    run.tallies = calloc(shape.batch * run.parts * 2 * ortc_output_channels(layer), sizeof(double));
  }
  bool done = run.taken && (run.tallies || !layer->statistic_count);
  if (done && pass) done = host->parallel_for(host, run_jobs_from, jobs, &run) && !run.failed;
  if (done && run.tallies) finish_statistics(layer, &run, &shape, statistics);
  free(run.taken);
  free(run.tallies);
  ortc_close_pass(pass);
  return done;
}

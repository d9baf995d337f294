/* Running a program: a strip of values stays in registers from its first instruction to its last.
 */
#pragma once
#include "simd_copy.h"

enum {
  STRIP_VECTORS = ORTC_STRIP / LANES,
  SCALE_AND_CLAMP = ORTC_ERF + 1, /* stands for up to four instructions with single values */
};

#define POLYNOMIAL(x, factors) polynomial(x, factors, sizeof factors / sizeof *factors)

/* The highest power's factor comes first. */
INLINE vector polynomial(vector x, const float* factors, const int count) {
  vector sum = all(factors[0]);
  ORTC_UNROLL for (int i = 1; i < count; i++) sum = multiply_add(sum, x, all(factors[i]));
  return sum;
}

INLINE vector within(vector x, float limit) {
  return at_most(at_least(x, all(-limit)), all(limit));
}

/* Eigen's approximation, which the runtime uses too. */
INLINE vector tanh_of(vector x) {
  static const float above[] = {
      -2.76076847742355e-16f, 2.00018790482477e-13f, -8.60467152213735e-11f, 5.12229709037114e-08f,
      1.48572235717979e-05f,  6.37261928875436e-04f, 4.89352455891786e-03f};
  static const float below[] = {1.19825839466702e-06f, 1.18534705686654e-04f, 2.26843463243900e-03f,
                                4.89352518554385e-03f};
  x = within(x, 9);
  const vector square = multiply(x, x);
  return divide(multiply(POLYNOMIAL(square, above), x), POLYNOMIAL(square, below));
}

/* Eigen's too. */
INLINE vector sigmoid_of(vector x) {
  static const float above[] = {4.37031012579801e-11f, 1.15627324459942e-07f, 6.08574864600143e-05f,
                                8.51377133304701e-03f, 2.48287947061529e-01f};
  static const float below[] = {6.10247389755681e-13f, 5.76102136993427e-09f,
                                6.29106785017040e-06f, 1.70198817374094e-03f,
                                1.16817656904453e-01f, 9.93151921023180e-01f};
  x = within(x, 18);
  const vector square = multiply(x, x);
  const vector centered = divide(multiply(POLYNOMIAL(square, above), x), POLYNOMIAL(square, below));
  return add(within(centered, 0.5f), all(0.5f));
}

/* The polynomial is fitted to atanh(erf(x)) / x, for an error under 1e-6. */
INLINE vector erf_of(vector x) {
  static const float factors[] = {-2.85393431e-06f, 6.83435233e-05f, -5.62984616e-04f,
                                  -2.64045051e-04f, 1.02803661e-01f, 1.12837516f};
  const vector near = within(x, 4);
  return within(tanh_of(multiply(POLYNOMIAL(multiply(near, near), factors), x)), 1);
}

/* An argument lies at one of the bases, plus the one of a strip's offsets that applies to it. */
typedef enum { STAYS, FOLLOWS_VALUES, FOLLOWS_CHANNELS } argument_pace;

typedef struct {
  uint8_t opcode, pace, base;
} bound_instruction;

typedef struct {
  int count, streams; /* the first bases are the result and the operands */
  bound_instruction instructions[ORTC_MAX_INSTRUCTIONS];
  float* bases[1 + ORTC_MAX_VIEWS + ORTC_MAX_INSTRUCTIONS];
  float values[ORTC_MAX_INSTRUCTIONS][4]; /* of each SCALE_AND_CLAMP */
} bound_program;

#define EACH(changed)                                   \
  ORTC_UNROLL for (int v = 0; v < STRIP_VECTORS; v++) { \
    const vector x = strip[v];                          \
    strip[v] = changed;                                 \
  }                                                     \
  break
#define ARGUMENT load(argument + v * LANES)

/* Takes whole strips, and returns the channel that comes next. */
TARGET static int run_strips(const bound_program* program, float* to, size_t count, int channel,
                             int channels) {
  const float* result = program->bases[0];
  const int channel_step = channels > ORTC_STRIP ? ORTC_STRIP : ORTC_STRIP % channels;
  const int length = program->count;
  for (size_t i = 0; i < count; i += ORTC_STRIP) {
    const size_t offsets[] = {[STAYS] = 0, [FOLLOWS_VALUES] = i, [FOLLOWS_CHANNELS] = channel};
    vector strip[STRIP_VECTORS];
    ORTC_UNROLL for (int v = 0; v < STRIP_VECTORS; v++) strip[v] = load(result + i + v * LANES);
    for (int k = 0; k < length; k++) {
      float* argument =
          program->bases[program->instructions[k].base] + offsets[program->instructions[k].pace];
      switch (program->instructions[k].opcode) {
        case ORTC_LOAD: EACH(((void)x, ARGUMENT));
        case ORTC_SAVE: EACH((store(argument + v * LANES, x), x));
        case ORTC_ADD: EACH(add(x, ARGUMENT));
        case ORTC_SUBTRACT: EACH(subtract(x, ARGUMENT));
        case ORTC_SUBTRACT_FROM: EACH(subtract(ARGUMENT, x));
        case ORTC_MULTIPLY: EACH(multiply(x, ARGUMENT));
        case ORTC_DIVIDE: EACH(divide(x, ARGUMENT));
        case ORTC_DIVIDE_INTO: EACH(divide(ARGUMENT, x));
        case ORTC_AT_LEAST: EACH(at_least(x, ARGUMENT));
        case ORTC_AT_MOST: EACH(at_most(x, ARGUMENT));
        case ORTC_LEAK: EACH(leak(x, ARGUMENT));
        case SCALE_AND_CLAMP: {
          const lane_map map = {.scale = all(argument[0]),
                                .shift = all(argument[1]),
                                .low = all(argument[2]),
                                .high = all(argument[3])};
          EACH(scale_and_clamp(&map, x));
        }
        case ORTC_SQRT: EACH(square_root(x));
        case ORTC_TANH: EACH(tanh_of(x));
        case ORTC_SIGMOID: EACH(sigmoid_of(x));
        case ORTC_ERF: EACH(erf_of(x));
      }
    }
    ORTC_UNROLL for (int v = 0; v < STRIP_VECTORS; v++) store(to + i + v * LANES, strip[v]);
    channel += channel_step;
    if (channel >= channels) channel -= channels;
  }
  return channel;
}

#undef EACH
#undef ARGUMENT

/* Takes as many instructions from `first` on as one SCALE_AND_CLAMP does, and returns how many. */
static int join_instructions(const ortc_program* program, int first, float values[4]) {
  static const ortc_opcode opcodes[] = {ORTC_MULTIPLY, ORTC_ADD, ORTC_AT_LEAST, ORTC_AT_MOST};
  static const float neutral[] = {1, -0.0f, -INFINITY, INFINITY};
  int next = first;
  for (int i = 0; i < 4; i++) {
    const ortc_instruction* own = &program->instructions[next];
    const bool fits = next < program->instruction_count && own->opcode == opcodes[i] &&
                      own->argument == ORTC_CONSTANT && program->constants[own->index].count == 1;
    values[i] = fits ? program->constants[own->index].values[0] : neutral[i];
    next += fits;
  }
  return next - first;
}

static void bind_program(const ortc_program* program, float* slots, bound_program* bound) {
  bound->count = 0, bound->streams = 1 + program->operand_count;
  for (int i = 0; i < program->instruction_count; i++, bound->count++) {
    const ortc_instruction* instruction = &program->instructions[i];
    const int index = instruction->index, joined = join_instructions(program, i, bound->values[i]);
    int opcode = instruction->opcode, base = bound->streams + i, pace = STAYS;
    if (joined > 1) {
      opcode = SCALE_AND_CLAMP, bound->bases[base] = bound->values[i], i += joined - 1;
    } else if (instruction->argument == ORTC_SLOT) {
      bound->bases[base] = slots + index * ORTC_STRIP;
    } else if (instruction->argument == ORTC_CONSTANT) {
      bound->bases[base] = (float*)program->constants[index].values;
      if (program->constants[index].count > 1) pace = FOLLOWS_CHANNELS;
    } else {
      base = instruction->argument == ORTC_RESULT ? 0 : 1 + index, pace = FOLLOWS_VALUES;
    }
    bound->instructions[bound->count] =
        (bound_instruction){(uint8_t)opcode, (uint8_t)pace, (uint8_t)base};
  }
}

/* Less than a strip, from `start` on, goes through copies that are a whole strip long. */
TARGET static void run_rest(bound_program* program, float* to, size_t start, int count, int channel,
                            int channels) {
  _Alignas(64) float copies[1 + ORTC_MAX_VIEWS][ORTC_STRIP];
  for (int i = 0; i < program->streams; i++) {
    const float* from = program->bases[i] + start;
    ORTC_UNROLL for (int at = 0; at < ORTC_STRIP; at += LANES) {
      store(copies[i] + at, at < count ? load_some(from + at, count - at) : all(0));
    }
    program->bases[i] = copies[i];
  }
  run_strips(program, copies[0], ORTC_STRIP, channel, channels);
  copy_floats(to + start, copies[0], count);
}

TARGET static void evaluate(const ortc_program* program, ortc_pixels to, const ortc_pixels* from,
                            int rows, int columns, int first, int count, int channels) {
  _Alignas(64) float slots[ORTC_MAX_VIEWS * ORTC_STRIP];
  bound_program bound;
  bind_program(program, slots, &bound);
  /* Pixels, and then rows, that follow each other everywhere are one run. */
  size_t length = count;
  bool joins_rows = to.row_step == columns * length;
  for (int i = 0; i < bound.streams; i++) joins_rows &= from[i].row_step == to.row_step;
  bool joins = to.column_step == length;
  for (int i = 0; i < bound.streams; i++) joins &= from[i].column_step == length;
  for (int i = 0; i < program->constant_count; i++) {
    joins &= count == channels || program->constants[i].count == 1;
  }
  if (joins) length *= columns, columns = 1;
  if (joins && joins_rows) length *= rows, rows = 1;
  const size_t whole = length - length % ORTC_STRIP;
  for (int y = 0; y < rows; y++) {
    for (int x = 0; x < columns; x++) {
      for (int i = 0; i < bound.streams; i++) bound.bases[i] = pixels_at(from[i], y, x, 0).data;
      float* run = pixels_at(to, y, x, 0).data;
      const int channel = run_strips(&bound, run, whole, first, channels);
      if (whole < length) run_rest(&bound, run, whole, (int)(length - whole), channel, channels);
    }
  }
}

/* generate BUNDLE COUNT TOKEN...: continues a prompt of token ids by COUNT more, taking the likeliest each time.
 * The bundle is a decoder whose cache is state; docs/chat.md makes one. A second graph may pick the token. */
#include <gpufuse/gpufuse.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef struct {
  gfb_bundle *bundle;
  gfb_runtime *runtime;
  gfb_error error;
  int64_t past; /* the tokens in the cache */
  void *logits;
} Decoder;

static void check(const Decoder *d, gfb_status status) {
  if (!status) return;
  (void)fprintf(stderr, "generate: %s\n", d->error.message);
  exit(1);
}

static void require(int holds, const gfb_tensor *port, const char *form) {
  if (holds) return;
  (void)fprintf(stderr, "generate: '%s' is not %s\n", port->name, form);
  exit(1);
}

static void *allocate(size_t bytes) {
  void *memory = calloc(bytes, 1);
  if (!memory) abort();
  return memory;
}

/* The past length follows the cache. Some exporters also name the total, which is then ours to set. */
static void set_sizes(Decoder *d, int64_t count) {
  gfb_size sizes[] = {{"sequence_length", count}, {"total_sequence_length", d->past + count}};
  uint32_t named = 1;
  const gfb_dimension *dimension;
  for (uint32_t i = 0; (dimension = gfb_bundle_dimension(d->bundle, 0, i)); i++)
    if (!strcmp(dimension->name, sizes[1].dimension)) named = 2;
  check(d, gfb_set_sizes(d->runtime, sizes, named, &d->error));
}

/* Beside the tokens, a decoder may take their positions, and a mask that is 1 for every token so far. */
static void set_input(Decoder *d, const gfb_tensor *input, const int64_t *tokens) {
  require(input->type == GFB_INT64, input, "int64; is the cache compiled with --state?");
  int64_t *values = allocate((size_t)input->size);
  for (int64_t i = 0; i < (int64_t)(input->size / sizeof *values); i++) {
    if (!strcmp(input->name, "input_ids"))
      values[i] = tokens[i];
    else if (!strcmp(input->name, "position_ids"))
      values[i] = d->past + i;
    else
      values[i] = 1;
  }
  check(d, gfb_enqueue_input(d->runtime, input->name, values, (size_t)input->size, &d->error));
  free(values);
}

/* Finite floats of one sign are in the order of their bits, so these integers are in the order of the logits. */
static int32_t rank_of_float(int32_t bits) { return bits ^ (bits >> 31 & INT32_MAX); }
static int16_t rank_of_half(int16_t bits) { return (int16_t)(bits ^ (bits >> 15 & INT16_MAX)); }

/* A block's greatest is found with vector instructions, and only the best block is searched. */
#define DEFINE_LIKELIEST(name, Bits, rank)                                                                             \
  static int64_t name(const Bits *logits, int64_t words) {                                                             \
    enum { BLOCK = 256 };                                                                                              \
    int64_t best = 0;                                                                                                  \
    Bits greatest = rank(logits[0]);                                                                                   \
    for (int64_t first = 0; first < words; first += BLOCK) {                                                           \
      Bits most = greatest;                                                                                            \
      for (int64_t i = first, end = first + BLOCK < words ? first + BLOCK : words; i < end; i++)                       \
        most = rank(logits[i]) > most ? rank(logits[i]) : most;                                                        \
      if (most > greatest) best = first, greatest = most;                                                              \
    }                                                                                                                  \
    while (rank(logits[best]) != greatest) best++;                                                                     \
    return best;                                                                                                       \
  }
DEFINE_LIKELIEST(likeliest_float, int32_t, rank_of_float)
DEFINE_LIKELIEST(likeliest_half, int16_t, rank_of_half)

/* After the last of the tokens. */
static int64_t likeliest_word(Decoder *d) {
  const gfb_tensor *output = gfb_runtime_output(d->runtime, 0);
  require((output->type == GFB_FLOAT32 || output->type == GFB_FLOAT16) && output->rank == 3, output,
          "float[1, tokens, words]");
  if (!d->logits) d->logits = allocate((size_t)output->size); /* the prompt's are the most */
  check(d, gfb_get_output(d->runtime, output->name, d->logits, (size_t)output->size, &d->error));
  int64_t words = output->dims[2], last = (output->dims[1] - 1) * words;
  if (output->type == GFB_FLOAT16) return likeliest_half((const int16_t *)d->logits + last, words);
  return likeliest_float((const int32_t *)d->logits + last, words);
}

/* The bundle's second graph takes the logits as state, so that they never leave the device. */
static int64_t picked_word(Decoder *d, const gfb_graph *picker) {
  int64_t word = 0;
  check(d, gfb_select_graph(d->runtime, picker->name, &d->error));
  check(d, gfb_run(d->runtime, &d->error));
  const gfb_tensor *output = gfb_runtime_output(d->runtime, 0);
  require(output->type == GFB_INT64, output, "int64[1]");
  check(d, gfb_get_output(d->runtime, output->name, &word, sizeof word, &d->error));
  check(d, gfb_select_graph(d->runtime, gfb_bundle_graph(d->bundle, 0)->name, &d->error));
  return word;
}

static int64_t next_token(Decoder *d, const int64_t *tokens, int64_t count) {
  set_sizes(d, count);
  const gfb_tensor *input;
  for (uint32_t i = 0; (input = gfb_runtime_input(d->runtime, i)); i++) set_input(d, input, tokens);
  check(d, gfb_run(d->runtime, &d->error));
  d->past += count;
  const gfb_graph *picker = gfb_bundle_graph(d->bundle, 1);
  return picker ? picked_word(d, picker) : likeliest_word(d);
}

static double now_ms(void) {
  struct timespec now;
  (void)timespec_get(&now, TIME_UTC);
  return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

int main(int argc, char **argv) {
  enum { FIRST_TOKEN = 3, UNTIMED = 2 /* the prompt, and the first run of a single token */ };
  if (argc <= FIRST_TOKEN) {
    (void)fputs("usage: generate BUNDLE COUNT TOKEN...\n", stderr);
    return 2;
  }
  Decoder d = {0};
  check(&d, gfb_bundle_open(argv[1], NULL, &d.bundle, &d.error));
  check(&d, gfb_runtime_create(d.bundle, NULL, &d.runtime, &d.error));

  int64_t count = argc - FIRST_TOKEN, *tokens = allocate((size_t)count * sizeof *tokens);
  for (int i = 0; i < count; i++) tokens[i] = strtoll(argv[FIRST_TOKEN + i], NULL, 10);
  long wanted = strtol(argv[2], NULL, 10);
  double start = 0;
  for (long i = 0; i < wanted; i++) {
    if (i == UNTIMED) start = now_ms();
    tokens[0] = next_token(&d, tokens, count);
    count = 1;
    printf("%lld%c", (long long)tokens[0], i + 1 < wanted ? ' ' : '\n');
  }
  if (wanted > UNTIMED) (void)fprintf(stderr, "%.3f ms a token\n", (now_ms() - start) / (double)(wanted - UNTIMED));
  free(d.logits);
  free(tokens);
  gfb_runtime_release(d.runtime);
  gfb_bundle_close(d.bundle);
  return 0;
}

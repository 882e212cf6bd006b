/* run_cases WHERE CASES [REFUSALS] [--only PATTERN] [--sample] [--ranged]
 *
 * WHERE is "host", for the evaluator, or a target to compile for and run on the default device. CASES is a file of our
 * own or a folder in ONNX's layout. --sample keeps, on a device, one case for each operator. --ranged opens the
 * inputs' axes to ranges, and on a device runs each case at other sizes too. */
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "case.h"
#include "ir/eval.h"

enum { BATCH = 64 };

typedef struct {
  const char *where, *source, *refusals, *only;
  bool sample, ranged;
  int passed, refused, failed;
  int narrowed; /* cases in which the compiler refused a range */
} Run;

static void load_and_lower(Context *ctx, void *user) {
  (void)ctx;
  Case *c = user;
  c->load(c);
  lower_case(c);
}

static void evaluate_outputs(Context *ctx, void *user) {
  (void)ctx;
  const Case *c = user;
  for (int i = 0; i < c->graph->outputs.count; i++) expect_output(c, i, evaluate(c->graph->outputs.at[i].tensor));
}

static void report(Run *run, const Case *c, const char *problem) {
  printf("FAIL %s: %s\n", c->name, problem);
  run->failed++;
}

/* Returns whether the case compiled, as it should. */
static bool lowers(Run *run, Case *c) {
  const char *failure = context_try(c->ctx, load_and_lower, c);
  context_locate(c->ctx, NULL);
  if (!c->refusal && !failure) return true;
  if (c->refusal && failure && strstr(failure, c->refusal))
    run->refused++;
  else if (c->refusal)
    report(run, c, format(c->ctx, "wanted the refusal \"%s\", got: %s", c->refusal, failure ? failure : "none"));
  else
    report(run, c, failure);
  return false;
}

typedef struct {
  Run *run;
  Case *c;
} Opening;

static void open_case(Context *ctx, void *user) {
  (void)ctx;
  const Opening *opening = user;
  opening->run->narrowed += open_ranges(opening->c) > 0;
  opening->c->launches = 0;
}

static bool opens(Run *run, Case *c) {
  const char *failure = context_try(c->ctx, open_case, &(Opening){run, c});
  context_locate(c->ctx, NULL);
  if (failure) report(run, c, failure);
  return !failure;
}

/* A spelled-out function is made of operators that have cases of their own. */
static bool is_sampled(const Case *c, Map *seen) {
  const OnnxGraph *graph = &c->model->graph;
  if (graph->nodes.count != 1) return false;
  const char *kind = graph->nodes.at[0].op;
  bool first = !map_get_string(seen, kind);
  map_put_string(c->ctx, seen, kind, kind);
  return first;
}

static void run_all(Context *ctx, void *user) {
  Run *run = user;
  struct stat status;
  bool folder = !stat(run->source, &status) && S_ISDIR(status.st_mode);
  Cases cases = folder ? read_case_folders(ctx, run->source, run->refusals) : read_case_file(ctx, run->source);
  Vec(Case *) waiting = {0};
  Map sampled = {0};
  for (Case *c = cases.at; c < cases.at + cases.count; c++) {
    if ((run->only && fnmatch(run->only, c->name, 0)) || !lowers(run, c)) continue;
    if (run->ranged && !opens(run, c)) continue;
    if (strcmp(run->where, "host") != 0) {
      if (!run->sample || is_sampled(c, &sampled)) PUSH(ctx, waiting, c);
      continue;
    }
    const char *failure = context_try(ctx, evaluate_outputs, c);
    if (failure)
      report(run, c, failure);
    else
      run->passed++;
  }
  for (int first = 0; first < waiting.count; first += BATCH) {
    int count = (int)min_i64(BATCH, waiting.count - first),
        wrong = run_on_device(ctx, waiting.at + first, count, run->where);
    run->failed += wrong;
    run->passed += count - wrong;
  }
}

int main(int argc, char **argv) {
  Run run = {0};
  for (int i = 1; i < argc; i++) {
    if (!strcmp(argv[i], "--sample"))
      run.sample = true;
    else if (!strcmp(argv[i], "--ranged"))
      run.ranged = true;
    else if (!strcmp(argv[i], "--only"))
      run.only = argv[++i];
    else
      *(!run.where ? &run.where : !run.source ? &run.source : &run.refusals) = argv[i];
  }
  if (!run.source)
    return fputs("usage: run_cases WHERE CASES [REFUSALS] [--only PATTERN] [--sample] [--ranged]\n", stderr), 2;
  setvbuf(stdout, NULL, _IOLBF, 0);
  Context *ctx = context_create();
  const char *failure = context_try(ctx, run_all, &run);
  if (failure) printf("FAIL: %s\n", failure);
  if (run.ranged) printf("%d cases had to keep some size fixed\n", run.narrowed);
  printf("%d passed, %d refused as expected, %d failed\n", run.passed, run.refused, run.failed);
  context_destroy(ctx);
  return failure || run.failed || !(run.passed + run.refused);
}

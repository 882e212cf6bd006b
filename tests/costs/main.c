/* fit_costs, which `./dev fit` runs: takes timings of tilings, and fits the families' cost terms to them. */
#include <stdio.h>
#include <stdlib.h>

#include "device/device.h"
#include "driver/compilation.h"
#include "driver/files.h"
#include "measure.h"
#include "report.h"
#include "toolchain/process.h"

static const char USAGE[] =
    "usage: ./dev fit TIMINGS [OPTION...] --target TARGET [FLAG...] -- MODEL [FLAG...] [-- MODEL [FLAG...]]...\n"
    "\n"
    "Fits the planner's cost terms to the file TIMINGS, and prints them as rows for compiler/machine/table.c.\n"
    "A FLAG is one of gpufusec's, such as --precision or --dim. Those before the first -- hold for every model.\n"
    "\n"
    "  --measure SECONDS  first time the config ids that TIMINGS lacks, on the device, and add them to it\n"
    "  --tilings N        the most to time for one config id (default 48)\n"
    "  --pull X           how firmly terms are held to their present values (default 0.15)\n";

enum { MAX_TIMINGS_BYTES = 256 << 20 };

typedef Vec(char *) Words;

typedef struct {
  const char *path;
  double seconds, tilings, pull;
  Words shared;      /* gpufusec's flags for every model */
  Vec(Words) models; /* each with its own */
} Command;

/* A model at one set of shapes. */
typedef struct {
  const Options *options;
  const ShapeSet *set;
} Subject;

typedef Vec(Subject) Subjects;

/* ---- The command line ---- */

static double *number_for(Command *command, const char *option) {
  if (!strcmp(option, "--measure")) return &command->seconds;
  if (!strcmp(option, "--tilings")) return &command->tilings;
  if (!strcmp(option, "--pull")) return &command->pull;
  return NULL;
}

static double parse_number(Context *ctx, const char *option, const char *text) {
  const double largest = 1e6;
  char *end = NULL;
  double number = text ? strtod(text, &end) : 0;
  if (!end || *end || !(number > 0 && number <= largest)) fail(ctx, "%s needs a number above 0, up to 1e6", option);
  return number;
}

static Command parse_command(Context *ctx, char **words) {
  if (!*words || **words == '-') fail(ctx, "the file of timings comes first; see --help");
  Command command = {.path = *words++, .tilings = 48, .pull = 0.15};
  for (; *words; words++) {
    double *number = number_for(&command, *words);
    if (number) {
      *number = parse_number(ctx, words[0], words[1]);
      words++;
    } else if (!strcmp(*words, "--")) {
      PUSH(ctx, command.models, (Words){0});
    } else {
      Words *list = command.models.count ? &command.models.at[command.models.count - 1] : &command.shared;
      PUSH(ctx, *list, *words);
    }
  }
  return command;
}

static const Options *options_of(Context *ctx, const Words *shared, const Words *own) {
  Words all = {0};
  PUSH(ctx, all, format(ctx, "fit_costs"));
  PUSH(ctx, all, format(ctx, "--explain")); /* so that no bundle need be named */
  for (int i = 0; i < shared->count; i++) PUSH(ctx, all, shared->at[i]);
  for (int i = 0; i < own->count; i++) PUSH(ctx, all, own->at[i]);
  PUSH(ctx, all, NULL);
  Options *options = NEW(ctx, Options);
  *options = parse_options(ctx, all.count - 1, all.at);
  return options;
}

static Subjects read_subjects(Context *ctx, const Command *command) {
  Subjects subjects = {0};
  for (int i = 0; i < command->models.count; i++) {
    const Options *options = options_of(ctx, &command->shared, &command->models.at[i]);
    if (options->targets.count != 1) fail(ctx, "name one --target, before the first --");
    if (subjects.count && strcmp(options->targets.at[0], subjects.at[0].options->targets.at[0]) != 0)
      fail(ctx, "all models must have the same --target");
    Compilation c = {.ctx = ctx, .options = options};
    PUSH(ctx, c.models, onnx_read_model(ctx, options->graphs.at[0].path));
    bind_options(&c);
    for (int k = 0; k < c.sets.count; k++) PUSH(ctx, subjects, (Subject){options, &c.sets.at[k]});
  }
  if (!subjects.count) fail(ctx, "no model is given; each comes after a --");
  return subjects;
}

/* ---- Measuring and fitting ---- */

static Plan *plan_subject(Context *ctx, const void *user, const PlanOptions *options) {
  const Subject *subject = user;
  return plan_graph(lower_model(ctx, subject->set->model, &subject->set->options), options);
}

static Host host_of(Context *ctx, const Options *options) {
  const Remote *remote = options->remotes.count ? options->remotes.at[0] : NULL;
  return host_with_device(ctx, (DeviceAddress){options->device, .remote = remote});
}

/* Each subject gets an even share of the time that is left, and the file is saved after each. */
static void measure_all(Context *ctx, const Command *command, const Subjects *subjects, Timings *timings) {
  double deadline = seconds_now() + command->seconds;
  const Options *first = subjects->at[0].options;
  Host host = host_of(ctx, first);
  Target target = target_named(ctx, &host, first->targets.at[0]);
  if (!target_runs_here(&target)) fail(ctx, "'%s' does not run on %s", target.name, host.device->name);

  for (int i = 0; i < subjects->count; i++) {
    const Subject *subject = &subjects->at[i];
    double left = deadline - seconds_now();
    if (i && left <= 0) {
      warn(ctx, "the time ran out before %s; the same command goes on from there", subject->options->graphs.at[0].path);
      return;
    }
    TuningSubject tuned = {plan_subject, subject, subject->options->half};
    measure(&target, tuned, (int)command->tilings, left / (subjects->count - i), timings);
    Text text = {.ctx = ctx};
    timings_print(&text, timings);
    write_file(&text, command->path);
    note(ctx, "%d timings after %s %s", timings->all.count, subject->options->graphs.at[0].path, subject->set->label);
  }
}

/* Only `native` needs a device, and no target needs a compiler. */
static Machine machine_for(Context *ctx, const Options *options) {
  Machine machine;
  if (machine_of_target(ctx, options->targets.at[0], &machine)) return machine;
  Host host = host_of(ctx, options);
  return target_named(ctx, &host, options->targets.at[0]).machine;
}

static void fit_all(Text *out, const Command *command, const Subjects *subjects, const Timings *timings) {
  Context *ctx = out->ctx;
  Machine machine = machine_for(ctx, subjects->at[0].options);
  Cases cases = {0};
  for (int i = 0; i < subjects->count; i++) {
    const Subject *subject = &subjects->at[i];
    PlanOptions options = {machine, subject->options->half, NEW(ctx, Weights), .tuning = true};
    add_cases(ctx, &cases, plan_subject(ctx, subject, &options), timings);
  }
  if (!cases.count) fail(ctx, "'%s' has no timings for these models on %s", command->path, machine.name);
  int unused = timings->all.count - count_samples(&cases);
  if (unused) warn(ctx, "%d timings are of other models or tilings, or alone in their config id", unused);
  report_fit(out, &machine, &cases, command->pull);
}

static void obey(Context *ctx, void *user) {
  Command command = parse_command(ctx, user);
  Timings timings = {.ctx = ctx};
  Text text = {.ctx = ctx};
  bool measures = command.seconds > 0;
  if (read_file(&text, command.path, MAX_TIMINGS_BYTES))
    timings_parse(&timings, command.path, text_string(&text));
  else if (!measures)
    fail(ctx, "there is no file '%s'; --measure SECONDS would make it", command.path);
  if (measures) claim_destination(ctx, command.path, &(OnnxNames){0});

  Subjects subjects = read_subjects(ctx, &command);
  if (measures) measure_all(ctx, &command, &subjects, &timings);
  Text report = {.ctx = ctx};
  fit_all(&report, &command, &subjects, &timings);
  write_file(&report, "-");
}

int main(int argc, char **argv) {
  if (argc < 2 || !strcmp(argv[1], "--help")) {
    (void)fputs(USAGE, stdout);
    return argc < 2;
  }
  Context *ctx = context_create();
  const char *failure = context_try(ctx, obey, argv + 1);
  if (failure) (void)fprintf(stderr, "fit: error: %s\n", failure);
  int status = failure != NULL;
  context_destroy(ctx);
  return status;
}

#include "target/build.h"

#include <gpufuse/format.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/codegen.h"
#include "target/probe.h"
#include "toolchain/process.h"

/* Fixed, and not this computer's cores, so that a bundle's bytes are the same wherever it is built. */
enum { CUBIN_PARTS = 16, UNITS_A_PART = 3 };

typedef struct {
  const Target *target;
  const Plan *plan;
  const Weights *weights;
  Source source;
  int share, shares; /* it launches every so many of the kernels; none if `shares` is 0 */
  bool fetch;
} Work;

/* A driver takes long to start each program that it must compile, while cubins load at once. */
int count_parts(const Target *target, const Plan *plan) {
  return target->kind == GFB_CODE_CUBIN ? (int)min_i64(CUBIN_PARTS, 1 + plan->units.count / UNITS_A_PART) : 1;
}

Sources plan_sources(Context *ctx, Plan *plan, int parts, const char *stem) {
  Strings texts = generate_programs(plan, parts);
  Sources sources = {0};
  for (int i = 0; i < texts.count; i++) {
    const char *name = texts.count > 1 ? format(ctx, "%s-%d.cl", stem, i + 1) : format(ctx, "%s.cl", stem);
    PUSH(ctx, sources, (Source){name, texts.at[i]});
  }
  return sources;
}

static BundleCode source_code(Source source) {
  return (BundleCode){.kind = GFB_CODE_SOURCE, .bytes = {source.text, (int64_t)strlen(source.text)}};
}

/* Some drivers print their warnings on the app's standard error. */
static const char *build_options(const Plan *plan) {
  return plan->integer_dot ? "-w " GFB_FILE_OPTION_INTEGER_DOT : "-w";
}

static bool is_cross_compiled(const Target *target) {
  return target->kind == GFB_CODE_CUBIN || target->kind == GFB_CODE_PTX;
}

/* ---- The jobs ---- */

static void check_source(Context *ctx, void *user, Text *out) {
  const Work *work = user;
  (void)out;
  check_syntax(ctx, &work->target->host->tools, &work->plan->machine, work->source);
}

/* Answers with the PTX, and for a cubin also its warning and its bytes, with zero bytes between them. */
static void cross_compile(Context *ctx, void *user, Text *out) {
  const Work *work = user;
  const Toolchain *tools = &work->target->host->tools;
  *out = compile_ptx(ctx, tools, work->plan, work->source);
  if (work->target->kind != GFB_CODE_CUBIN) return;
  Cubin cubin = assemble_cubin(ctx, tools, &work->plan->machine, out);
  text_append(out, "", 1);
  text_append(out, cubin.warning, strlen(cubin.warning) + 1);
  text_append(out, cubin.bytes.chars, cubin.bytes.length);
}

/* Of the launches that differ in their kernel or their size, keeps every `shares`-th. */
static void keep_share(Context *ctx, Plan *plan, int share, int shares) {
  Plan whole = *plan;
  Map seen = {0};
  memset(&plan->units, 0, sizeof plan->units);
  for (int i = 0; i < whole.units.count; i++) {
    Unit *unit = whole.units.at[i];
    const char *launch =
        format(ctx, "%s %lld %lld", unit->kernel, (long long)unit->groups, (long long)unit->group_size);
    if (map_get_string(&seen, launch)) continue;
    if (seen.count % shares == share) PUSH(ctx, plan->units, unit);
    map_put_string(ctx, &seen, launch, unit);
  }
}

/* Drivers finish compiling a kernel only when it is created, or launched at its real size; a binary fetched sooner
 * would leave that work to the app. */
static void build_on_device(Context *ctx, void *user, Text *out) {
  const Work *work = user;
  BundleProgram program = {.options = build_options(work->plan)};
  PUSH(ctx, program.codes, source_code(work->source));
  Executable executable = {work->target, *work->plan, work->weights, &program, 1};
  if (work->shares)
    keep_share(ctx, &executable.plan, work->share, work->shares);
  else
    executable.plan.units.count = 1; /* the loader builds only a program that some launch uses */
  Runner *runner = runner_open(ctx, work->target->host->selector);
  LoadedBundle *probe = load_probe(ctx, runner, &executable, (ProbeOptions){.blank = true});
  for (int i = 0; i < executable.plan.units.count && work->shares; i++) (void)runner_launch(probe, i);
  if (!work->fetch) return;
  BundleBytes binary = runner_fetch_binary(probe, 0);
  if (binary.size) text_append(out, binary.data, (size_t)binary.size);
}

static bool compiles_into_shared_cache(const gfb_device *device) {
  const char *enabled = getenv("POCL_KERNEL_CACHE");
  return strstr(device->platform_name, "Portable Computing Language") && (!enabled || strcmp(enabled, "0") != 0);
}

/* PoCL compiles each kernel at its first launch, and once more for a binary, all on one core. Any failure here comes
 * again in the build that follows. */
void warm_driver_cache(Context *ctx, const Target *target, const Plan *plan, const Weights *weights, Source source,
                       bool for_binary) {
  int steps = 0;
  for (int i = 0; i < plan->units.count; i++) steps += plan->units.at[i]->steps.count;
  int count = (int)min_i64(count_cores(), min_i64(steps / UNITS_A_PART, plan->units.count + for_binary));
  if (count < 2 || !compiles_into_shared_cache(target->host->device)) return;
  Job *jobs = NEW_ARRAY(ctx, Job, count);
  Work *works = NEW_ARRAY(ctx, Work, count);
  for (int i = 0; i < count; i++) {
    bool fetch = for_binary && i == count - 1;
    works[i] = (Work){target, plan, weights, source, i, fetch ? 0 : count - for_binary, fetch};
    jobs[i] = (Job){.body = build_on_device, .user = &works[i]};
  }
  run_jobs(ctx, jobs, count, (Progress){.label = format(ctx, "%s: building kernels", target->name)});
}

static Job *run_on_each(Context *ctx, Work work, Sources sources, void (*body)(Context *, void *, Text *),
                        const char *verb) {
  Job *jobs = NEW_ARRAY(ctx, Job, sources.count);
  Work *works = NEW_ARRAY(ctx, Work, sources.count);
  for (int i = 0; i < sources.count; i++) {
    works[i] = work;
    works[i].source = sources.at[i];
    jobs[i] = (Job){.body = body, .user = &works[i]};
  }
  run_jobs(ctx, jobs, sources.count, (Progress){.label = format(ctx, "%s: %s kernels", work.target->name, verb)});
  for (int i = 0; i < sources.count; i++)
    if (jobs[i].failure)
      fail(ctx, "%s %s failed (--emit-cl writes that file): %s", verb, sources.at[i].name, jobs[i].failure);
  return jobs;
}

/* ---- Programs ---- */

/* Returns ptxas's warning, or an empty text. */
static const char *add_cross_compiled(Context *ctx, BundleProgram *program, const Target *target, const Text *answer) {
  int capability = target->machine.capability;
  int64_t length = (int64_t)strlen(text_string(answer));
  const char *warning = "";
  if (target->kind == GFB_CODE_CUBIN) {
    warning = answer->chars + length + 1;
    const char *cubin = warning + strlen(warning) + 1, *end = answer->chars + answer->length;
    PUSH(ctx, program->codes, (BundleCode){GFB_CODE_CUBIN, capability, {cubin, end - cubin}});
  }
  PUSH(ctx, program->codes, (BundleCode){GFB_CODE_PTX, capability, {answer->chars, length}});
  return warning;
}

BundleProgram *build_programs(Context *ctx, const Target *target, const Plan *plan, const Weights *weights,
                              Sources sources) {
  Work work = {.target = target, .plan = plan, .weights = weights, .shares = 1, .fetch = true};
  BundleProgram *programs = NEW_ARRAY(ctx, BundleProgram, sources.count);
  for (int i = 0; i < sources.count; i++) programs[i].options = build_options(plan);
  if (is_cross_compiled(target)) {
    const Job *jobs = run_on_each(ctx, work, sources, cross_compile, "compiling");
    for (int i = 0; i < sources.count; i++) {
      const char *warning = add_cross_compiled(ctx, &programs[i], target, &jobs[i].output);
      if (*warning) warn(ctx, "'%s' will be right but slow; try another clang. ptxas says: %s", target->name, warning);
    }
  } else if (target->host->tools.clang) {
    (void)run_on_each(ctx, work, sources, check_source, "checking");
  }
  if (target->kind == GFB_CODE_DRIVER_BINARY && sources.count) {
    CHECK(ctx, sources.count == 1);
    warm_driver_cache(ctx, target, plan, weights, sources.at[0], true);
    Text binary = run_on_each(ctx, work, sources, build_on_device, "building")->output;
    if (binary.length)
      PUSH(ctx, programs->codes,
           (BundleCode){.kind = GFB_CODE_DRIVER_BINARY, .bytes = {binary.chars, (int64_t)binary.length}});
    else
      warn(ctx, "the driver gives no binaries, so '%s' holds source alone", target->name);
  }
  /* A cubin's source passes limits that the driver's own compiler keeps. */
  for (int i = 0; i < sources.count && !target->machine.cubin; i++)
    PUSH(ctx, programs[i].codes, source_code(sources.at[i]));
  return programs;
}

Executable build_executable(Context *ctx, const Target *target, const Plan *plan, const Weights *weights,
                            Sources sources) {
  BundleProgram *programs = NEW_ARRAY(ctx, BundleProgram, sources.count);
  const Job *jobs = NULL;
  if (is_cross_compiled(target))
    jobs = run_on_each(ctx, (Work){.target = target, .plan = plan}, sources, cross_compile, "compiling");
  for (int i = 0; i < sources.count; i++) {
    programs[i].options = build_options(plan);
    if (jobs)
      (void)add_cross_compiled(ctx, &programs[i], target, &jobs[i].output); /* a slow candidate shows in its time */
    else
      PUSH(ctx, programs[i].codes, source_code(sources.at[i]));
    programs[i].codes.count = 1; /* a fall-back would hide a failure */
  }
  return (Executable){target, *plan, weights, programs, sources.count};
}

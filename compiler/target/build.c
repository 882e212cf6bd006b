#include "target/build.h"

#include <gpufuse/format.h>
#include <string.h>

#include "codegen/codegen.h"
#include "device/pocl.h"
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
  return format(plan->graph->ctx, "-w%s%s%s", plan->integer_dot ? " " GFB_FILE_OPTION_INTEGER_DOT : "",
                plan->half_math ? " " GFB_FILE_OPTION_HALF_MATH : "",
                plan->subgroup_sums ? " " GFB_FILE_OPTION_SUBGROUP_SUMS : "");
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

/* Of the launches that differ in their kernel or their size, every `shares`-th. */
static Units share_of_launches(Context *ctx, const Plan *plan, int share, int shares) {
  Units kept = {0};
  Map seen = {0};
  for (int i = 0; i < plan->units.count; i++) {
    Unit *unit = plan->units.at[i];
    long long groups = shares_its_kernel(unit) ? 0 : unit->groups; /* such a chain always has few */
    const char *launch = format(ctx, "%s %lld %lld", unit->kernel, groups, (long long)unit->group_size);
    if (map_get_string(&seen, launch)) continue;
    if (seen.count % shares == share) PUSH(ctx, kept, unit);
    map_put_string(ctx, &seen, launch, unit);
  }
  return kept;
}

/* In any of the kernel's launches, at any sizes. */
static int64_t most_items(const Plan *plan, const char *kernel) {
  int64_t most = 0;
  for (int i = 0; i < plan->units.count; i++) {
    const Unit *unit = plan->units.at[i];
    int64_t groups = unit->ranged_groups ? min_i64(unit->ranged_groups->hi, INT32_MAX) : unit->groups;
    if (unit->kernel == kernel) most = max_i64(most, groups * unit->group_size);
  }
  return most;
}

/* Drivers finish compiling a kernel only when it is created, or launched at its real size; a binary fetched sooner
 * would leave that work to the app. */
static void build_on_device(Context *ctx, void *user, Text *out) {
  const Work *work = user;
  BundleProgram program = {.options = build_options(work->plan)};
  PUSH(ctx, program.codes, source_code(work->source));
  Executable executable = {work->target, *work->plan, work->weights, &program, 1};
  Units *launches = &executable.plan.units;
  if (work->shares)
    *launches = share_of_launches(ctx, work->plan, work->share, work->shares);
  else
    launches->count = 1; /* the loader builds only a program that some launch uses */
  Runner *runner = runner_open(ctx, &work->target->host->address);
  LoadedBundle *probe = load_probe(ctx, runner, &executable, (ProbeOptions){.blank = true});
  for (int i = 0; i < launches->count && work->shares; i++) (void)runner_launch(probe, i);
  if (!work->fetch) return;
  for (int i = 0; i < launches->count; i++)
    spare_second_compilation(ctx, launches->at[i]->kernel, most_items(work->plan, launches->at[i]->kernel));
  BundleBytes binary = runner_fetch_binary(probe, 0);
  if (binary.size) text_append(out, binary.data, (size_t)binary.size);
}

/* PoCL compiles each kernel at its first launch, on one core. The program comes first, or each job would build it. Any
 * failure here comes again in the build that follows. */
void warm_driver_cache(Context *ctx, const Target *target, const Plan *plan, const Weights *weights, Source source) {
  int count =
      (int)min_i64(device_jobs(&target->host->address), share_of_launches(ctx, plan, 0, 1).count / UNITS_A_PART);
  if (count < 2 || !has_shared_cache(target->host->device)) return;
  Progress progress = {.label = format(ctx, "%s: building kernels", target->name)};
  run_jobs(ctx, &(Job){.body = build_on_device, .user = &(Work){target, plan, weights, source, .shares = 0}}, 1,
           progress);
  Job *jobs = NEW_ARRAY(ctx, Job, count);
  for (int i = 0; i < count; i++)
    jobs[i] =
        (Job){.body = build_on_device, .user = KEEP(ctx, Work, target, plan, weights, source, i, .shares = count)};
  run_jobs(ctx, jobs, count, progress);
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
      if (*warning)
        warn(ctx,
             "a kernel for '%s' will be right but slow; another clang or --no-chains may avoid that. ptxas says: %s",
             target->name, warning);
    }
  } else if (target->host->tools.clang) {
    (void)run_on_each(ctx, work, sources, check_source, "checking");
  }
  if (target->kind == GFB_CODE_DRIVER_BINARY && sources.count) {
    CHECK(ctx, sources.count == 1);
    warm_driver_cache(ctx, target, plan, weights, sources.at[0]);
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

/* Assembles programs. A step is its parameters as macros, its hooks and its templates' text, with each function's name
 * prefixed by a macro too; a kernel calls its steps' tile(). Equal steps and equal kernels are printed once. */
#include "codegen/codegen.h"

#include "codegen/entry.h"
#include "codegen/hook.h"
#include "codegen/spelling.h"
#include "codegen/templates.h"
#include "schedule/chains.h"
#include <string.h>

typedef struct {
  Text text;
  Map steps;     /* from a step's text to its prefix */
  Map explained; /* the templates whose head comment has been printed */
} Program;

typedef struct {
  Context *ctx;
  Plan *plan;
  Map printed; /* from a step's text to the one copy of it */
  Map kernels; /* from the key of a kernel's code to the first unit with it */
  Program *programs;
  int parts;
} Generator;

static const char *template_text(Context *ctx, const char *name) {
  for (const Template *t = templates; t->name; t++)
    if (!strcmp(t->name, name)) return t->text;
  fail(ctx, "internal error: no template '%s'", name);
}

static const char *after_head(const char *text) { return strstr(text, "*/\n") + 3; }

static const char *next_line(const char *line) { return line + strcspn(line, "\n") + (strchr(line, '\n') != NULL); }

/* The functions and the macros that a template defines. */
static void scan_template(Context *ctx, const char *text, Strings *functions, Strings *macros) {
  for (const char *line = text; *line; line = next_line(line)) {
    if (!strncmp(line, "#define ", 8)) PUSH(ctx, *macros, copy_string(ctx, line + 8, strcspn(line + 8, " (\n")));
    if (strncmp(line, "INLINE ", 7) != 0) continue;
    const char *end = strchr(line, '('), *start = end;
    while (start[-1] != ' ' && start[-1] != '*') start--;
    PUSH(ctx, *functions, copy_string(ctx, start, (size_t)(end - start)));
  }
}

static void emit_parameters(Text *out, const Step *step, bool exclusive) {
  text_printf(out,
              step->watched ? "#define PARAMETERS Watch *watch, BUFFERS\n#define BUFFERS " : "#define PARAMETERS ");
  for (int i = 0; i < step->arguments.count; i++) {
    Argument argument = step->arguments.at[i];
    text_printf(out, "%s%sglobal %s *%sb%d", i ? ", " : "", argument.written ? "" : "const ",
                spell_memory_type(argument.buffer->type), exclusive ? "restrict " : "", i);
  }
  if (step->image) text_printf(out, ", read_only image1d_buffer_t image, int first_texel");
  text_printf(out, " SIZE_PARAMETERS\n#define ARGUMENTS %sb0", step->watched ? "watch, " : "");
  for (int i = 1; i < step->arguments.count; i++) text_printf(out, ", b%d", i);
  if (step->image) text_printf(out, ", image, first_texel");
  text_printf(out, " SIZE_ARGUMENTS\n#define SIZE_PARAMETERS");
  for (int i = 0; i < step->sizes.count; i++) text_printf(out, "%s int size%d", i ? "," : " ,", i);
  text_printf(out, "\n#define SIZE_ARGUMENTS");
  for (int i = 0; i < step->sizes.count; i++) text_printf(out, "%s size%d", i ? "," : " ,", i);
  for (int i = 0; i < step->parameters.count; i++)
    text_printf(out, "\n#define %s %s", step->parameters.at[i].name, step->parameters.at[i].value);
  text_printf(out, "\n\n");
}

/* All that tells one step from another; equal steps give one pointer. */
static const char *step_text(Generator *g, const Step *step) {
  Text text = {.ctx = g->ctx};
  text_printf(&text, "/* %s */\n", step->settings);
  emit_parameters(&text, step, g->plan->machine.cpu);
  for (int i = 0; i < step->hooks.count; i++) emit_hook(&text, g->plan, step, step->hooks.at[i]);
  for (int i = 0; i < step->arguments.count; i++) g->plan->fp64 |= step->arguments.at[i].buffer->type == TYPE_F64;
  const char *copy = map_get_string(&g->printed, text_string(&text));
  if (!copy) {
    copy = copy_string(g->ctx, text.chars, text.length);
    map_put_string(g->ctx, &g->printed, copy, copy);
  }
  text_release(&text);
  return copy;
}

/* A function around a template's, which gives the hooks their watch and returns whether a half overflowed. */
static void emit_watcher(Text *out, const char *qualifiers, const char *prefix, const char *name, const char *inner,
                         bool gate) {
  text_printf(out, "%s bool %s_%s(BUFFERS, %sint index, local uchar *shared) {\n", qualifiers, prefix, name,
              gate ? "Gate gate, " : "");
  text_printf(out, "  Watch seen = {0}, *watch = &seen;\n  %s(ARGUMENTS, %sindex, shared);\n", inner,
              gate ? "gate, " : "");
  text_printf(out, "  return overflowed(watch);\n}\n\n");
}

/* What entry.c calls in place of the template's own functions. A CPU's kernels call a tile through a link, which is not
 * inlined: it is then compiled once for all its uses in chains, and not again in each copy that PoCL makes of a kernel.
 */
static void emit_wrappers(Text *out, const Machine *machine, const Step *step, const char *prefix) {
  const char *apart = "static __attribute__((noinline))";
  if (step->watched) {
    if (step->begins) emit_watcher(out, "INLINE", prefix, "watched_begin", "begin", step->takes_gate);
    emit_watcher(out, "INLINE", prefix, "watched_tile", "tile", false);
    if (machine->cpu) emit_watcher(out, apart, prefix, "watched_link", "tile", false);
    text_printf(out, "#undef BUFFERS\n");
  } else if (machine->cpu) {
    text_printf(out, "%s void %s_link(PARAMETERS, int index, local uchar *shared) {\n", apart, prefix);
    text_printf(out, "  tile(ARGUMENTS, index, shared);\n}\n\n");
  }
}

static const char *emit_step(Generator *g, Program *program, const Step *step, const char *text) {
  const char *prefix = map_get(&program->steps, text);
  if (prefix) return prefix;
  map_put(g->ctx, &program->steps, text, prefix = format(g->ctx, "step%d", program->steps.count));
  Text *out = &program->text;
  Strings functions = {0}, macros = {0};
  for (int i = 0; i < step->hooks.count; i++) PUSH(g->ctx, functions, step->hooks.at[i]->name);
  for (int i = 0; i < step->templates.count; i++)
    scan_template(g->ctx, template_text(g->ctx, step->templates.at[i]), &functions, &macros);
  text_printf(out, "\n");
  for (int i = 0; i < functions.count; i++)
    text_printf(out, "#define %s %s_%s\n", functions.at[i], prefix, functions.at[i]);
  text_printf(out, "%s", text);
  for (int i = 0; i < step->templates.count; i++) {
    const char *template = template_text(g->ctx, step->templates.at[i]);
    text_printf(out, "%s\n", map_get(&program->explained, template) ? after_head(template) : template);
    map_put(g->ctx, &program->explained, template, template);
  }
  emit_wrappers(out, &g->plan->machine, step, prefix);
  text_printf(out, "#undef PARAMETERS\n#undef ARGUMENTS\n#undef SIZE_PARAMETERS\n#undef SIZE_ARGUMENTS\n");
  for (int i = 0; i < step->parameters.count; i++) {
    const char *name = step->parameters.at[i].name;
    text_printf(out, "#undef %.*s\n", (int)strcspn(name, "("), name);
  }
  for (int i = 0; i < functions.count; i++) text_printf(out, "#undef %s\n", functions.at[i]);
  for (int i = 0; i < macros.count; i++) text_printf(out, "#undef %s\n", macros.at[i]);
  return prefix;
}

static void emit_unit(Generator *g, const Unit *unit, const char *name, const char *const *texts) {
  Program *program = &g->programs[unit->program];
  const char **prefixes = NEW_ARRAY(g->ctx, const char *, unit->steps.count);
  for (int i = 0; i < unit->steps.count; i++) prefixes[i] = emit_step(g, program, unit->steps.at[i], texts[i]);
  emit_entry(&program->text, &g->plan->machine, unit, name, prefixes);
}

static const char **step_texts(Generator *g, const Unit *unit) {
  const char **texts = NEW_ARRAY(g->ctx, const char *, unit->steps.count);
  for (int i = 0; i < unit->steps.count; i++) texts[i] = step_text(g, unit->steps.at[i]);
  return texts;
}

static void generate_unit(Generator *g, Unit *unit) {
  const char **texts = step_texts(g, unit);
  Text key = {.ctx = g->ctx};
  const char **identities = NEW_ARRAY(g->ctx, const char *, unit->steps.count);
  for (int i = 0; i < unit->steps.count; i++) identities[i] = format(g->ctx, "%p", (const void *)texts[i]);
  emit_entry(&key, &g->plan->machine, unit, "", identities);
  const Unit *twin = map_get_string(&g->kernels, text_string(&key));
  if (twin) {
    unit->kernel = twin->kernel;
    unit->program = twin->program;
    text_release(&key);
    return;
  }
  unit->kernel = format(g->ctx, "k%d_%s", g->kernels.count, unit->name);
  unit->program = 0;
  for (int i = 1; i < g->parts; i++)
    if (g->programs[i].text.length < g->programs[unit->program].text.length) unit->program = i;
  map_put_string(g->ctx, &g->kernels, text_string(&key), unit);
  emit_unit(g, unit, unit->kernel, texts);
}

static void generate_kernel_of_chains(Generator *g, const Units *chains) {
  const char *kernel = format(g->ctx, "k%d_chains", g->kernels.count);
  map_put_string(g->ctx, &g->kernels, kernel, chains->at[0]);
  equalize_signatures(g->ctx, chains);
  const char **functions = NEW_ARRAY(g->ctx, const char *, chains->count);
  for (int i = 0; i < chains->count; i++) {
    Unit *chain = chains->at[i];
    chain->kernel = kernel;
    chain->program = 0;
    functions[i] = format(g->ctx, "%s%d_%s", kernel, i, chain->name);
    emit_unit(g, chain, functions[i], step_texts(g, chain));
  }
  emit_kernel_of_chains(&g->programs[0].text, &g->plan->machine, chains, functions);
}

/* A driver compiles a function anew for each kernel that calls it, so a CPU's chains share as few kernels as they can.
 */
static void generate_cpu_chains(Generator *g) {
  Vec(Units) kernels = {0};
  for (int i = 0; i < g->plan->units.count; i++) {
    Unit *unit = g->plan->units.at[i];
    if (!shares_its_kernel(unit)) continue;
    int k = 0;
    while (k < kernels.count && !can_share_kernel(&g->plan->machine, &kernels.at[k], unit)) k++;
    if (k == kernels.count) PUSH(g->ctx, kernels, (Units){0});
    PUSH(g->ctx, kernels.at[k], unit);
  }
  for (int k = 0; k < kernels.count; k++) generate_kernel_of_chains(g, &kernels.at[k]);
}

static const char *with_prelude(const Generator *g, Program *program) {
  const Machine *machine = &g->plan->machine;
  Text text = {.ctx = g->ctx};
  if (g->plan->fp64) text_printf(&text, "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n");
  print_machine_macros(&text, machine);
  text_printf(&text, "#define QUEUE_ROW %d\n", QUEUE_ROW);
  if (machine->chains == CHAINS_SLICES) text_printf(&text, "#define QUEUE_SLICES %d\n", count_slices(machine));
  text_printf(&text, "\n");
  const char *prelude[] = {"prelude", machine->prelude, "math"};
  for (int i = 0; i < COUNT_OF(prelude); i++) text_printf(&text, "%s\n", template_text(g->ctx, prelude[i]));
  if (machine->chains == CHAINS_SLICES) text_printf(&text, "%s\n", template_text(g->ctx, "cpu_chains"));
  text_append(&text, text_string(&program->text), program->text.length);
  text_release(&program->text);
  return text_string(&text);
}

Strings generate_programs(Plan *plan, int parts) {
  Context *ctx = plan->graph->ctx;
  Generator g = {ctx, plan, .programs = NEW_ARRAY(ctx, Program, parts), .parts = parts};
  for (int i = 0; i < parts; i++) g.programs[i].text.ctx = ctx;
  for (int i = 0; i < plan->units.count; i++)
    if (!shares_its_kernel(plan->units.at[i])) generate_unit(&g, plan->units.at[i]);
  generate_cpu_chains(&g);
  Strings sources = {0};
  for (int i = 0; i < parts && g.programs[i].text.length; i++) PUSH(ctx, sources, with_prelude(&g, &g.programs[i]));
  return sources;
}

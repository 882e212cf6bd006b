/* The flags that show a compilation as it goes, and the files that go with its bundle. */
#include "driver/compilation.h"
#include "driver/files.h"
#include "driver/names.h"
#include "driver/reports.h"
#include "ir/print.h"

static void print_and_release(Text *text) {
  write_file(text, "-");
  text_release(text);
}

void claim_destinations(const Compilation *c) {
  const Options *o = c->options;
  OnnxNames taken = {0};
  for (int i = 0; i < c->files_read.count; i++) PUSH(c->ctx, taken, c->files_read.at[i]);
  const char *paths[] = {o->output, o->header, o->depfile, o->dot};
  for (int i = 0; i < COUNT_OF(paths); i++) claim_destination(c->ctx, paths[i], &taken);
  if (o->emit_cl) make_folders(c->ctx, o->emit_cl);
}

void show_graph(const Compilation *c, const ShapeSet *set) {
  if (!c->options->dump_ir) return;
  Text text = {.ctx = c->ctx};
  text_printf(&text, "# The graph%s%s\n", *set->label ? " at " : "", printable(c->ctx, set->label));
  print_graph(&text, set->unplanned);
  print_and_release(&text);
}

/* The second device's `native` is "native 2". */
static const char *distinct_name(const Compilation *c, const Target *target) {
  for (int i = 1; i < c->hosts.count; i++)
    if (target->host == c->hosts.at[i]) return format(c->ctx, "%s %d", target->name, i + 1);
  return target->name;
}

/* One drawing is all that a viewer shows, so it is of the first target and shapes. */
void show_plan(Compilation *c, const Target *target, const ShapeSet *set, const Plan *plan) {
  const char *title = format(c->ctx, "%s%s%s", distinct_name(c, target), *set->label ? " at " : "", set->label);
  Text text = {.ctx = c->ctx};
  if (c->options->dump_ir) {
    text_printf(&text, "# The plan for %s\n", printable(c->ctx, title));
    print_plan(&text, plan);
  }
  if (c->options->explain) print_explanation(&text, plan, title);
  if (c->options->dot && !c->drawing.length) print_drawing(&c->drawing, plan, title);
  print_and_release(&text);
}

const char *source_stem(const Compilation *c, const Target *target, const ShapeSet *set) {
  return plain_word(c->ctx, format(c->ctx, "%s %.100s", distinct_name(c, target), c->sets.count > 1 ? set->label : ""));
}

void show_sources(const Compilation *c, Sources sources) {
  for (int i = 0; i < sources.count && c->options->emit_cl; i++) {
    Text text = {.ctx = c->ctx};
    text_printf(&text, "%s", sources.at[i].text);
    write_file(&text, format(c->ctx, "%s/%s", c->options->emit_cl, sources.at[i].name));
    text_release(&text);
  }
}

void write_companions(const Compilation *c) {
  const Options *o = c->options;
  Text header = {.ctx = c->ctx}, depfile = {.ctx = c->ctx};
  if (o->dot) write_file(&c->drawing, o->dot);
  if (o->header) {
    print_header(&header, &c->bundle, o->output);
    write_file(&header, o->header);
  }
  if (o->depfile) {
    print_depfile(&depfile, o->output, c->files_read);
    write_file(&depfile, o->depfile);
  }
}

/* --dot: a box for each step, listing the nodes fused into it, and an arrow for each buffer that passes between two.
 * A frame holds the steps of a chain. Weights and the Prepare stage are left out, as they would triple the boxes and
 * say little. */
#include "driver/names.h"
#include "driver/reports.h"
#include "ir/print.h"

enum { MOST_NODES = 14, LONGEST_LINE = 72 };

/* For a quoted label, in which Graphviz also reads entities. */
static const char *escaped(Context *ctx, const char *name) {
  Text text = {.ctx = ctx};
  int length = 0;
  for (const char *c = printable(ctx, name); *c; c++) {
    if ((*c & 0xc0) != 0x80 && ++length > LONGEST_LINE) return format(ctx, "%s...", text_string(&text));
    if (*c == '&')
      text_printf(&text, "&amp;");
    else
      text_printf(&text, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
  }
  return text_string(&text);
}

static const char *typed(Context *ctx, const Buffer *buffer) {
  return format(ctx, "%s%s", type_name(buffer->type), shape_formula(ctx, &buffer->shape));
}

static void print_box(Text *out, const Unit *unit, int id, const char *number) {
  text_printf(out, "  unit%d [label=\"%s %s\\l%s\\l\\l", id, number, unit->name, escaped(out->ctx, unit->settings));
  for (int i = 0; i < unit->nodes.count && i < MOST_NODES; i++)
    text_printf(out, "%s  %s\\l", unit->nodes.at[i]->op, escaped(out->ctx, unit->nodes.at[i]->node));
  if (unit->nodes.count > MOST_NODES) text_printf(out, "and %d more\\l", unit->nodes.count - MOST_NODES);
  text_printf(out, "\"];\n");
}

/* writers[buffer] is one more than the id of the last unit that wrote it. */
static void print_arrows(Text *out, const Unit *unit, int id, int *writers) {
  for (int i = 0; i < unit->arguments.count; i++) {
    Argument argument = unit->arguments.at[i];
    const Buffer *buffer = argument.buffer;
    if (buffer->kind == BUFFER_INPUT) text_printf(out, "  buffer%d -> unit%d;\n", buffer->id, id);
    if (argument.read && writers[buffer->id])
      text_printf(out, "  unit%d -> unit%d [label=\" %s\", tooltip=\"%s\"];\n", writers[buffer->id] - 1, id,
                  typed(out->ctx, buffer), escaped(out->ctx, buffer->name));
    if (argument.written && buffer->kind == BUFFER_OUTPUT) text_printf(out, "  unit%d -> buffer%d;\n", id, buffer->id);
    if (argument.written && buffer->kind != BUFFER_COUNTERS) writers[buffer->id] = id + 1;
  }
}

/* Returns how many boxes it took. The arrows follow the frame, which would draw in whatever they name. */
static int print_launch(Text *out, const Unit *unit, int number, int first, int *writers) {
  if (is_lone_step(unit)) {
    print_box(out, unit, first, format(out->ctx, "%d", number));
    print_arrows(out, unit, first, writers);
    return 1;
  }
  text_printf(out, "  subgraph cluster%d {\n  label=\"%d %s\";\n", number, number, unit->name);
  for (int i = 0; i < unit->links.count; i++)
    print_box(out, unit->links.at[i], first + i, format(out->ctx, "%d.%d", number, i));
  text_printf(out, "  }\n");
  for (int i = 0; i < unit->links.count; i++) print_arrows(out, unit->links.at[i], first + i, writers);
  return unit->links.count;
}

void print_drawing(Text *out, const Plan *plan, const char *title) {
  Context *ctx = out->ctx;
  text_printf(out,
              "digraph plan {\n"
              "  graph [label=\"%s\", labelloc=t, fontname=Helvetica, ranksep=0.25];\n"
              "  node [shape=box, style=\"rounded,filled\", fillcolor=\"#e8f0fa\", fontname=Helvetica, fontsize=11];\n"
              "  edge [fontname=Helvetica, fontsize=9, fontcolor=\"#555555\"];\n",
              escaped(ctx, title));
  for (int i = 0; i < plan->buffers.count; i++) {
    const Buffer *buffer = plan->buffers.at[i];
    if (buffer->kind != BUFFER_INPUT && buffer->kind != BUFFER_OUTPUT) continue;
    text_printf(out, "  buffer%d [shape=ellipse, fillcolor=\"#fdf0d5\", label=\"%s\\n%s\"];\n", buffer->id,
                escaped(ctx, buffer->name), typed(ctx, buffer));
  }
  int *writers = NEW_ARRAY(ctx, int, plan->buffers.count);
  for (int i = 0, boxes = 0; i < plan->units.count; i++)
    if (!plan->units.at[i]->prepare) boxes += print_launch(out, plan->units.at[i], i, boxes, writers);
  text_printf(out, "}\n");
}

/* --explain: the totals, then each launch with the buffers that it writes. */
#include <string.h>

#include "driver/names.h"
#include "driver/reports.h"
#include "ir/print.h"
#include "schedule/repeats.h"

enum { WIDTH = 118, INDENT = 14 };

static const char *in_words(Context *ctx, int64_t count, const char *unit) {
  if (count < 1000) return format(ctx, "%lld %s", (long long)count, unit);
  const char *prefix = "kMGTPE";
  double value = (double)count / 1000;
  for (; value >= 999.5; prefix++) value /= 1000;
  return format(ctx, "%.3g %c%s", value, *prefix, unit);
}

const char *bytes_in_words(Context *ctx, int64_t bytes) { return in_words(ctx, bytes, "B"); }

static void print_list(Text *out, const char *label, Strings items) {
  if (!items.count) return;
  text_printf(out, "    %-*s", INDENT - 4, label);
  for (size_t i = 0, column = INDENT; i < (size_t)items.count; column += strlen(items.at[i++]) + 2) {
    bool wraps = i && column + strlen(items.at[i]) > WIDTH;
    if (wraps) text_printf(out, ",\n%*s", (int)(column = INDENT), "");
    text_printf(out, "%s%s", i && !wraps ? ", " : "", items.at[i]);
  }
  text_printf(out, "\n");
}

static const char *buffer_title(Context *ctx, const Buffer *buffer) {
  return format(ctx, "%%%d%s%s", buffer->id, buffer->name && *buffer->name ? " " : "", printable(ctx, buffer->name));
}

static const char *buffer_place(Context *ctx, const Buffer *buffer) {
  if (buffer->kind == BUFFER_INPUT) return "an input";
  if (buffer->kind == BUFFER_OUTPUT) return "an output";
  if (buffer->kind == BUFFER_STATE) return "a state";
  if (buffer->kind == BUFFER_WEIGHT) return "a weight";
  return format(ctx, "arena %d at %lld", buffer->index, (long long)buffer->offset);
}

static void print_buffer(Text *out, const char *label, const Buffer *buffer) {
  Context *ctx = out->ctx;
  text_printf(out, "    %-*s%s: %s%s, %s, %s\n", INDENT - 4, label, buffer_title(ctx, buffer), type_name(buffer->type),
              shape_formula(ctx, &buffer->shape), bytes_in_words(ctx, buffer->bytes), buffer_place(ctx, buffer));
  if (buffer->reason && buffer->kind != BUFFER_INPUT)
    text_printf(out, "%*s  why: %s\n", INDENT, "", printable(ctx, buffer->reason));
}

static bool is_overflow_flag(const Unit *unit, const Buffer *buffer) {
  return buffer == unit->overflows || buffer == unit->any_overflow;
}

static void print_regions(Text *out, const Region *region) {
  if (!region) return;
  print_regions(out, region->outer);
  text_printf(out, "    turns     %s%s, of %s (%s)\n", region->limit ? "at most " : "",
              printable(out->ctx, expr_string(region->turns)), printable(out->ctx, region->origin->node),
              region->origin->op);
}

static void print_step(Text *out, const Unit *unit, const char *id, bool chained) {
  Context *ctx = out->ctx;
  Strings nodes = {0}, reads = {0}, weights = {0};
  for (int i = 0; i < unit->nodes.count; i++)
    PUSH(ctx, nodes, format(ctx, "%s (%s)", printable(ctx, unit->nodes.at[i]->node), unit->nodes.at[i]->op));
  for (int i = 0; i < unit->arguments.count; i++) {
    const Buffer *buffer = unit->arguments.at[i].buffer;
    if (buffer->kind == BUFFER_WEIGHT)
      PUSH(ctx, weights,
           format(ctx, "%s %s%s", buffer_title(ctx, buffer), type_name(buffer->type),
                  shape_formula(ctx, &buffer->shape)));
    else if (unit->arguments.at[i].read)
      PUSH(ctx, reads, buffer_title(ctx, buffer));
  }
  text_printf(out, "\n%3s %s%s\n", id, unit->name, unit->prepare ? " (once, in the Prepare stage)" : "");
  print_list(out, "nodes", nodes);
  print_regions(out, unit->region);
  const Group *group = unit->steps.at[0]->group;
  if (group && group->branch) text_printf(out, "    only if   %s\n", printable(ctx, expr_string(group->branch->taken)));
  Expr only_if = unit->steps.at[0]->only_if;
  if (only_if) text_printf(out, "    only if   %s\n", printable(ctx, expr_string(only_if)));
  if (unit->settings) text_printf(out, "    template  %s\n", unit->settings);
  if (unit->config_id) text_printf(out, "    config    %s\n", unit->config_id);
  text_printf(out, "    %-10s%lld %s of %lld, %s of local memory; %s, %s moved\n", chained ? "step" : "launch",
              (long long)unit->groups, chained ? "tiles" : "groups", (long long)unit->group_size,
              bytes_in_words(ctx, unit->local_memory), in_words(ctx, unit->flops, "FLOP"),
              bytes_in_words(ctx, unit->bytes));
  print_list(out, "reads", reads);
  print_list(out, "weights", weights);
  for (int i = 0; i < unit->arguments.count; i++)
    if (unit->arguments.at[i].written && !is_overflow_flag(unit, unit->arguments.at[i].buffer))
      print_buffer(out, "writes", unit->arguments.at[i].buffer);
}

static void print_unit(Text *out, const Unit *unit, int id) {
  Context *ctx = out->ctx;
  if (is_lone_step(unit)) {
    print_step(out, unit, format(ctx, "%d", id), false);
    return;
  }
  text_printf(out, "\n%3d %s\n    launch    %lld groups of %lld, for %sthe next %d steps; %s, %s moved\n", id,
              unit->name, (long long)unit->groups, (long long)unit->group_size, unit->loop ? "all turns of " : "",
              unit->links.count, in_words(ctx, unit->flops, "FLOP"), bytes_in_words(ctx, unit->bytes));
  if (unit->queue) print_buffer(out, "writes", unit->queue);
  for (int i = 0; i < unit->links.count; i++) print_step(out, unit->links.at[i], format(ctx, "%d.%d", id, i), true);
}

static void print_tier(Text *out, const Graph *graph, const Tier *tier) {
  text_printf(out, "\nThe tier for runs about as large as");
  for (int i = 0, listed = 0; i < graph->dimensions.count; i++) {
    const Dimension *d = &graph->dimensions.at[i];
    if (!d->size->ranged) continue;
    text_printf(out, "%s%s=%lld..%lld", listed++ ? "," : " ", printable(out->ctx, d->name),
                (long long)d->size->samples[tier->first], (long long)d->size->samples[tier->last]);
  }
  text_printf(out, "\n");
}

static void print_totals(Text *out, const Plan *plan) {
  Context *ctx = out->ctx;
  int64_t launches = 0, flops = 0, moved = 0, weights = 0, scratch = 0, persistent = 0;
  for (int i = 0; i < plan->units.count; i++) {
    if (plan->units.at[i]->prepare || !runs_at_initial_sizes(plan->units.at[i])) continue;
    launches += likely_turns(plan->units.at[i]->region);
    flops += plan->units.at[i]->flops;
    moved += plan->units.at[i]->bytes;
  }
  for (int i = 0; i < plan->buffers.count; i++)
    if (plan->buffers.at[i]->kind == BUFFER_WEIGHT) weights += plan->buffers.at[i]->bytes;
  for (int i = 0; i < plan->arenas.count; i++)
    *(plan->arenas.at[i].kind == BUFFER_SCRATCH ? &scratch : &persistent) += plan->arenas.at[i].bytes;
  text_printf(out, "    a run     %lld launch%s, %s, %s moved\n", (long long)launches, launches == 1 ? "" : "es",
              in_words(ctx, flops, "FLOP"), bytes_in_words(ctx, moved));
  text_printf(out, "    memory    %s of weights, %s prepared, %s of scratch for a largest live set of %s\n",
              bytes_in_words(ctx, weights), bytes_in_words(ctx, persistent), bytes_in_words(ctx, scratch),
              bytes_in_words(ctx, plan->peak_live));
}

void print_explanation(Text *out, const Plan *plan, const char *title) {
  text_printf(out, "Target %s\n", printable(out->ctx, title));
  print_totals(out, plan);
  for (int i = 0; i < plan->buffers.count; i++)
    if (plan->buffers.at[i]->kind == BUFFER_INPUT) print_buffer(out, "takes", plan->buffers.at[i]);
  for (int i = 0; i < plan->units.count; i++) {
    const Unit *unit = plan->units.at[i];
    if (unit->tier && (!i || unit->tier != plan->units.at[i - 1]->tier)) print_tier(out, plan->graph, unit->tier);
    print_unit(out, unit, i);
  }
  text_printf(out, "\n");
}

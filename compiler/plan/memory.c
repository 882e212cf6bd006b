/* Places buffers in arenas. Scratch buffers that are never live together share bytes: the largest is placed first, each
 * in the lowest gap that those placed before it leave during its life. */
#include "plan/planner.h"
#include <stdlib.h>

typedef Vec(Buffer *) Buffers;

static int64_t footprint(const Buffer *buffer) { return round_up(buffer->bytes, POOL_ALIGNMENT); }

static int larger_first(const void *left, const void *right) {
  const Buffer *a = *(Buffer *const *)left, *b = *(Buffer *const *)right;
  return a->bytes != b->bytes ? (a->bytes > b->bytes ? -1 : 1) : a->id - b->id;
}

static int lower_first(const void *left, const void *right) {
  const Buffer *a = *(Buffer *const *)left, *b = *(Buffer *const *)right;
  return a->offset != b->offset ? (a->offset < b->offset ? -1 : 1) : a->id - b->id;
}

static int mark_lifetimes(Plan *plan) {
  int phases = 0;
  for (int u = 0; u < plan->units.count; u++)
    for (int s = 0; s < plan->units.at[u]->steps.count; s++) {
      const Step *step = plan->units.at[u]->steps.at[s];
      phases = step->phase + 1;
      for (int i = 0; i < step->arguments.count; i++) {
        Buffer *buffer = step->arguments.at[i].buffer;
        if (buffer->first < 0) buffer->first = step->phase;
        buffer->last = step->phase;
      }
    }
  return phases;
}

/* Offsets run through all of a kind's arenas, each `span` long, and no buffer lies across two. */
static int64_t fit(int64_t offset, const Buffer *buffer, int64_t span) {
  return offset % span + footprint(buffer) > span ? round_up(offset, span) : offset;
}

static void share(Plan *plan, const Buffers *buffers, int phases, int64_t span) {
  Context *ctx = plan->graph->ctx;
  Buffers *live = NEW_ARRAY(ctx, Buffers, phases), rivals = {0};
  for (int i = 0; i < buffers->count; i++) {
    Buffer *buffer = buffers->at[i];
    rivals.count = 0;
    for (int phase = buffer->first; phase <= buffer->last; phase++) {
      for (int j = 0; j < live[phase].count; j++)
        if (phase == buffer->first || live[phase].at[j]->first == phase) PUSH(ctx, rivals, live[phase].at[j]);
      PUSH(ctx, live[phase], buffer);
    }
    if (rivals.count) qsort(rivals.at, (size_t)rivals.count, sizeof *rivals.at, lower_first);
    for (int j = 0; j < rivals.count && rivals.at[j]->offset < buffer->offset + footprint(buffer); j++)
      buffer->offset = fit(max_i64(buffer->offset, rivals.at[j]->offset + footprint(rivals.at[j])), buffer, span);
  }
}

static void place_kind(Plan *plan, BufferKind kind, bool shared, int phases) {
  Context *ctx = plan->graph->ctx;
  Buffers buffers = {0};
  for (int i = 0; i < plan->buffers.count; i++)
    if (plan->buffers.at[i]->kind == kind) PUSH(ctx, buffers, plan->buffers.at[i]);
  if (!buffers.count) return;
  qsort(buffers.at, (size_t)buffers.count, sizeof *buffers.at, larger_first);
  int64_t span = max_i64(plan->machine.buffer_bytes / POOL_ALIGNMENT * POOL_ALIGNMENT, footprint(buffers.at[0]));
  if (shared) share(plan, &buffers, phases, span);
  for (int64_t i = 0, end = 0; !shared && i < buffers.count; i++) {
    buffers.at[i]->offset = fit(end, buffers.at[i], span);
    end = buffers.at[i]->offset + footprint(buffers.at[i]);
  }
  for (int i = 0, first = plan->arenas.count; i < buffers.count; i++) {
    Buffer *buffer = buffers.at[i];
    buffer->index = buffer->pool = first + (int)(buffer->offset / span);
    buffer->offset %= span;
    while (plan->arenas.count <= buffer->index) PUSH(ctx, plan->arenas, (Arena){kind, 0});
    Arena *arena = &plan->arenas.at[buffer->index];
    arena->bytes = max_i64(arena->bytes, buffer->offset + footprint(buffer));
  }
}

static int64_t peak_live(const Plan *plan, int phases) {
  int64_t *change = NEW_ARRAY(plan->graph->ctx, int64_t, phases + 1), live = 0, peak = 0;
  for (int i = 0; i < plan->buffers.count; i++) {
    const Buffer *buffer = plan->buffers.at[i];
    if (buffer->kind != BUFFER_SCRATCH) continue;
    CHECK(plan->graph->ctx, buffer->first >= 0);
    change[buffer->first] += buffer->bytes;
    change[buffer->last + 1] -= buffer->bytes;
  }
  for (int phase = 0; phase < phases; phase++) peak = max_i64(peak, live += change[phase]);
  return peak;
}

void plan_memory(Plan *plan, bool keep_buffers) {
  int phases = mark_lifetimes(plan);
  plan->peak_live = peak_live(plan, phases);
  place_kind(plan, BUFFER_SCRATCH, !keep_buffers, phases);
  place_kind(plan, BUFFER_PREPARED, false, phases);
  place_kind(plan, BUFFER_COUNTERS, false, phases);
}

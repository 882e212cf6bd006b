#include "schedule/repeats.h"

RegionSpans region_spans(Context *ctx, const Units *units) {
  RegionSpans spans = {0};
  for (int first = 0; first < units->count; first++) {
    Region *innermost = units->at[first]->region;
    for (const Region *region = NULL; (region = region_below(region, innermost));) {
      if (first && region_encloses(region, units->at[first - 1]->region)) continue;
      int end = first;
      while (end < units->count && region_encloses(region, units->at[end]->region)) end++;
      PUSH(ctx, spans, (RegionSpan){region, first, end});
    }
  }
  return spans;
}

int64_t likely_turns(const Region *region) {
  return region ? min_i64(likely_turns(region->outer) * max_i64(size_usual(region->turns), 1), MAX_TURNS) : 1;
}

void add_limits(const Memory *memory, Unit *unit) {
  for (const Region *region = step_region(unit->steps.at[0]); region; region = region->outer) {
    if (!region->limit) continue;
    Argument limit = {buffer_of(memory, region->limit), .read = true, .written = region->carries_limit};
    add_argument(memory->ctx, &unit->arguments, limit);
    PUSH(memory->ctx, unit->limits, (Limit){region, limit.buffer});
  }
}

static int last_phase(const Unit *unit) { return unit->steps.at[unit->steps.count - 1]->phase; }

static void cover(Buffer *buffer, int first, int last) {
  buffer->first = (int)min_i64(buffer->first, first);
  buffer->last = (int)max_i64(buffer->last, last);
}

static void widen_over(const Memory *memory, const Region *region, int first, int last) {
  if (region->limit) cover(buffer_of(memory, region->limit), first, last);
  for (int i = 0; i < memory->buffers.count && region->turns->hi > 1; i++) {
    Buffer *buffer = memory->buffers.at[i];
    bool touches = buffer->first >= 0 && buffer->first <= last && buffer->last >= first;
    if (touches && (buffer->first < first || buffer->last > last)) cover(buffer, first, last);
  }
}

void widen_lifetimes(const Memory *memory, const Units *units) {
  RegionSpans spans = region_spans(memory->ctx, units);
  for (int i = 0; i < spans.count; i++) {
    RegionSpan span = spans.at[i];
    widen_over(memory, span.region, units->at[span.first]->steps.at[0]->phase, last_phase(units->at[span.end - 1]));
  }
  for (int i = 0; i < units->count; i++)
    if (units->at[i]->loop)
      widen_over(memory, units->at[i]->loop, units->at[i]->steps.at[0]->phase, last_phase(units->at[i]));
}

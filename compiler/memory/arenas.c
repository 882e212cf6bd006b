/* Scratch buffers that are never live together share bytes: the largest is placed first, each in the lowest gap that
 * those placed before it leave during its life. */
#include "memory/arenas.h"

#include "base/hash.h"
#include "memory/weights.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

static int64_t footprint(const Buffer *buffer) { return round_up(buffer->bytes, POOL_ALIGNMENT); }
static int64_t end_of(const Buffer *buffer) { return buffer->offset + footprint(buffer); }

static int larger_first(const void *left, const void *right) {
  const Buffer *a = *(Buffer *const *)left, *b = *(Buffer *const *)right;
  if (a->bytes != b->bytes) return a->bytes > b->bytes ? -1 : 1;
  int by_content = a->weight ? strcmp(a->weight->key, b->weight->key) : 0; /* the same for every set of shapes */
  return by_content ? by_content : a->id - b->id;
}

static int lower_first(const void *left, const void *right) {
  const Buffer *a = *(Buffer *const *)left, *b = *(Buffer *const *)right;
  if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
  return a->id - b->id;
}

/* At first, offsets run through all of a kind's arenas, each `span` long. No buffer may lie across two. */
static int64_t first_fit_from(int64_t offset, const Buffer *buffer, int64_t span) {
  return offset % span + footprint(buffer) > span ? round_up(offset, span) : offset;
}

static void place_by_lifetime(Context *ctx, const Buffers *buffers, int phases, int64_t span) {
  Buffers *live = NEW_ARRAY(ctx, Buffers, phases); /* those placed so far, by phase */
  Buffers rivals = {0};
  for (int i = 0; i < buffers->count; i++) {
    Buffer *buffer = buffers->at[i];
    rivals.count = 0;
    for (int phase = buffer->first; phase <= buffer->last; phase++) {
      for (int j = 0; j < live[phase].count; j++)
        if (phase == buffer->first || live[phase].at[j]->first == phase) PUSH(ctx, rivals, live[phase].at[j]);
      PUSH(ctx, live[phase], buffer);
    }
    if (rivals.count) qsort(rivals.at, (size_t)rivals.count, sizeof *rivals.at, lower_first);
    for (int j = 0; j < rivals.count; j++) {
      if (rivals.at[j]->offset >= end_of(buffer)) break;
      buffer->offset = first_fit_from(max_i64(buffer->offset, end_of(rivals.at[j])), buffer, span);
    }
  }
}

static void place_in_a_row(const Buffers *buffers, int64_t span) {
  int64_t end = 0;
  for (int i = 0; i < buffers->count; i++) {
    buffers->at[i]->offset = first_fit_from(end, buffers->at[i], span);
    end = end_of(buffers->at[i]);
  }
}

static void note_content(Arena *arena, const Buffer *prepared) {
  const char *key = prepared->weight->key;
  arena->content = hash_mix(arena->content, hash_bytes(key, strlen(key)));
  arena->content = hash_mix(arena->content, hash_bytes(prepared->layout.order, sizeof prepared->layout.order));
  if (prepared->layout.word) arena->content = hash_mix(arena->content, (uint64_t)prepared->layout.word);
  arena->content = hash_mix(hash_mix(arena->content, (uint64_t)prepared->layout.panel), (uint64_t)end_of(prepared));
}

static void place_kind(const Memory *memory, Arenas *arenas, BufferKind kind, int phases) {
  Buffers buffers = {0};
  for (int i = 0; i < memory->buffers.count; i++)
    if (memory->buffers.at[i]->kind == kind) PUSH(memory->ctx, buffers, memory->buffers.at[i]);
  if (!buffers.count) return;
  qsort(buffers.at, (size_t)buffers.count, sizeof *buffers.at, larger_first);
  int64_t span = max_i64(memory->machine->buffer_bytes / POOL_ALIGNMENT * POOL_ALIGNMENT, footprint(buffers.at[0]));
  if (kind == BUFFER_SCRATCH)
    place_by_lifetime(memory->ctx, &buffers, phases, span);
  else
    place_in_a_row(&buffers, span);

  int first_arena = arenas->count;
  for (int i = 0; i < buffers.count; i++) {
    Buffer *buffer = buffers.at[i];
    buffer->index = buffer->pool = first_arena + (int)(buffer->offset / span);
    buffer->offset %= span;
    while (arenas->count <= buffer->index) PUSH(memory->ctx, *arenas, (Arena){.kind = kind});
    CHECK(memory->ctx, arenas->at);
    Arena *arena = &arenas->at[buffer->index];
    arena->bytes = max_i64(arena->bytes, end_of(buffer));
    if (kind == BUFFER_PREPARED) note_content(arena, buffer);
  }
}

Arenas place_in_arenas(const Memory *memory, int phases) {
  Arenas arenas = {0};
  place_kind(memory, &arenas, BUFFER_SCRATCH, phases);
  place_kind(memory, &arenas, BUFFER_PREPARED, phases);
  place_kind(memory, &arenas, BUFFER_COUNTERS, phases);
  place_kind(memory, &arenas, BUFFER_RANDOM_KEY, phases);
  return arenas;
}

/* Before a buffer, less than its own size is skipped at an arena's end. */
int most_arenas(const Memory *memory) {
  enum { KINDS = 3 };
  double bytes = 0;
  for (int i = 0; i < memory->buffers.count; i++)
    if (buffer_is_in_arena(memory->buffers.at[i])) bytes += (double)footprint(memory->buffers.at[i]);
  return KINDS + (int)fmin(2 * bytes / (double)memory->machine->buffer_bytes, memory->buffers.count);
}

int64_t peak_live_bytes(const Memory *memory, int phases) {
  int64_t *change = NEW_ARRAY(memory->ctx, int64_t, phases + 1);
  for (int i = 0; i < memory->buffers.count; i++) {
    const Buffer *buffer = memory->buffers.at[i];
    if (buffer->kind != BUFFER_SCRATCH) continue;
    CHECK(memory->ctx, buffer->first >= 0);
    change[buffer->first] += buffer->bytes;
    change[buffer->last + 1] -= buffer->bytes;
  }
  int64_t live = 0, peak = 0;
  for (int phase = 0; phase < phases; phase++) {
    live += change[phase];
    peak = max_i64(peak, live);
  }
  return peak;
}

/* The buffers of one plan. */
#ifndef MEMORY_BUFFERS_H
#define MEMORY_BUFFERS_H

#include "fuse/fusion.h"
#include "machine/machine.h"
#include "memory/layout.h"

typedef enum {
  BUFFER_INPUT,
  BUFFER_OUTPUT,
  BUFFER_STATE,
  BUFFER_WEIGHT,
  BUFFER_SCRATCH,    /* lives during a part of a run */
  BUFFER_PREPARED,   /* written by the Prepare stage */
  BUFFER_COUNTERS,   /* zero before and after each run, but for an overflow's flag */
  BUFFER_RANDOM_KEY, /* written by the loader before each run */
} BufferKind;

enum { POOL_ALIGNMENT = 1024 }; /* bytes, of a buffer in its arena or its block of weights */

typedef struct Buffer {
  int id; /* its place among the plan's buffers */
  BufferKind kind;
  const char *name, *reason; /* the model's name for it, and why it exists */
  Type type;
  Shape shape; /* as it lies in memory */
  int64_t bytes;
  int index;      /* into the graph's inputs or outputs, the bundle's states, Weights.stored, or the plan's arenas */
  int pool;       /* its arena, or a weight's block */
  int64_t offset; /* in that */
  Tensor *memory; /* one axis over its elements, for the steps' loads */
  Tensor *holds;  /* the graph's tensor, or NULL */
  Layout layout;
  int first, last;       /* the phases between which it is live */
  struct Weight *weight; /* of a weight or its prepared copy; see weights.h */
} Buffer;

typedef Vec(Buffer *) Buffers;

/* Whether it is a buffer of its own on the device, and no part of a pool. */
static inline bool buffer_is_port(const Buffer *b) {
  return b->kind == BUFFER_INPUT || b->kind == BUFFER_OUTPUT || b->kind == BUFFER_STATE;
}

static inline bool buffer_is_in_arena(const Buffer *b) { return !buffer_is_port(b) && b->kind != BUFFER_WEIGHT; }

typedef struct {
  Context *ctx;
  const Fusion *fusion;
  const Machine *machine;
  struct Weights *weights;
  Buffers buffers;
  Map buffer_of;     /* from a tensor of the graph, or from a buffer's memory */
  Map content_of;    /* from a constant to the key of its contents */
  Map copies_of;     /* from that key and a type to a buffer of the weight */
  int table_entries; /* of its long chains, which lie in constant memory */
} Memory;

Buffer *new_buffer(Memory *memory, BufferKind kind, Type type, Shape shape);
void add_port_buffers(Memory *memory);

/* Gives each stored member a buffer whose axes follow `order`, an order of the group's domain. */
void add_group_buffers(Memory *memory, const Group *group, const Axes *order);

static inline Buffer *buffer_of(const Memory *memory, const Tensor *t) {
  return map_get(&memory->buffer_of, t->home.whole ? t->home.whole : t);
}

Expr position_in_buffer(const Memory *memory, const Tensor *t, Coords at); /* of a tensor of the graph that has one */
Expr is_in_buffer(const Tensor *t, Coords at); /* false where data puts it outside a state */

Expr load_buffer(Expr guard, const Buffer *buffer, Expr position);

#endif

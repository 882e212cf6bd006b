/* Weights are known by their contents. Each is stored once, in the first layout that is asked for; the Prepare stage
 * makes any other from that. */
#include "base/hash.h"
#include "ir/eval.h"
#include "plan/planner.h"

typedef struct {
  int index;
  Type type;
  Layout layout;
} Stored;

static const char *layout_key(Context *ctx, const char *content, Type type, const Layout *layout) {
  Text key = {.ctx = ctx};
  text_printf(&key, "%s %s %lld", content, type_name(type), (long long)layout->panel);
  for (int i = 0; i < layout->padded.rank; i++)
    if (layout->padded.dim[layout->order[i]] > 1)
      text_printf(&key, " %d:%lld", layout->order[i], (long long)layout->padded.dim[layout->order[i]]);
  const char *copy = format(ctx, "%s", text_string(&key));
  text_release(&key);
  return copy;
}

static const char *content_key(Planner *p, Tensor *t, const void *data) {
  XXH128_hash_t hash = XXH3_128bits(data, (size_t)tensor_bytes(t));
  const char *key = format(p->ctx, "%016llx%016llx %s%s", (unsigned long long)hash.high64,
                           (unsigned long long)hash.low64, type_name(t->type), shape_string(p->ctx, &t->shape));
  map_put(p->ctx, &p->content_of, t, key);
  return key;
}

static Buffer *add_weight(Planner *p, BufferKind kind, const Tensor *t, Type type, const Layout *layout) {
  Buffer *buffer = new_buffer(p, kind, type, layout_shape(p->ctx, layout));
  buffer->name = t->name ? t->name : t->origin->node;
  buffer->reason = kind == BUFFER_WEIGHT ? "a weight" : "a weight in another layout than the stored one";
  buffer->layout = *layout;
  return buffer;
}

static void add_to_block(Context *ctx, Weights *weights, const void *data, int64_t bytes) {
  enum { BLOCK_BYTES = 1 << 27 }; /* what every device can allocate at once */
  int last = weights->block_bytes.count - 1;
  if (last < 0 || weights->block_bytes.at[last] + bytes > BLOCK_BYTES) {
    PUSH(ctx, weights->block_bytes, 0);
    last++;
  }
  PUSH(ctx, weights->stored, (StoredWeight){data, bytes, last, weights->block_bytes.at[last]});
  weights->block_bytes.at[last] += round_up(bytes, POOL_ALIGNMENT);
}

/* Takes over *block where that is the weight as it should lie. */
static Stored *store(Planner *p, Tensor *t, void **block, Type type, const Layout *layout) {
  const void *data = *block ? *block : t->data;
  Shape shape = layout_shape(p->ctx, layout);
  if (type == t->type && layout_is_plain(layout, &t->shape)) {
    *block = NULL;
  } else {
    Expr inside;
    Coords at = layout_coords(p->graph, layout, &t->shape, &inside);
    data = evaluate(tensor_map(type, shape, ex_load_if(inside, tensor_data(p->graph, t->type, t->shape, data), at)));
  }
  Weights *weights = p->options->weights;
  Stored *stored = NEW(p->ctx, Stored);
  *stored = (Stored){weights->stored.count, type, *layout};
  add_to_block(p->ctx, weights, data, shape_elements(&shape) * type_size(type));
  return stored;
}

static Buffer *stored_buffer(Planner *p, const Tensor *t, const char *content, const Stored *stored) {
  const char *key = layout_key(p->ctx, content, stored->type, &stored->layout);
  Buffer *buffer = map_get_string(&p->weight_of, key);
  if (buffer) return buffer;
  buffer = add_weight(p, BUFFER_WEIGHT, t, stored->type, &stored->layout);
  buffer->index = stored->index;
  buffer->pool = p->options->weights->stored.at[stored->index].block;
  buffer->offset = p->options->weights->stored.at[stored->index].offset;
  map_put_string(p->ctx, &p->weight_of, key, buffer);
  return buffer;
}

static Buffer *prepared_buffer(Planner *p, const Tensor *t, const Buffer *source, const Layout *layout) {
  Buffer *buffer = add_weight(p, BUFFER_PREPARED, t, source->type, layout);
  Expr inside;
  Coords at = layout_coords(p->graph, layout, &t->shape, &inside);
  plan_fill(p, NULL, buffer, load_buffer(inside, source, layout_position(p->graph, &source->layout, at)))->prepare =
      true;
  return buffer;
}

Buffer *weight_buffer(Planner *p, Tensor *t, const Layout *layout, bool may_narrow) {
  CHECK(p->ctx, t->constant);
  Type type = may_narrow && p->options->half && t->type == TYPE_F32 ? TYPE_F16 : t->type;
  const char *content = map_get(&p->content_of, t);
  Buffer *buffer = content ? map_get_string(&p->weight_of, layout_key(p->ctx, content, type, layout)) : NULL;
  if (buffer) return buffer;

  void *block = t->data ? NULL : evaluate_block(t);
  content = content_key(p, t, block ? block : t->data);
  Map *known = &p->options->weights->by_content;
  const char *typed = format(p->ctx, "%s %s", content, type_name(type)),
             *key = layout_key(p->ctx, content, type, layout);
  Stored *stored = map_get_string(known, typed);
  if (!stored) map_put_string(p->ctx, known, typed, stored = store(p, t, &block, type, layout));
  release_block(p->ctx, block);

  const Buffer *source = stored_buffer(p, t, content, stored);
  if (!(buffer = map_get_string(&p->weight_of, key)))
    map_put_string(p->ctx, &p->weight_of, key, buffer = prepared_buffer(p, t, source, layout));
  return buffer;
}

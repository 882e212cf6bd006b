#include "memory/weights.h"

#include "base/mapping.h"
#include "ir/eval.h"
#include "memory/content.h"
#include "memory/packing.h"

typedef struct {
  int index; /* into Weights.stored */
  Layout layout;
} Stored;

static const char *weight_key(Memory *memory, Tensor *constant, Type type) {
  CHECK(memory->ctx, constant->constant);
  return format(memory->ctx, "%s %s", content_key(&memory->content_of, constant), type_name(type));
}

static const char *on_machine(const Memory *memory, const char *key) {
  const WordProduct *product = memory->machine->word_product; /* which CPUs of one name may differ in */
  return format(memory->ctx, "%s %s %s", memory->machine->name, product ? product->name : "", key);
}

static Buffer *buffer_in_layout(Memory *memory, Tensor *constant, const char *key, Type type, const Layout *layout) {
  Buffers *copies = map_get_string(&memory->copies_of, key);
  if (!copies) {
    copies = NEW(memory->ctx, Buffers);
    map_put_string(memory->ctx, &memory->copies_of, key, copies);
  }
  for (int i = 0; i < copies->count; i++)
    if (layout_equal(&copies->at[i]->layout, layout)) return copies->at[i];

  Buffer *buffer = new_buffer(memory, BUFFER_WEIGHT, type, layout_shape(memory->ctx, layout));
  buffer->name = constant->name ? constant->name : constant->origin->node;
  buffer->reason = "a weight";
  buffer->layout = *layout;
  buffer->weight = NEW(memory->ctx, Weight);
  *buffer->weight = (Weight){constant, key, .claimed = false};
  PUSH(memory->ctx, *copies, buffer);
  return buffer;
}

const Layout *weight_layout_in_use(Memory *memory, Tensor *constant, Type type) {
  return map_get_string(&memory->weights->layouts, on_machine(memory, weight_key(memory, constant, type)));
}

void settle_layout(Memory *memory, Tensor *constant, Type type, Layout layout) {
  if (weight_layout_in_use(memory, constant, type)) return;
  Layout *kept = NEW(memory->ctx, Layout);
  *kept = layout;
  map_put_string(memory->ctx, &memory->weights->layouts, on_machine(memory, weight_key(memory, constant, type)), kept);
}

Buffer *weight_buffer(Memory *memory, Tensor *constant, Type type, const Layout *wanted) {
  const Layout *in_use = weight_layout_in_use(memory, constant, type);
  return buffer_in_layout(memory, constant, weight_key(memory, constant, type), type, in_use ? in_use : wanted);
}

/* A small one is not worth it, and one that is too large to compute must be refused now. */
static bool can_wait(const Weights *weights, const Tensor *packed) {
  return weights->defers && tensor_bytes(packed) >= WORTH_MAPPING &&
         (packed->data || tensor_bytes(packed) <= MAX_FOLDED_BYTES);
}

static const Stored *store(Context *ctx, Weights *weights, const Buffer *buffer) {
  enum { BLOCK_BYTES = 1 << 27 }; /* what every device can allocate at once */
  int block = weights->block_bytes.count - 1;
  if (block < 0 || weights->block_bytes.at[block] + buffer->bytes > BLOCK_BYTES) {
    PUSH(ctx, weights->block_bytes, 0);
    block++;
  }
  Stored *stored = NEW(ctx, Stored);
  *stored = (Stored){weights->stored.count, buffer->layout};
  Tensor *packed = packed_weight(buffer);
  const void *data = can_wait(weights, packed) ? NULL : evaluate(packed);
  PUSH(ctx, weights->stored, (StoredWeight){packed, data, buffer->bytes, block, weights->block_bytes.at[block]});
  weights->block_bytes.at[block] += round_up(buffer->bytes, POOL_ALIGNMENT);
  map_put_string(ctx, &weights->by_content, buffer->weight->key, stored);
  return stored;
}

void claim_weight(Memory *memory, Buffer *buffer) {
  Weights *weights = memory->weights;
  Weight *weight = buffer->weight;
  if (weight->claimed) return;
  weight->claimed = true;
  settle_layout(memory, weight->constant, buffer->type, buffer->layout);

  const Stored *stored = map_get_string(&weights->by_content, weight->key);
  if (!stored) stored = store(memory->ctx, weights, buffer);
  if (layout_equal(&stored->layout, &buffer->layout)) {
    buffer->index = stored->index;
    buffer->pool = weights->stored.at[stored->index].block;
    buffer->offset = weights->stored.at[stored->index].offset;
    return;
  }
  Buffer *source = buffer_in_layout(memory, weight->constant, weight->key, buffer->type, &stored->layout);
  claim_weight(memory, source);
  weight->source = source;
  buffer->kind = BUFFER_PREPARED;
  buffer->reason = "a weight in another layout than the stored one";
}

void drop_unclaimed_weights(Memory *memory) {
  int kept = 0;
  for (int i = 0; i < memory->buffers.count; i++) {
    Buffer *buffer = memory->buffers.at[i];
    if (buffer->weight && !buffer->weight->claimed) continue;
    buffer->id = kept;
    memory->buffers.at[kept++] = buffer;
  }
  memory->buffers.count = kept;
}

Expr prepared_element(const Buffer *buffer) {
  const Tensor *constant = buffer->weight->constant;
  const Buffer *source = buffer->weight->source;
  Expr inside;
  Coords at = layout_coords(constant->graph, &buffer->layout, &constant->shape, &inside);
  return load_buffer(inside, source, layout_position(constant->graph, &source->layout, at));
}

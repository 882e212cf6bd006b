/* A small constant is known by its bytes. A large one that is computed, as a packed weight is, is known by its formula
 * and the keys of what that reads. */
#include "memory/content.h"

#include "base/hash.h"
#include "base/mapping.h"
#include "base/text.h"
#include "ir/eval.h"
#include "ir/rewrite.h"
#include <string.h>

enum { SMALL_BYTES = 64 << 10 };

typedef XXH128_hash_t Digest;

static Digest digest_of_node(const Map *known, const Map *digests, Expr e) {
  /* A sum of indices has its terms in the order in which the graph made them, which must not count. */
  if (e->type == TYPE_INDEX && e->op == OP_ADD) {
    const Digest *a = map_get(digests, e->arg[0]), *b = map_get(digests, e->arg[1]);
    return (Digest){a->low64 + b->low64, a->high64 + b->high64};
  }
  Digest parts[MAX_RANK + 3] = {{e->op, e->type}};
  if (e->op == OP_LOAD) {
    const char *source = map_get(known, e->tensor);
    parts[1] = XXH3_128bits(source, strlen(source));
  } else {
    parts[1].low64 = (uint64_t)e->value.i; /* a constant's bits, or a variable's slot */
  }
  for (int i = 0; i < e->count; i++) parts[2 + i] = *(const Digest *)map_get(digests, e->arg[i]);
  return XXH3_128bits(parts, (size_t)(2 + e->count) * sizeof *parts);
}

static Digest digest_of_formula(const Map *known, Expr body) {
  Context *ctx = body->graph->ctx;
  Exprs nodes = ex_nodes(body);
  Digest *all = NEW_ARRAY(ctx, Digest, nodes.count);
  Map digests = {0};
  for (int i = 0; i < nodes.count; i++) {
    all[i] = digest_of_node(known, &digests, nodes.at[i]);
    map_put(ctx, &digests, nodes.at[i], &all[i]);
  }
  map_release(ctx, &digests);
  return all[nodes.count - 1];
}

static Digest digest_of_bytes(Tensor *t) {
  void *block = t->data ? NULL : evaluate_block(t);
  Digest digest = XXH3_128bits(block ? block : t->data, (size_t)tensor_bytes(t));
  release_block(t->graph->ctx, block);
  note_bytes_read(t->graph->ctx, tensor_bytes(t));
  return digest;
}

static bool has_formula(const Tensor *t) { return t->kind == TENSOR_MAP && tensor_bytes(t) > SMALL_BYTES; }

static bool is_leaf(const void *known, const Tensor *t) { return map_get(known, t) || !has_formula(t); }

const char *content_key(Map *known, Tensor *constant) {
  Context *ctx = constant->graph->ctx;
  Tensors needed = tensors_needed(constant->graph, &constant, 1, is_leaf, known);
  for (int i = 0; i < needed.count; i++) {
    Tensor *t = needed.at[i];
    if (map_get(known, t)) continue;
    Digest digest = has_formula(t) ? digest_of_formula(known, t->body) : digest_of_bytes(t);
    map_put(ctx, known, t,
            format(ctx, "%016llx%016llx %s%s", (unsigned long long)digest.high64, (unsigned long long)digest.low64,
                   type_name(t->type), shape_string(ctx, &t->shape)));
  }
  return map_get(known, constant);
}

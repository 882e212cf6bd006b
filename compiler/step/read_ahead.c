#include "step/read_ahead.h"

enum { COPY_UNIT = 1 << 10 };

/* What all the waiting groups ask for between two looks at their gate. That takes about 0.7 us, so this uses half of
 * the memory's time and leaves the rest to the attention. */
enum { BYTES_A_LOOK = 1 << 20 };

static Buffer *largest_weight(const Step *step) {
  Buffer *largest = NULL;
  for (int i = 0; i < step->arguments.count; i++) {
    Buffer *buffer = step->arguments.at[i].buffer;
    if (buffer->weight && (!largest || buffer->bytes > largest->bytes)) largest = buffer;
  }
  return largest;
}

static bool is_attention(const Step *step) {
  const Tensor *root = step->group ? step->group->root : NULL;
  return root && root->kind == TENSOR_ATTENTION;
}

/* The end of a weight is for the tiles that are drawn last, which have had no time to fetch any of it themselves. */
static void read_end_of(Planner *p, Step *step, Buffer *weight) {
  int64_t piece = round_up(ceil_div(BYTES_A_LOOK, step->tiles), COPY_UNIT);
  int64_t pieces = min_i64(weight->bytes, p->machine->read_ahead_bytes) / piece;
  if (pieces < step->tiles) return;
  step->read_ahead = weight;
  define_buffer(p, step, "NEXT_WEIGHT", weight);
  define(p, step, "NEXT_PIECE_BYTES", piece);
  define(p, step, "NEXT_PIECES", weight->bytes / piece);
  define(p, step, "PIECES_AHEAD", pieces);
}

void add_read_ahead(Planner *p) {
  for (int i = 1; p->machine->read_ahead_bytes && i + 1 < p->steps.count; i++) {
    Step *step = p->steps.at[i];
    const Step *next = p->steps.at[i + 1];
    if (!is_attention(p->steps.at[i - 1]) || !step->takes_gate || !next->takes_gate) continue;
    if (largest_weight(next) != largest_weight(step)) read_end_of(p, step, largest_weight(next));
  }
}

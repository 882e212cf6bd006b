/* Sorts weights into raw sections, which go from the mapping straight to the device, and compressed ones. Trained
 * weights shrink by a tenth at best, which does not pay for unpacking them at each start. */
#include "bundle/writer.h"

#include <zstd.h>

enum {
  SMALL_WEIGHT = 4096,            /* below this, the padding to the next weight is worth compressing away */
  RAW_SECTION_BYTES = 1 << 27,    /* every full-profile device can allocate this much at once */
  PACKED_SECTION_BYTES = 1 << 24, /* the loader holds one of these unpacked while it uploads */
  SAMPLE_BYTES = 1 << 14,
  SAMPLES = 4
};

static bool shrinks_by_a_third(BundleBytes weight) {
  char packed[ZSTD_COMPRESSBOUND(SAMPLE_BYTES)];
  int64_t length = min_i64(weight.size, SAMPLE_BYTES), samples = min_i64(weight.size / length, SAMPLES), total = 0;
  for (int64_t i = 0; i < samples; i++) {
    const char *sample = (const char *)weight.data + (weight.size - length) / (2 * samples) * (2 * i + 1);
    size_t size = ZSTD_compress(packed, sizeof packed, sample, (size_t)length, 1);
    total += ZSTD_isError(size) ? length : (int64_t)size;
  }
  return 3 * total <= 2 * samples * length;
}

static bool should_compress(BundleBytes weight) {
  return weight.size < SMALL_WEIGHT || (weight.size <= GFB_FILE_MAX_UNPACKED && shrinks_by_a_third(weight));
}

/* Adds the weight to the section *open, or to a new one if that would pass `limit` or is -1. */
static void place(Writer *w, BundleBytes weight, bool compress, int64_t limit, int *open) {
  int64_t offset = *open < 0 ? 0 : round_up(w->sections.at[*open].size, GFB_FILE_TENSOR_ALIGNMENT);
  if (*open < 0 || offset + weight.size > limit) {
    *open = w->sections.count;
    offset = 0;
    PUSH(w->ctx, w->sections, (Contents){.kind = GFB_SECTION_WEIGHT_DATA, .compress = compress});
  }
  Contents *section = &w->sections.at[*open];
  PUSH(w->ctx, section->pieces, (Piece){weight, offset});
  section->size = offset + weight.size;
  gfb_file_weight record = {.section = (uint32_t)*open, .offset = (uint64_t)offset, .size = (uint64_t)weight.size};
  ADD_RECORD(w, WEIGHTS, record);
}

static void sort_into_sections(Writer *w) {
  int raw = -1, packed = -1;
  for (int i = 0; i < w->weights.items.count; i++) {
    BundleBytes weight = w->weights.items.at[i];
    bool compress = should_compress(weight);
    place(w, weight, compress, compress ? PACKED_SECTION_BYTES : RAW_SECTION_BYTES, compress ? &packed : &raw);
  }
}

/* A block is one section, compressed if most of its bytes are worth it. */
static void follow_blocks(Writer *w) {
  int first = w->sections.count, blocks = 0;
  for (int i = 0; i < w->weight_blocks.count; i++) blocks = (int)max_i64(blocks, w->weight_blocks.at[i] + 1);
  int *section_of = NEW_ARRAY(w->ctx, int, blocks);
  for (int i = 0; i < blocks; i++) section_of[i] = -1;
  for (int i = 0; i < w->weights.items.count; i++)
    place(w, w->weights.items.at[i], false, INT64_MAX, &section_of[w->weight_blocks.at[i]]);
  for (int i = first; i < w->sections.count; i++) {
    Contents *section = &w->sections.at[i];
    int64_t stubborn = 0;
    for (int j = 0; j < section->pieces.count; j++)
      if (!should_compress(section->pieces.at[j].bytes)) stubborn += section->pieces.at[j].bytes.size;
    section->compress = 8 * stubborn < section->size && section->size <= GFB_FILE_MAX_UNPACKED;
  }
}

void lay_out_weights(Writer *w) {
  int first = w->sections.count;
  if (w->weight_blocks.count)
    follow_blocks(w);
  else
    sort_into_sections(w);
  for (int i = first; i < w->sections.count; i++) /* a raw one could cost more in alignment than it holds */
    if (w->sections.at[i].size < GFB_FILE_WEIGHTS_ALIGNMENT) w->sections.at[i].compress = true;
}

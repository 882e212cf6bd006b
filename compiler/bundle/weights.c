/* Makes a section of each block of weights. Most stay raw, and go from the mapping straight to the device: trained
 * weights shrink by a tenth at best, which does not pay for unpacking them at each start. */
#include "bundle/writer.h"

#include <zstd.h>

enum {
  SMALL_WEIGHT = 4096, /* below this, the padding to the next weight is worth compressing away */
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

/* A small section could cost more in alignment than it holds. A larger one must shrink in all but an eighth. */
static bool should_compress(const Contents *section) {
  if (section->size < GFB_FILE_WEIGHTS_ALIGNMENT) return true;
  int64_t stubborn = 0;
  for (int i = 0; i < section->pieces.count; i++) {
    BundleBytes weight = section->pieces.at[i].bytes;
    if (weight.size >= SMALL_WEIGHT && !shrinks_by_a_third(weight)) stubborn += weight.size;
  }
  return 8 * stubborn < section->size && section->size <= GFB_FILE_MAX_UNPACKED;
}

static gfb_file_weight place(Writer *w, BundleBytes weight, int index) {
  Contents *section = &w->sections.at[index];
  int64_t offset = round_up(section->size, GFB_FILE_TENSOR_ALIGNMENT);
  PUSH(w->ctx, section->pieces, (Piece){weight, offset});
  section->size = offset + weight.size;
  return (gfb_file_weight){.section = (uint32_t)index, .offset = (uint64_t)offset, .size = (uint64_t)weight.size};
}

/* In the description's order, so that where all are used, each has the offset that the planner gave it. */
void lay_out_weights(Writer *w) {
  const Bundle *bundle = w->bundle;
  int first = w->sections.count, blocks = 1;
  for (int i = 0; i < bundle->weight_blocks.count; i++) blocks = (int)max_i64(blocks, bundle->weight_blocks.at[i] + 1);
  int *section_of = NEW_ARRAY(w->ctx, int, blocks); /* 0 for none yet, as the tables come first */
  gfb_file_weight *records = NEW_ARRAY(w->ctx, gfb_file_weight, w->used_weights.count);
  for (int weight = 0; weight < bundle->weights.count; weight++) {
    if (!w->weight_numbers[weight]) continue;
    int *section = &section_of[bundle->weight_blocks.count ? bundle->weight_blocks.at[weight] : 0];
    if (!*section) {
      *section = w->sections.count;
      PUSH(w->ctx, w->sections, (Contents){.kind = GFB_SECTION_WEIGHT_DATA});
    }
    records[w->weight_numbers[weight] - 1] = place(w, bundle->weights.at[weight], *section);
  }
  for (int i = 0; i < w->used_weights.count; i++) ADD_RECORD(w, WEIGHTS, records[i]);
  for (int i = first; i < w->sections.count; i++) w->sections.at[i].compress = should_compress(&w->sections.at[i]);
}

/* Makes a section of each block of weights. Most stay raw, and go from the mapping straight to the device: trained
 * weights shrink by a tenth at best, which does not pay for unpacking them at each start. */
#include "bundle/writer.h"

#include <zstd.h>

enum {
  SMALL_WEIGHT = 4096,       /* below this, the padding to the next weight is worth compressing away */
  QUICK_TO_UNPACK = 8 << 20, /* bytes, which take some 10 ms */
  SAMPLE_BYTES = 1 << 14,
  SAMPLES = 4
};

/* Its size after compression over its size before, going by a few samples. */
static double compressed_share(BundleBytes weight) {
  char packed[ZSTD_COMPRESSBOUND(SAMPLE_BYTES)];
  int64_t length = min_i64(weight.size, SAMPLE_BYTES), samples = min_i64(weight.size / length, SAMPLES), total = 0;
  for (int64_t i = 0; i < samples; i++) {
    const char *sample = (const char *)weight.data + (weight.size - length) / (2 * samples) * (2 * i + 1);
    size_t size = ZSTD_compress(packed, sizeof packed, sample, (size_t)length, 1);
    total += ZSTD_isError(size) ? length : (int64_t)size;
  }
  return (double)total / (double)(samples * length);
}

/* A small section could cost more in alignment than it holds. A larger one must shrink in all but an eighth: by a
 * third, or to a quarter if it is slow to unpack. That keeps out floats that were trained as halves, which halve. */
bool weights_are_worth_compressing(const Contents *section, const char *bytes) {
  if (section->size < GFB_FILE_WEIGHTS_ALIGNMENT) return true;
  double most_share = section->size <= QUICK_TO_UNPACK ? 2.0 / 3 : 1.0 / 4;
  int64_t stubborn = 0;
  for (int i = 0; i < section->pieces.count && 8 * stubborn < section->size; i++) {
    BundleBytes weight = {bytes + section->pieces.at[i].offset, section->pieces.at[i].bytes.size};
    if (weight.size >= SMALL_WEIGHT && compressed_share(weight) > most_share) stubborn += weight.size;
  }
  return 8 * stubborn < section->size;
}

static gfb_file_weight place(Writer *w, int number, int index) {
  BundleBytes weight = w->bundle->weights.at[number];
  Contents *section = &w->sections.at[index];
  int64_t offset = round_up(section->size, GFB_FILE_TENSOR_ALIGNMENT);
  PUSH(w->ctx, section->pieces, (Piece){weight, offset, number});
  section->size = offset + weight.size;
  return (gfb_file_weight){.section = (uint32_t)index, .offset = (uint64_t)offset, .size = (uint64_t)weight.size};
}

static void check_fixed_offsets(const Writer *w, const BundleTarget *target, const gfb_file_weight *records) {
  for (int i = 0; i < target->workloads.count; i++) {
    const BundleWorkload *workload = &target->workloads.at[i];
    for (const BundleTensor *t = workload->tensors.at; t != END_OF(workload->tensors); t++)
      if (t->place == GFB_PLACE_WEIGHT && t->offset_is_fixed)
        CHECK(w->ctx, records[w->weight_numbers[t->index] - 1].offset == (uint64_t)t->offset);
  }
}

/* In the description's order, so that where all are used, each has the offset that the planner gave it. */
void lay_out_weights(Writer *w) {
  const Bundle *bundle = w->bundle;
  int blocks = 1;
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
    records[w->weight_numbers[weight] - 1] = place(w, weight, *section);
  }
  for (int i = 0; i < bundle->targets.count; i++) check_fixed_offsets(w, &bundle->targets.at[i], records);
  for (int i = 0; i < w->used_weights.count; i++) ADD_RECORD(w, WEIGHTS, records[i]);
}

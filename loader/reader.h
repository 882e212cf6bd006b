/* The state of one pass over a bundle's metadata, shared by tables.c and workload.c. A record's children are the next
 * ones in their table, so each table is read front to back and every record is visited once. */
#ifndef LOADER_READER_H
#define LOADER_READER_H

#include "bundle.h"

typedef struct {
  void *records; /* of the size that this loader knows */
  size_t record_size;
  uint32_t count, next;
} Table;

/* Bytes that many records may point to, and that a total counts once: an arena's slot, or a section. */
typedef struct {
  uint64_t size;
  uint32_t flags;
  const uint64_t *counted_in;
} SharedSize;

typedef struct {
  gfb_bundle *bundle;
  gfb_error *error; /* never NULL */
  Table tables[GFB_FILE_TABLE_COUNT];
  const char *strings;
  const gfb_file_code *codes;

  /* What the records become, by their places in the tables. */
  Workload *workloads;
  gfb_tensor *tensors;
  Unit *units;
  gfb_argument *arguments;

  SharedSize *slots, *sections;
  const Workload **written_by; /* for each output */
  uint64_t io_bytes;
} Reader;

/* Each returns NULL after filling the error. */
const void *gfbi_take_records(Reader *reader, gfb_file_section_kind kind, uint64_t count);
const char *gfbi_read_string(Reader *reader, uint32_t offset);

gfb_status gfbi_read_tensor(Reader *reader, const gfb_file_tensor *record, gfb_tensor *tensor);
/* The first takes the next workload's records from their tables; the second checks them and fills the workload in. */
gfb_status gfbi_claim_workload(Reader *reader);
gfb_status gfbi_read_workload(Reader *reader, const Target *target, Workload *workload, uint32_t shape);

/* checks.c, once the workloads are read */
gfb_status gfbi_read_checks(Reader *reader);

/* repeats.c, once the sizes are read too */
gfb_status gfbi_read_repeats(Reader *reader);

/* random.c, once the workloads are read */
gfb_status gfbi_read_random_keys(Reader *reader);

/* images.c, likewise */
gfb_status gfbi_read_images(Reader *reader);

/* size_tables.c, likewise */
gfb_status gfbi_read_size_tables(Reader *reader);
void *gfbi_keep_records(Reader *reader, gfb_file_section_kind kind); /* a copy for the bundle; NULL without memory */

static inline bool is_formula_of(const SizeTables *tables, uint32_t formula, uint32_t shape) {
  return formula < tables->formula_count && tables->formulas[formula].shape == shape;
}

static inline bool is_none_or_formula_of(const SizeTables *tables, uint32_t formula, uint32_t shape) {
  return formula == GFB_FILE_NO_FORMULA || is_formula_of(tables, formula, shape);
}

/* state_tables.c. The first two come before the shape sets, and the last after the sizes. */
gfb_status gfbi_read_graphs(Reader *reader);
gfb_status gfbi_read_states(Reader *reader);
gfb_status gfbi_read_state_axes(Reader *reader);

#define REQUIRE(reader, condition, what)                                                                               \
  do {                                                                                                                 \
    if (!(condition)) return FAIL_DAMAGED((reader)->error, "%s", what);                                                \
  } while (0)

static inline void count_once(SharedSize *shared, uint64_t *total) {
  if (shared->counted_in != total) *total = add_bytes(*total, shared->size);
  shared->counted_in = total;
}

#endif

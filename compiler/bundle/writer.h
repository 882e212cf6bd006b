/* The writer's three steps share this state: tables.c turns the description into records, weights.c lays the weights
 * out, and write.c puts the sections into a file. */
#ifndef BUNDLE_WRITER_H
#define BUNDLE_WRITER_H

#include "base/text.h"
#include "bundle/bundle.h"
#include <gpufuse/format.h>

typedef struct {
  BundleBytes bytes; /* without data, it is made by the bundle's source of weights */
  int64_t offset;
  int weight; /* its number there */
} Piece;

/* What a section will hold: its pieces, with zeros between them. */
typedef struct {
  gfb_file_section_kind kind;
  uint32_t record_size;
  bool optional; /* a loader that does not know its kind may skip it */
  int64_t size;
  Vec(Piece) pieces;
} Contents;

typedef struct {
  Context *ctx;
  const Bundle *bundle;
  Text tables[GFB_FILE_TABLE_COUNT];
  Map strings, code_numbers;
  Vec(BundleBytes) codes; /* equal ones once */
  Vec(int) used_weights;  /* the description's, in the order of their records */
  int *weight_numbers;    /* from the description's weights to 1 + their record's place, or 0 */
  uint32_t slot_count;
  int input_slots, output_slots; /* the most that any graph has; every shape set has as many records */
  Vec(Contents) sections;        /* the first release's tables, the codes, the weights, then later tables */
} Writer;

#define ADD_RECORD(writer, kind, record)                                                                               \
  text_append(&(writer)->tables[GFB_SECTION_##kind], (const char *)&(record), sizeof(record))

void build_tables(Writer *writer);
uint32_t add_string(Writer *writer, const char *string);

/* sizes.c. The second comes before its workload's own record. */
void add_sizes_of_shape_sets(Writer *writer);
void add_sizes_of_workload(Writer *writer, const BundleWorkload *workload, int shape_set);

void add_graphs_and_states(Writer *writer); /* states.c */

/* weights.c */
void lay_out_weights(Writer *writer);
bool weights_are_worth_compressing(const Contents *section, const char *bytes);

#endif

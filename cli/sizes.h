/* The sizes of a bundle with ranges: those of --dim, and those that input files show. */
#ifndef CLI_SIZES_H
#define CLI_SIZES_H

#include "toolkit/tensor_file.h"

#include "options.h"

enum { UNKNOWN_SIZE = -1 };

/* By dimension, for the caller to free. */
int64_t *sizes_of_flags(const Options *options, const gfb_bundle *bundle);

/* Adds what the files show, if the shape set takes that and the sizes that are known already. */
bool take_sizes_of_files(const gfb_bundle *bundle, uint32_t shape, const TensorFile *inputs, int64_t *sizes);

uint32_t shape_for_sizes(const gfb_bundle *bundle, const int64_t *sizes);
void set_sizes(gfb_runtime *runtime, const gfb_bundle *bundle, const int64_t *sizes);
Phrase sizes_phrase(const gfb_bundle *bundle, const int64_t *sizes); /* "batch=8,seq=64" */

uint32_t find_dimension(const gfb_bundle *bundle, const char *name); /* their count if there is no such one */

#endif

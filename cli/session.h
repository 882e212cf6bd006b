/* What run and bench share: a bundle, the input files, the shape set that they fit, and a runtime that holds them. */
#ifndef CLI_SESSION_H
#define CLI_SESSION_H

#include "options.h"
#include "toolkit/tensor_file.h"

typedef struct {
  gfb_bundle *bundle;
  const gfb_model *model;
  const gfb_graph *graph;
  gfb_runtime *runtime;
  const gfb_runtime_info *info;
  const gfb_workload *workload;
  int64_t *sizes; /* by dimension, of the first run; NULL without any */
  uint64_t seed;
  double context_ms, load_ms;
} Session;

Session session_start(const Options *options);
void session_end(Session *session);

TensorFile *session_read_outputs(const Session *session); /* waits for the last run */
void session_free_outputs(const Session *session, TensorFile *outputs);

/* Before a run that is to repeat the first. One undoes the growth of caches, at no cost; the other all that runs did.
 */
void session_cut_caches(const Session *session);
void session_rewind(const Session *session);

double now_ms(void);
double median(double *values, size_t count); /* sorts them */

void session_warn_of_overflow(const Session *session); /* in the runs so far */

#endif

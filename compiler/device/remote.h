/* A command that reaches `gpufuse serve` on another computer: --remote. */
#ifndef DEVICE_REMOTE_H
#define DEVICE_REMOTE_H

#include "base/containers.h"

typedef struct {
  const char *command;     /* as it was typed */
  Vec(const char *) words; /* ends with NULL */
  int silence_seconds;     /* after which its link counts as dead */
  struct Loss *loss;       /* in memory that all jobs share */
} Remote;

/* Splits the command into words by a shell's quotes and backslashes, and expands nothing. It starts nothing yet. */
Remote *remote_create(Context *ctx, const char *command);

/* Fails with "--remote 'COMMAND' " and the sentence. From then on the remote is lost, to all jobs and to their parents,
 * who must not take that for the fault of a kernel. */
_Noreturn void remote_fail(Context *ctx, const Remote *remote, const char *sentence);

/* The first such failure, or NULL. Takes NULL, for this computer. */
const char *remote_failure(const Remote *remote);

#endif

/* Work in child processes. A driver can hang or end the process that it runs in, and cannot be forked once started, so
 * gpufusec itself never starts one. Children also give the compiler, which has no threads, its use of all cores. */
#ifndef TOOLCHAIN_PROCESS_H
#define TOOLCHAIN_PROCESS_H

#include "base/text.h"

typedef struct {
  /* Runs in a copy of this process, and answers by appending to `output`. It may fail(). */
  void (*body)(Context *ctx, void *user, Text *output);
  void *user;
  unsigned seconds; /* its time limit, or 0; it may set another with alarm() */

  Text output;
  const char *failure; /* NULL, or its fail()'s message or how it died, with what it printed */
} Job;

/* What a terminal shows while jobs run. */
typedef struct {
  const char *label; /* NULL for nothing */
  double end;        /* when the whole task should be over, by seconds_now(); 0 if unknown */
} Progress;

/* Runs the jobs on all cores. Ctrl-C ends them, and then this process unless it holds SIGINT blocked. */
void run_jobs(Context *ctx, Job *jobs, int count, Progress progress);

/* Runs one job, and fails as it does. */
Text run_job(Context *ctx, Job job, Progress progress);

/* Runs a program, with no shell, from `input` to what is returned. Fails with its diagnostics. */
Text run_program(Context *ctx, const char *const *arguments, const char *input, size_t length);
/* The same, and gives the diagnostics of a run that succeeds. */
Text run_program_logged(Context *ctx, const char *const *arguments, const char *input, size_t length, Text *log);

/* A program that runs beside this process, with a pipe for its standard input and one for its standard output. */
typedef struct {
  int input, output; /* our ends; writing neither blocks nor raises SIGPIPE */
  int pid, log_file;
  Text log;        /* once it has ended: its standard error */
  int exit_status; /* and this, or -1 if it was killed */
} Conversation;

/* Looks for the program on PATH. One that cannot be started ends with status 127, and says why. It is told to end when
 * this process does. */
Conversation conversation_start(Context *ctx, const char *const *arguments);

/* Closes the pipes, and kills the program unless it soon ends by itself. A second call does nothing. */
void conversation_end(Context *ctx, Conversation *conversation);

/* Zeroed memory that later children share with this process. */
void *allocate_shared(Context *ctx, int64_t bytes);

int count_cores(void);
double seconds_now(void);

#endif

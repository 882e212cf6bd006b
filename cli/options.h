/* The command line, and the commands that it names. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "print.h"

typedef enum { DEVICES = 1, INFO = 2, RUN = 4, BENCH = 8, SERVE = 16 } Command;

typedef struct {
  Command command;
  const char *bundle, *graph, *output_dir, *device, *target, *cache_dir, *trace;
  const char **inputs; /* each NAME=FILE; the caller's to free */
  int input_count;
  Phrase dims; /* "batch=8,seq=64" */
  uint64_t seed;
  uint32_t runs;
  double seconds;
  bool json, from_source, no_source, self_test, no_self_test, profile, units, verbose;
} Options;

/* Exits after --help, --version and wrong usage. */
Options parse_options(int argc, char **argv);

void command_devices(const Options *options);
void command_info(const Options *options);
void command_run(const Options *options);
void command_bench(const Options *options);
void command_serve(const Options *options);

#endif

/* gpufuse: inspects, runs and times bundles. It uses the loader's public header alone, as any app would. */
#include "options.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
  Options options = parse_options(argc, argv);
  switch (options.command) {
  case DEVICES: command_devices(&options); break;
  case INFO: command_info(&options); break;
  case RUN: command_run(&options); break;
  case BENCH: command_bench(&options); break;
  }
  free(options.inputs);
  if (fflush(stdout) || ferror(stdout)) die("cannot write the output: %s", strerror(errno));
  return 0;
}

/* gpufuse: inspects, runs and times bundles. But for `serve`, it uses only the loader's public header, like any app. */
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
  case SERVE: command_serve(&options); break;
  }
  free(options.inputs);
  if (fflush(stdout) || ferror(stdout)) die("cannot write the output: %s", strerror(errno));
  return 0;
}

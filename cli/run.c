/* gpufuse run */
#include "files.h"
#include "session.h"

#include <stdlib.h>
#include <string.h>

static bool write_output(FILE *file, size_t index, const void *outputs) {
  return tensor_file_write_npy(file, (const TensorFile *)outputs + index);
}

static void write_outputs(const char *folder, const TensorFile *outputs, uint32_t count) {
  char **paths = allocate(count, sizeof *paths);
  size_t room = strlen(folder) + 32;
  for (uint32_t i = 0; i < count; i++) {
    paths[i] = allocate(room, 1);
    snprintf(paths[i], room, "%s/output_%" PRIu32 ".npy", folder, i);
  }
  make_folder(folder);
  write_files(paths, count, write_output, outputs);
  for (uint32_t i = 0; i < count; i++) free(paths[i]);
  free(paths);
}

void command_run(const Options *options) {
  Session session = session_start(options);
  MUST(gfb_run(session.runtime, &error));
  TensorFile *outputs = session_read_outputs(&session);
  session_warn_of_overflow(&session);
  write_outputs(options->output_dir, outputs, session.graph->output_count);
  session_free_outputs(&session, outputs);
  session_end(&session);
}

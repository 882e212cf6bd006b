/* --depfile: one rule, in the syntax that Make, Ninja and CMake share. A model chooses the names of its external data,
 * so a path that this syntax cannot keep as text is left out. */
#include <string.h>

#include "driver/names.h"
#include "driver/reports.h"

static bool is_expressible(const char *path) {
  for (const char *c = path; *c; c++)
    if ((unsigned char)*c < ' ' || strchr(";|=*?[\\", *c)) return false;
  return true;
}

static void print_path(Text *out, const char *path) {
  for (; *path; path++) text_printf(out, "%s%c", *path == '$' ? "$" : strchr(" #:", *path) ? "\\" : "", *path);
}

void print_depfile(Text *out, const char *product, OnnxNames sources) {
  print_path(out, product);
  text_printf(out, ":");
  for (int i = 0; i < sources.count; i++) {
    if (!is_expressible(sources.at[i])) {
      warn(out->ctx, "a depfile cannot name '%s', so a change to it will not rebuild the bundle",
           printable(out->ctx, sources.at[i]));
      continue;
    }
    text_printf(out, " \\\n  ");
    print_path(out, sources.at[i]);
  }
  text_printf(out, "\n");
}

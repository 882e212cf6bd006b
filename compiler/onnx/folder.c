/* Finds the model in a folder, as a download or an exporter leaves it. */
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "onnx/reader.h"

bool has_extension(const char *path, const char *extension) {
  const char *dot = strrchr(path, '.');
  return dot && !strcasecmp(dot, extension);
}

static bool is_folder(const char *path) {
  struct stat status;
  return !stat(path, &status) && S_ISDIR(status.st_mode);
}

/* Not hidden files, such as the "._model.onnx" that macOS puts beside each file in an archive. */
static int is_visible(const struct dirent *entry) { return entry->d_name[0] != '.'; }

/* Appends the folder's paths in order. Returns false, with errno set, if it cannot be read. */
static bool list_folder(Context *ctx, const char *folder, OnnxNames *paths) {
  struct dirent **entries;
  int count = scandir(folder, &entries, is_visible, alphasort);
  if (count < 0) return false;
  const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
  for (int i = 0; i < count; i++) {
    PUSH(ctx, *paths, format(ctx, "%s%s%s", folder, slash, entries[i]->d_name));
    free(entries[i]);
  }
  free(entries);
  return true;
}

static OnnxNames models_among(Context *ctx, OnnxNames paths) {
  OnnxNames models = {0};
  for (int i = 0; i < paths.count; i++) {
    const char *path = paths.at[i];
    bool named = has_extension(path, ".onnx") || has_extension(path, ".onnxtxt") || has_extension(path, ".onnxtext");
    if (named && !is_folder(path)) PUSH(ctx, models, path);
  }
  return models;
}

static const char *way_to_onnx(OnnxNames paths) {
  for (int i = 0; i < paths.count; i++) {
    const char *name = strrchr(paths.at[i], '/') + 1;
    if (has_extension(name, ".safetensors") || !strcmp(name, "pytorch_model.bin"))
      return "; export its PyTorch model with 'optimum-cli export onnx'";
    if (!strcmp(name, "saved_model.pb"))
      return "; convert its TensorFlow model with 'python -m tf2onnx.convert --saved-model'";
  }
  return "";
}

const char *find_model(Context *ctx, const char *path) {
  if (!is_folder(path)) return path;
  OnnxNames top = {0}, below = {0};
  if (!list_folder(ctx, path, &top)) fail(ctx, "cannot open '%s': %s", path, strerror(errno));
  OnnxNames models = models_among(ctx, top);
  if (!models.count) { /* Hugging Face keeps them in onnx/ */
    for (int i = 0; i < top.count; i++) (void)list_folder(ctx, top.at[i], &below);
    models = models_among(ctx, below);
  }
  if (!models.count) fail(ctx, "'%s' is a folder with no .onnx file in it%s", path, way_to_onnx(top));
  if (models.count == 1) return models.at[0];
  Text list = {.ctx = ctx};
  for (int i = 0; i < models.count; i++) text_printf(&list, "\n  %s", shell_word(ctx, models.at[i]));
  fail(ctx, "'%s' is a folder with %d models; name one of them:%s", path, models.count, text_string(&list));
}

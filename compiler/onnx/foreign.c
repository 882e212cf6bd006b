/* What people hand over in place of an ONNX file, known by its first bytes, and the way from there to one. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "onnx/reader.h"

#define MAGIC(offset, bytes) offset, sizeof(bytes) - 1, bytes
#define FROM_THE_HUB "export the original model with 'optimum-cli export onnx', or download its ONNX form"

static const struct {
  size_t offset, length;
  const char *magic, *what;
} FORMATS[] = {
    /* A FlatBuffer starts with a small offset, then its identifier. */
    {MAGIC(3, "\0TFL3"), "a TensorFlow Lite model; convert it with 'python -m tf2onnx.convert --tflite FILE --output "
                         "model.onnx'"},
    {MAGIC(3, "\0ORTM"), "a model in ONNX Runtime's own ORT format; use the .onnx file that it was converted from"},
    {MAGIC(3, "\0ET12"), "an ExecuTorch program; export the original model with torch.onnx.export"},
    /* The length of its header in eight bytes, then that header, which is JSON. */
    {MAGIC(4, "\0\0\0\0{"), "a safetensors file, which holds weights and no graph; " FROM_THE_HUB},
    {MAGIC(0, "GGUF\2"), "a GGUF file, which holds weights and no graph; " FROM_THE_HUB},
    {MAGIC(0, "GGUF\3"), "a GGUF file, which holds weights and no graph; " FROM_THE_HUB},
    {MAGIC(0, "PK\3\4"), "a zip archive; unpack it, or if it is a PyTorch checkpoint, load it and call "
                         "torch.onnx.export"},
    {MAGIC(0, "\x80\2"), "a Python pickle; if it is a PyTorch checkpoint, load it and call torch.onnx.export"},
    {MAGIC(0, "\x80\4"), "a Python pickle; load it, and export the model with its framework's ONNX exporter"},
    {MAGIC(0, "\x80\5"), "a Python pickle; load it, and export the model with its framework's ONNX exporter"},
    {MAGIC(0, "\x89HDF"), "an HDF5 file; if it is a Keras model, convert it with tf2onnx"},
    {MAGIC(0, "\x1f\x8b"), "a gzip file; unpack it first"},
    {MAGIC(257, "ustar\0"), "a tar archive; unpack it first"},
    {MAGIC(257, "ustar  \0"), "a tar archive; unpack it first"},
    {MAGIC(0, "\x93NUMPY"), "a NumPy array; those are for --const and --input"},
    {MAGIC(0, "\x89GFB"), "a compiled bundle; 'gpufuse run' runs it"},
    {MAGIC(0, "<?xml"), "an XML file; if it is OpenVINO's, use the model that it was converted from"},
};

size_t read_signature(const char *path, char start[SIGNATURE_BYTES]) {
  FILE *file = fopen(path, "rb");
  if (!file) return 0;
  size_t size = fread(start, 1, SIGNATURE_BYTES, file);
  (void)fclose(file);
  return size;
}

/* In either case, and after a byte order mark or blank lines. */
static bool text_starts_with(const char *text, size_t size, const char *prefix) {
  size_t start = size >= 3 && !memcmp(text, "\xef\xbb\xbf", 3) ? 3 : 0;
  while (start < size && isspace((unsigned char)text[start])) start++;
  return size - start >= strlen(prefix) && !strncasecmp(text + start, prefix, strlen(prefix));
}

const char *failed_download(const void *bytes, size_t size) {
  if (text_starts_with(bytes, size, "version https://git-lfs"))
    return "a Git LFS pointer; fetch the real file with 'git lfs pull'";
  if (text_starts_with(bytes, size, "<!doctype html") || text_starts_with(bytes, size, "<html"))
    return "an HTML page; download the file that the page is about (on Hugging Face, put /resolve/ for /blob/ in the "
           "address; on GitHub, /raw/)";
  return NULL;
}

static const char *foreign_format(const char *bytes, size_t size) {
  for (int i = 0; i < COUNT_OF(FORMATS); i++)
    if (size >= FORMATS[i].offset + FORMATS[i].length &&
        !memcmp(bytes + FORMATS[i].offset, FORMATS[i].magic, FORMATS[i].length))
      return FORMATS[i].what;
  if (text_starts_with(bytes, size, "{"))
    return "a JSON file; if it holds an ONNX model, onnx.load and onnx.save turn it into a .onnx file";
  return failed_download(bytes, size);
}

void refuse_foreign_format(Context *ctx, const char *path, const void *bytes, size_t size) {
  const char *what = foreign_format(bytes, size);
  if (what) fail(ctx, "%s: this is not an ONNX model but %s", path, what);
}

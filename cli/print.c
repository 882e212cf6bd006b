#include "print.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int printable_length(const char *text) {
  const unsigned char *c = (const unsigned char *)text;
  if (*c < 0x80) return *c >= ' ' && *c != 0x7f;
  int length = *c >= 0xf8 ? 0 : *c >= 0xf0 ? 4 : *c >= 0xe0 ? 3 : *c >= 0xc0 ? 2 : 0;
  uint32_t code = *c & (0x7fU >> length);
  for (int i = 1; i < length; i++) {
    if ((c[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (c[i] & 0x3fU);
  }
  uint32_t least = length == 4 ? 0x10000 : length == 3 ? 0x800 : 0xa0; /* U+0080 to U+009F are controls */
  return code >= least && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length : 0;
}

static void print_line(FILE *file, const char *prefix, const char *format, va_list args) {
  char line[8192];
  vsnprintf(line, sizeof line, format, args);
  fputs(prefix, file);
  for (const char *c = line; *c;) {
    int length = printable_length(c);
    if (length)
      fwrite(c, 1, (size_t)length, file);
    else
      fprintf(file, "\\x%02x", (unsigned char)*c);
    c += length ? length : 1;
  }
  fputc('\n', file);
}

#define PRINT_LINE(file, prefix)                                                                                       \
  va_list args;                                                                                                        \
  va_start(args, format);                                                                                              \
  print_line(file, prefix, format, args);                                                                              \
  va_end(args)

void say(const char *format, ...) { PRINT_LINE(stdout, ""); }
void remark(const char *format, ...) { PRINT_LINE(stderr, "gpufuse: "); }

/* Not exit(), whose handlers would pull a driver's libraries from under its running threads. */
static _Noreturn void quit(int status) {
  fflush(NULL);
  _Exit(status);
}

void die(const char *format, ...) {
  show_progress(NULL);
  PRINT_LINE(stderr, "gpufuse: error: ");
  quit(EXIT_FAILURE);
}

void die_of_usage(const char *format, ...) {
  PRINT_LINE(stderr, "gpufuse: error: ");
  fputs("Try 'gpufuse --help'.\n", stderr);
  quit(EXIT_USAGE);
}

void *allocate(size_t count, size_t size) {
  void *memory = calloc(count ? count : 1, size);
  if (!memory) die("out of memory");
  return memory;
}

void show_progress(const char *text) {
  if (isatty(STDERR_FILENO)) fprintf(stderr, "\r%-60s\r", text ? text : "");
}

void extend(Phrase *phrase, const char *format, ...) {
  size_t used = strlen(phrase->text);
  va_list args;
  va_start(args, format);
  vsnprintf(phrase->text + used, sizeof phrase->text - used, format, args);
  va_end(args);
}

Phrase amount_phrase(uint64_t amount, const char *unit) {
  static const char *const prefixes[] = {"", "k", "M", "G", "T"};
  double value = (double)amount;
  int prefix = 0;
  for (; value >= 999.95 && prefix < 4; prefix++) value /= 1000;
  Phrase phrase = {""};
  extend(&phrase, "%.*f %s%s", prefix ? 1 : 0, value, prefixes[prefix], unit);
  return phrase;
}

Phrase bytes_phrase(uint64_t bytes) { return amount_phrase(bytes, "B"); }

Phrase type_phrase(uint32_t type, uint32_t rank, const int64_t *dims) {
  Phrase phrase = {""};
  extend(&phrase, "%s[", gfb_type_name(type));
  for (uint32_t i = 0; i < rank; i++) extend(&phrase, "%s%" PRId64, i ? "," : "", dims[i]);
  extend(&phrase, "]");
  return phrase;
}

Phrase tensor_phrase(const gfb_tensor *tensor) {
  Phrase phrase = {""};
  extend(&phrase, "%s[", gfb_type_name(tensor->type));
  for (uint32_t i = 0; i < tensor->rank; i++) {
    if (tensor->axis_names[i])
      extend(&phrase, "%s%s", i ? "," : "", tensor->axis_names[i]);
    else
      extend(&phrase, "%s%" PRId64, i ? "," : "", tensor->dims[i]);
  }
  extend(&phrase, "]");
  return phrase;
}

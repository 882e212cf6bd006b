#include "json.h"

#include <float.h>

static void print_string(FILE *file, const char *text) {
  fputc('"', file);
  while (*text) {
    int length = printable_length(text);
    const unsigned char *c = (const unsigned char *)text;
    if (*c == '"' || *c == '\\') fputc('\\', file);
    if (length) {
      fwrite(text, 1, (size_t)length, file);
    } else {
      length = c[0] == 0xc2 && (c[1] & 0xe0) == 0x80 ? 2 : 1; /* a control character, or else a stray byte */
      fprintf(file, "\\u%04x", length == 2 ? c[1] : *c < 0x80 ? *c : 0xfffd);
    }
    text += length;
  }
  fputc('"', file);
}

/* The outer two levels get a line for each member. */
static void break_line(const Json *json, int indent) {
  if (json->depth && json->depth <= 2) fprintf(json->file, "\n%*s", 2 * indent, "");
}

static void start_value(Json *json, const char *key) {
  if (json->needs_comma) fputs(json->depth > 2 ? ", " : ",", json->file);
  break_line(json, json->depth);
  json->needs_comma = true;
  if (!key) return;
  print_string(json->file, key);
  fputs(": ", json->file);
}

void json_open(Json *json, const char *key, char bracket) {
  start_value(json, key);
  fputc(bracket, json->file);
  json->depth++;
  json->needs_comma = false;
}

void json_close(Json *json, char bracket) {
  if (json->needs_comma) break_line(json, json->depth - 1);
  fputc(bracket, json->file);
  json->needs_comma = true;
  if (--json->depth == 0) fputc('\n', json->file);
}

void json_string(Json *json, const char *key, const char *text) {
  start_value(json, key);
  print_string(json->file, text);
}

void json_count(Json *json, const char *key, uint64_t count) {
  start_value(json, key);
  fprintf(json->file, "%" PRIu64, count);
}

void json_number(Json *json, const char *key, double number) {
  start_value(json, key);
  if (number >= -DBL_MAX && number <= DBL_MAX)
    fprintf(json->file, "%.9g", number);
  else
    fputs("null", json->file);
}

void json_bool(Json *json, const char *key, bool truth) {
  start_value(json, key);
  fputs(truth ? "true" : "false", json->file);
}

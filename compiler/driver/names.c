#include "driver/names.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "toolkit/suggest.h"

enum { MOST_LISTED = 12 };

/* The bytes of the printable character at `c`, or 0. */
static size_t character_length(const unsigned char *c) {
  if (*c < 0x80) return *c >= ' ' && *c != 0x7f;
  if (*c < 0xc2 || *c > 0xf4 || (*c == 0xc2 && c[1] < 0xa0)) return 0;
  size_t length = *c < 0xe0 ? 2 : *c < 0xf0 ? 3 : 4;
  for (size_t i = 1; i < length; i++)
    if ((c[i] & 0xc0) != 0x80) return 0;
  return length;
}

const char *printable(Context *ctx, const char *name) {
  if (!name) return "";
  char *shown = allocate(ctx, 1, 4 * strlen(name) + 1), *out = shown;
  for (size_t length; *name; name += length ? length : 1) {
    length = character_length((const unsigned char *)name);
    memcpy(out, length ? name : format(ctx, "\\x%02x", (unsigned char)*name), length ? length : 4);
    out += length ? length : 4;
  }
  return shown;
}

char *plain_word(Context *ctx, const char *name) {
  char *word = allocate(ctx, 1, strlen(name) + 1), *out = word;
  for (; *name; name++) {
    if (isalnum((unsigned char)*name))
      *out++ = *name;
    else if (out > word && out[-1] != '_')
      *out++ = '_';
  }
  if (out > word && out[-1] == '_') out[-1] = 0;
  return word;
}

bool names_hold(OnnxNames names, const char *name) {
  for (int i = 0; i < names.count; i++)
    if (!strcmp(names.at[i], name)) return true;
  return false;
}

const char *suggestion(Context *ctx, const char *typed, OnnxNames known) {
  Suggestion nearest = {.typed = typed};
  for (int i = 0; i < known.count; i++) suggest(&nearest, known.at[i]);
  return nearest.best ? format(ctx, "; did you mean '%s'?", printable(ctx, nearest.best)) : NULL;
}

const char *suggestion_or_list(Context *ctx, const char *typed, OnnxNames known) {
  const char *guess = suggestion(ctx, typed, known);
  if (guess) return guess;
  Text list = {.ctx = ctx};
  for (int i = 0; i < known.count && i < MOST_LISTED; i++)
    text_printf(&list, "%s '%s'", i ? "," : "; the choices are", printable(ctx, known.at[i]));
  if (known.count > MOST_LISTED) text_printf(&list, " and %d more", known.count - MOST_LISTED);
  return text_string(&list);
}

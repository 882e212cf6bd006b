/* Words, numbers, strings and signs. A comment runs from # to the end of its line. */
#include "onnx/lexer.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_NUMBER_LENGTH = 512 };

/* Past the end, the text reads as zeros. */
static int byte_at(const Lexer *lex, const char *at) { return at < lex->r->text_end ? (unsigned char)*at : 0; }

static const char *skip_space(const Lexer *lex, const char *at) {
  for (bool comment = false; at < lex->r->text_end; at++) {
    comment = *at == '#' || (comment && *at != '\n' && *at != '\r');
    if (byte_at(lex, at) == 0xc2 && byte_at(lex, at + 1) == 0xa0)
      at++; /* a no-break space, as in text copied from a web page */
    else if (!comment && !isspace(byte_at(lex, at)))
      break;
  }
  return at;
}

static const char *skip_word(const Lexer *lex, const char *at) {
  while (isalnum(byte_at(lex, at)) || byte_at(lex, at) == '_') at++;
  return at;
}

/* Takes all that could belong to a number, so that "1x" is one bad number. */
static void scan_number(Lexer *lex) {
  lex->kind = isdigit(byte_at(lex, lex->at + (*lex->at == '-'))) ? TOKEN_INTEGER : TOKEN_FLOAT;
  for (;; lex->end++) {
    int c = byte_at(lex, lex->end);
    bool exponent_sign = (c == '-' || c == '+') && (lex->end[-1] == 'e' || lex->end[-1] == 'E');
    if (!isalnum(c) && c != '.' && !exponent_sign) return;
    if (!isdigit(c)) lex->kind = TOKEN_FLOAT;
  }
}

static void scan_string(Lexer *lex) {
  lex->kind = TOKEN_STRING;
  for (bool escaped = false; escaped || byte_at(lex, lex->end) != '"'; lex->end++) {
    if (!byte_at(lex, lex->end)) reader_fail(lex->r, lex->at, "this string has no closing quote");
    escaped = !escaped && *lex->end == '\\';
  }
  lex->end++;
}

void lex_advance(Lexer *lex) {
  lex->at = lex->end = skip_space(lex, lex->end);
  lex->kind = TOKEN_END;
  if (lex->at == lex->r->text_end) return;
  int c = byte_at(lex, lex->end++), next = byte_at(lex, lex->end);
  if (isalpha(c) || c == '_') {
    lex->kind = TOKEN_WORD;
    lex->end = skip_word(lex, lex->end);
  } else if (isdigit(c) || c == '-' || (c == '.' && isdigit(next))) {
    scan_number(lex);
  } else if (c == '"') {
    scan_string(lex);
  } else if (ispunct(c)) {
    lex->kind = TOKEN_SIGN;
    lex->end += c == '=' && next == '>';
  } else {
    reader_fail(lex->r, lex->at, "the byte 0x%02x may stand only in a string or a comment%s", c,
                c > 127 ? "; put such a name in plain double quotes" : "; a binary model's name must end in .onnx");
  }
}

Lexer lex_start(Reader *r) {
  size_t length = (size_t)(r->text_end - r->text);
  if (length >= 2 && (!memcmp(r->text, "\xff\xfe", 2) || !memcmp(r->text, "\xfe\xff", 2) || !r->text[0] != !r->text[1]))
    reader_fail(r, NULL, "the file is in UTF-16; save it as UTF-8");
  if (length >= 3 && !memcmp(r->text, "\xef\xbb\xbf", 3)) r->text += 3;
  Lexer lex = {.r = r, .end = r->text};
  lex_advance(&lex);
  return lex;
}

Lexer lex_peek(const Lexer *lex) {
  Lexer next = *lex;
  lex_advance(&next);
  return next;
}

void lex_expected(const Lexer *lex, const char *what) {
  if (lex->kind == TOKEN_END) reader_fail(lex->r, lex->at, "expected %s, but the file ends", what);
  reader_fail(lex->r, lex->at, "expected %s, not '%.*s'", what, (int)min_i64(lex->end - lex->at, 40), lex->at);
}

bool lex_is(const Lexer *lex, const char *spelling) {
  return (size_t)(lex->end - lex->at) == strlen(spelling) && !memcmp(lex->at, spelling, strlen(spelling));
}

bool lex_accept(Lexer *lex, const char *spelling) {
  if (!lex_is(lex, spelling)) return false;
  lex_advance(lex);
  return true;
}

void lex_expect(Lexer *lex, const char *spelling) {
  if (!lex_accept(lex, spelling)) lex_expected(lex, format(lex->r->ctx, "'%s'", spelling));
}

bool lex_item(Lexer *lex, int64_t index, const char *close) {
  if (lex_accept(lex, close)) return false;
  if (index && !lex_accept(lex, ",")) lex_expected(lex, format(lex->r->ctx, "',' or '%s'", close));
  return true;
}

bool lex_is_float(const Lexer *lex) {
  size_t length = (size_t)(lex->end - lex->at);
  if (lex->kind != TOKEN_WORD || (length != 3 && length != 8)) return lex->kind == TOKEN_FLOAT;
  return !strncasecmp(lex->at, "infinity", length) || (length == 3 && !strncasecmp(lex->at, "nan", 3));
}

const char *lex_string(Lexer *lex) {
  if (lex->kind != TOKEN_STRING) lex_expected(lex, "a string");
  char *string = allocate(lex->r->ctx, lex->end - lex->at, 1), *out = string;
  for (const char *c = lex->at + 1; c < lex->end - 1; c++) *out++ = *(c += *c == '\\');
  lex_advance(lex);
  return string;
}

const char *lex_name(Lexer *lex) {
  if (!lex_is_name(lex)) lex_expected(lex, "a name");
  const char *at = lex->at;
  bool quoted = lex->kind == TOKEN_STRING;
  const char *name = quoted ? lex_string(lex) : copy_string(lex->r->ctx, at, (size_t)(lex->end - at));
  if (!quoted) lex_advance(lex);
  map_put(lex->r->ctx, &lex->r->spelled_at, name, at);
  return name;
}

/* The text has no terminator, which strtod() and its kin need. */
static void start_number(const Lexer *lex, char digits[MAX_NUMBER_LENGTH], bool valid, const char *what) {
  size_t length = (size_t)(lex->end - lex->at);
  if (!valid || length >= MAX_NUMBER_LENGTH) lex_expected(lex, what);
  memcpy(digits, lex->at, length);
  digits[length] = 0;
  errno = 0;
}

static void end_number(Lexer *lex, const char *rest, bool overflowed) {
  if (*rest) lex_expected(lex, "a number");
  if (overflowed) reader_fail(lex->r, lex->at, "this number is out of its type's range");
  lex_advance(lex);
}

int64_t lex_integer(Lexer *lex) {
  char digits[MAX_NUMBER_LENGTH], *rest;
  start_number(lex, digits, lex->kind == TOKEN_INTEGER, "an integer");
  int64_t value = strtoll(digits, &rest, 10);
  end_number(lex, rest, errno);
  return value;
}

uint64_t lex_unsigned(Lexer *lex) {
  char digits[MAX_NUMBER_LENGTH], *rest;
  start_number(lex, digits, lex->kind == TOKEN_INTEGER && *lex->at != '-', "an integer without a sign");
  uint64_t value = strtoull(digits, &rest, 10);
  end_number(lex, rest, errno);
  return value;
}

float lex_float(Lexer *lex) {
  char digits[MAX_NUMBER_LENGTH], *rest;
  start_number(lex, digits, lex->kind == TOKEN_INTEGER || lex_is_float(lex), "a number");
  float value = strtof(digits, &rest);
  end_number(lex, rest, errno && isinf(value));
  return value;
}

double lex_double(Lexer *lex) {
  char digits[MAX_NUMBER_LENGTH], *rest;
  start_number(lex, digits, lex->kind == TOKEN_INTEGER || lex_is_float(lex), "a number");
  double value = strtod(digits, &rest);
  end_number(lex, rest, errno && isinf(value));
  return value;
}

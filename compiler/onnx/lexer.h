/* The tokens of ONNX's text syntax, one at a time. Copy a Lexer to look ahead. Private to onnx/. */
#ifndef ONNX_LEXER_H
#define ONNX_LEXER_H

#include "onnx/reader.h"

typedef enum { TOKEN_END, TOKEN_WORD, TOKEN_INTEGER, TOKEN_FLOAT, TOKEN_STRING, TOKEN_SIGN } TokenKind;

typedef struct {
  Reader *r;
  TokenKind kind; /* of the token in hand, which lies from `at` to `end` */
  const char *at, *end;
} Lexer;

Lexer lex_start(Reader *r);
void lex_advance(Lexer *lex);
Lexer lex_peek(const Lexer *lex);
_Noreturn void lex_expected(const Lexer *lex, const char *what);

bool lex_is(const Lexer *lex, const char *spelling);
bool lex_accept(Lexer *lex, const char *spelling);
void lex_expect(Lexer *lex, const char *spelling);

/* Steps through a list with commas that `close` ends: for (int i = 0; lex_item(lex, i, ")"); i++). */
bool lex_item(Lexer *lex, int64_t index, const char *close);

static inline bool lex_is_name(const Lexer *lex) { return lex->kind == TOKEN_WORD || lex->kind == TOKEN_STRING; }
bool lex_is_float(const Lexer *lex); /* with a point or an exponent, or inf or nan */

/* Each takes the token in hand, or fails. */
const char *lex_name(Lexer *lex); /* a word or a string */
const char *lex_string(Lexer *lex);
int64_t lex_integer(Lexer *lex);
uint64_t lex_unsigned(Lexer *lex);
float lex_float(Lexer *lex);
double lex_double(Lexer *lex);

#endif

/* Writes JSON as it goes. Start one as `Json json = {.file = stdout}`. The key is NULL in an array and at the top. */
#ifndef CLI_JSON_H
#define CLI_JSON_H

#include "print.h"

typedef struct {
  FILE *file;
  int depth;
  bool needs_comma;
} Json;

void json_open(Json *json, const char *key, char bracket);
void json_close(Json *json, char bracket);
void json_string(Json *json, const char *key, const char *text);
void json_count(Json *json, const char *key, uint64_t count);
void json_number(Json *json, const char *key, double number); /* null unless finite */
void json_bool(Json *json, const char *key, bool truth);

#endif

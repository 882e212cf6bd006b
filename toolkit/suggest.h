/* "Did you mean": start with {.typed = word}, offer each known name, then read `best`. */
#ifndef TOOLKIT_SUGGEST_H
#define TOOLKIT_SUGGEST_H

typedef struct {
  const char *typed;
  const char *best; /* NULL while nothing is near */
  int distance;
} Suggestion;

void suggest(Suggestion *suggestion, const char *name);

#endif

#include "toolkit/suggest.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum { LONGEST = 96 };

static int least(int a, int b) { return a < b ? a : b; }
static bool same(char a, char b) { return tolower((unsigned char)a) == tolower((unsigned char)b); }

/* Insertions, deletions, replacements and swaps of neighbours, in either case. */
static int edit_distance(const char *a, int m, const char *b, int n) {
  int d[LONGEST + 1][LONGEST + 1] = {{0}};
  for (int i = 0; i <= m; i++) {
    for (int j = 0; j <= n; j++) {
      d[i][j] = i + j;
      if (i && j) d[i][j] = least(least(d[i - 1][j], d[i][j - 1]) + 1, d[i - 1][j - 1] + !same(a[i - 1], b[j - 1]));
      if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
        d[i][j] = least(d[i][j], d[i - 2][j - 2] + 1);
    }
  }
  return d[m][n];
}

void suggest(Suggestion *suggestion, const char *name) {
  const char *typed = suggestion->typed + strspn(suggestion->typed, "-"), *bare = name + strspn(name, "-");
  size_t typed_length = strlen(typed), length = strlen(bare);
  if (typed_length > LONGEST || length > LONGEST) return;
  int distance = edit_distance(typed, (int)typed_length, bare, (int)length);
  bool near = distance <= ((int)length + 1) / 3 || (typed_length >= 3 && !strncmp(typed, bare, typed_length));
  if (!near || (suggestion->best && suggestion->distance <= distance)) return;
  suggestion->best = name;
  suggestion->distance = distance;
}

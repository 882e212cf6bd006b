#include "device/remote.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "toolchain/process.h"

#define BLANKS " \t\n"

enum { SILENCE_SECONDS = 30, MOST_SILENCE_SECONDS = 86400 };

struct Loss {
  atomic_bool happened;
  char failure[4096];
};

/* Steps over one word. A backslash takes the next character as it is; within "...", only one that is special there. */
static const char *take_word(Context *ctx, const char *command, const char **at) {
  Text word = {.ctx = ctx};
  char quote = 0;
  const char *c = *at;
  for (; *c && (quote || !strchr(BLANKS, *c)); c++) {
    if (*c == '\\' && c[1] && (!quote || (quote == '"' && strchr("\"\\$`\n", c[1])))) {
      if (*++c != '\n') text_append(&word, c, 1);
    } else if (*c == quote) {
      quote = 0;
    } else if (!quote && (*c == '\'' || *c == '"')) {
      quote = *c;
    } else {
      text_append(&word, c, 1);
    }
  }
  if (quote) fail(ctx, "--remote %s lacks a closing %c", shell_word(ctx, command), quote);
  *at = c;
  return text_string(&word);
}

static const char *skip_blanks(const char *at) {
  for (at += strspn(at, BLANKS); !strncmp(at, "\\\n", 2);) at += 2 + strspn(at + 2, BLANKS);
  return at;
}

static int silence_seconds(Context *ctx) {
  const char *text = getenv("GPUFUSE_REMOTE_TIMEOUT");
  if (!text || !*text) return SILENCE_SECONDS;
  char *end;
  long seconds = strtol(text, &end, 10);
  if (*end || seconds < 1 || seconds > MOST_SILENCE_SECONDS)
    fail(ctx, "GPUFUSE_REMOTE_TIMEOUT takes whole seconds from 1 to %d, not '%s'", MOST_SILENCE_SECONDS, text);
  return (int)seconds;
}

Remote *remote_create(Context *ctx, const char *command) {
  Remote *remote = NEW(ctx, Remote);
  remote->command = command;
  for (const char *at = skip_blanks(command); *at; at = skip_blanks(at))
    PUSH(ctx, remote->words, take_word(ctx, command, &at));
  if (!remote->words.count) fail(ctx, "--remote needs a command, such as 'ssh board gpufuse serve'");
  PUSH(ctx, remote->words, NULL);
  remote->silence_seconds = silence_seconds(ctx);
  remote->loss = allocate_shared(ctx, sizeof *remote->loss);
  return remote;
}

void remote_fail(Context *ctx, const Remote *remote, const char *sentence) {
  const char *failure = format(ctx, "--remote %.1000s %s", shell_word(ctx, remote->command), sentence);
  if (!atomic_exchange(&remote->loss->happened, true))
    (void)snprintf(remote->loss->failure, sizeof remote->loss->failure, "%s", failure);
  fail(ctx, "%s", failure);
}

const char *remote_failure(const Remote *remote) {
  return remote && remote->loss->happened ? remote->loss->failure : NULL;
}

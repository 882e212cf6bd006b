#include "timings.h"

#include <math.h>
#include <stdlib.h>

static const char HEADING[] = "gpufuse-timings 1";

void timings_add(Timings *timings, Timing timing) {
  Context *ctx = timings->ctx;
  const char *key = format(ctx, "%s %s", timing.config_id, timing.settings);
  Timing *known = map_get_string(&timings->by_key, key);
  if (known) {
    known->seconds = fmin(known->seconds, timing.seconds);
    return;
  }
  const char *id = format(ctx, "%s", timing.config_id);
  Timing *kept = KEEP(ctx, Timing, id, key + strlen(id) + 1, timing.seconds);
  PUSH(ctx, timings->all, kept);
  map_put_string(ctx, &timings->by_key, key, kept);
  map_put_string(ctx, &timings->by_key, id, kept);
}

bool timings_have(const Timings *timings, const char *config_id) {
  return map_get_string(&timings->by_key, config_id) != NULL;
}

const Timing *timings_find(const Timings *timings, const char *config_id, const char *settings) {
  return map_get_string(&timings->by_key, format(timings->ctx, "%s %s", config_id, settings));
}

static bool parse_line(Timings *timings, char *line) {
  char *space = strchr(line, ' ');
  if (!space) return false;
  *space = 0;
  char *end;
  double microseconds = strtod(space + 1, &end);
  if (*end != ' ' || !end[1] || !isfinite(microseconds) || microseconds <= 0) return false;
  timings_add(timings, (Timing){line, end + 1, microseconds * 1e-6});
  return true;
}

/* The heading may come again, so that files can be joined with cat. */
void timings_parse(Timings *timings, const char *path, const char *text) {
  Context *ctx = timings->ctx;
  if (strncmp(text, HEADING, strlen(HEADING)) != 0) fail(ctx, "'%s' does not start with '%s'", path, HEADING);
  for (int number = 1; *text; number++) {
    char *line = copy_string(ctx, text, strcspn(text, "\r\n"));
    text += strcspn(text, "\n");
    text += *text == '\n';
    if (!*line || !strcmp(line, HEADING)) continue;
    if (!parse_line(timings, line)) fail(ctx, "%s:%d: expected CONFIG_ID MICROSECONDS SETTINGS", path, number);
  }
}

void timings_print(Text *out, const Timings *timings) {
  text_printf(out, "%s\n", HEADING);
  for (int i = 0; i < timings->all.count; i++) {
    const Timing *timing = timings->all.at[i];
    text_printf(out, "%s %.6g %s\n", timing->config_id, timing->seconds * 1e6, timing->settings);
  }
}

#include "tune/tuning_file.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "gpufuse-tuning"
#define BATCH_MODIFIER "batch_modifier="
#define TRIED "#tried=" /* a comment to the first release */

enum { VERSION = 1, MAX_BATCH_MODIFIER = 16, MAX_TRIED = 1000, MAX_WARNINGS = 20 };

const char *const EFFORT_NAMES[] = {"none", "rapid", "normal", "exhaustive", NULL};

typedef Vec(const char *) Words;

TuningEntry *tuning_find(const Tuning *tuning, const char *config_id) {
  return config_id ? map_get_string(&tuning->by_id, config_id) : NULL;
}

void tuning_put(Context *ctx, Tuning *tuning, TuningEntry entry) {
  TuningEntry *slot = tuning_find(tuning, entry.config_id);
  if (!slot) {
    slot = NEW(ctx, TuningEntry);
    PUSH(ctx, tuning->entries, slot);
    map_put_string(ctx, &tuning->by_id, entry.config_id, slot);
  }
  *slot = entry;
  map_put_string(ctx, &tuning->settings, entry.config_id, entry.settings);
  tuning->changed = true;
}

static const char *effort_word(Effort effort) { return effort == TUNE_NONE ? "partial" : EFFORT_NAMES[effort]; }

static bool is_blank(char c) { return c == ' ' || c == '\t'; }

static bool starts_comment(const char *at, const char *end, const Words *before) {
  bool counts_tried = before->count && (size_t)(end - at) > strlen(TRIED) && !memcmp(at, TRIED, strlen(TRIED));
  return *at == '#' && !counts_tried;
}

/* Up to a word that starts a comment. A byte that is not plain ASCII becomes '?', which no valid word has. */
static Words split(Context *ctx, const char *at, const char *end) {
  Words words = {0};
  for (const char *start; at < end && !starts_comment(at, end, &words); at += at == start) {
    for (start = at; at < end && !is_blank(*at);) at++;
    if (at == start) continue;
    char *word = copy_string(ctx, start, (size_t)(at - start));
    for (char *c = word; c < word + (at - start); c++)
      if (!isgraph((unsigned char)*c)) *c = '?';
    PUSH(ctx, words, word);
    if (*word == '#') break;
  }
  return words;
}

static bool parse_number(const char *text, long limit, int *value) {
  char *end;
  long number = strtol(text, &end, 10);
  if (end == text || *end || number < -limit || number > limit) return false;
  *value = (int)number;
  return true;
}

static void check_version(Context *ctx, const char *path, Words words) {
  int version;
  if (words.count != 2 || strcmp(words.at[0], MAGIC) != 0 || !parse_number(words.at[1], 1 << 30, &version) ||
      version < 1)
    fail(ctx, "'%s' is not a tuning file, which is UTF-8 text that starts with '%s %d'", path, MAGIC, VERSION);
  if (version > VERSION)
    fail(ctx, "the tuning file '%s' has version %d, and this gpufusec reads up to version %d", path, version, VERSION);
}

/* Returns NULL, or what is wrong. Whether the settings suit the config id is for the planner to say. */
static const char *parse_entry(Context *ctx, Words words, TuningEntry *entry) {
  const char *last = words.at[words.count - 1];
  if (*last == '#') {
    if (!parse_number(last + strlen(TRIED), MAX_TRIED, &entry->tried) || entry->tried < 0) entry->tried = 0;
    words.count--;
  }
  if (words.count < 3) return "it needs a config id, an effort and a template";
  entry->config_id = words.at[0];
  while (entry->effort <= TUNE_EXHAUSTIVE && strcmp(words.at[1], effort_word(entry->effort)) != 0) entry->effort++;
  if (entry->effort > TUNE_EXHAUSTIVE) return "its second word is not partial, rapid, normal or exhaustive";
  for (int i = 0; i < words.count; i++)
    if (strchr(words.at[i], '?')) return "it holds a character that is not plain ASCII";
  Text settings = {.ctx = ctx};
  for (int i = 2; i < words.count; i++) {
    if (i == 2 || strncmp(words.at[i], BATCH_MODIFIER, strlen(BATCH_MODIFIER)) != 0)
      text_printf(&settings, "%s%s", settings.length ? " " : "", words.at[i]);
    else if (!parse_number(words.at[i] + strlen(BATCH_MODIFIER), MAX_BATCH_MODIFIER, &entry->batch_modifier))
      return "its batch modifier is not a small integer";
  }
  entry->settings = text_string(&settings);
  return NULL;
}

Tuning tuning_parse(Context *ctx, const char *path, const char *text, size_t length) {
  Tuning tuning = {0};
  const char *end = text + length;
  if (length >= 3 && !memcmp(text, "\xef\xbb\xbf", 3)) text += 3;
  bool versioned = false;
  for (int line = 1, warnings = 0; text < end; line++) {
    const char *start = text;
    while (text < end && *text != '\n' && *text != '\r') text++;
    Words words = split(ctx, start, text);
    text += end - text >= 2 && !memcmp(text, "\r\n", 2) ? 2 : text < end;
    if (!words.count) continue;
    if (!versioned) {
      check_version(ctx, path, words);
      versioned = true;
      continue;
    }
    TuningEntry entry = {.line = line};
    const char *fault = parse_entry(ctx, words, &entry);
    if (!fault && tuning_find(&tuning, entry.config_id)) fault = "an earlier line has the same config id";
    if (!fault)
      tuning_put(ctx, &tuning, entry);
    else if (warnings++ < MAX_WARNINGS)
      warn(ctx, "%s:%d: skipping this entry: %s", path, line, fault);
  }
  tuning.changed = false;
  return tuning;
}

static int by_config_id(const void *a, const void *b) {
  return strcmp((*(TuningEntry *const *)a)->config_id, (*(TuningEntry *const *)b)->config_id);
}

void tuning_print(Text *out, Tuning *tuning) {
  if (tuning->entries.count)
    qsort(tuning->entries.at, (size_t)tuning->entries.count, sizeof(TuningEntry *), by_config_id);
  text_printf(out, "%s %d\n", MAGIC, VERSION);
  for (int i = 0; i < tuning->entries.count; i++) {
    const TuningEntry *entry = tuning->entries.at[i];
    text_printf(out, "%s %s %s", entry->config_id, effort_word(entry->effort), entry->settings);
    if (entry->batch_modifier) text_printf(out, " %s%d", BATCH_MODIFIER, entry->batch_modifier);
    if (entry->tried) text_printf(out, " %s%d", TRIED, entry->tried);
    text_printf(out, "\n");
  }
}

#include "options.h"

#include "toolkit/suggest.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RUNS = 100000000, RUNNING = RUN | BENCH, TAKING_A_BUNDLE = INFO | RUNNING };

/* X(name, spelling, value, commands that take it, help) */
#define FLAGS(X)                                                                                                       \
  X(INPUT, "--input", "NAME=FILE", RUNNING, "a .npy or ONNX .pb file; bench makes up the inputs that are not given")   \
  X(OUTPUT_DIR, "--output-dir", "DIR", RUN, "receives output_0.npy, output_1.npy, ... in the graph's order")           \
  X(GRAPH, "--graph", "NAME", INFO | RUNNING, "one of the bundle's graphs; default: the first")                        \
  X(DIM, "--dim", "NAME=N", INFO | RUNNING, "picks a size, where the inputs do not")                                   \
  X(SEED, "--seed", "N", RUNNING, "for a model that draws random numbers (default 0)")                                 \
  X(DEVICE, "--device", "INDEX|TEXT", INFO | RUNNING | SERVE, "default: the first GPU, else the first device")         \
  X(TARGET, "--target", "NAME", RUNNING, "uses only this target of the bundle")                                        \
  X(FROM_SOURCE, "--from-source", "", RUNNING, "ignores stored binaries")                                              \
  X(NO_SOURCE, "--no-source", "", RUNNING, "fails instead of compiling source")                                        \
  X(SELF_TEST, "--self-test", "", RUNNING, "runs the bundle's self-test, even for a binary or a cached verdict")       \
  X(NO_SELF_TEST, "--no-self-test", "", RUNNING, "trusts the driver")                                                  \
  X(CACHE_DIR, "--cache-dir", "DIR", RUNNING, "keeps what was built from source for the next start")                   \
  X(VERBOSE, "--verbose", "", RUNNING, "tells which target was chosen, and why the others were not")                   \
  X(SECONDS, "--seconds", "S", BENCH, "times runs for this long (default 1)")                                          \
  X(RUNS, "--runs", "N", BENCH, "times N runs, then checks that N more give the same bits")                            \
  X(PROFILE, "--profile", "", BENCH, "gives each launch's time, FLOP/s and bytes a second")                            \
  X(TRACE, "--trace", "FILE", BENCH, "writes a timeline that Perfetto opens")                                          \
  X(UNITS, "--units", "", INFO, "lists each target's launches and their tensors")                                      \
  X(JSON, "--json", "", DEVICES | INFO | BENCH, "prints JSON")

typedef enum {
#define X(name, spelling, value, commands, help) FLAG_##name,
  FLAGS(X)
#undef X
      FLAG_COUNT
} Flag;

static const struct {
  const char *spelling, *value, *help;
  unsigned commands;
} flags[] = {
#define X(name, spelling, value, commands, help) {spelling, value, help, commands},
    FLAGS(X)
#undef X
};

static const struct {
  Command command;
  const char *name, *usage, *purpose, *example;
} commands[] = {
    {DEVICES, "devices", "", "Lists the OpenCL devices.", ""},
    {INFO, "info", " BUNDLE", "Shows what a bundle holds, and which of its targets suit this machine.", " net.gfb"},
    {RUN, "run", " BUNDLE --input NAME=FILE... --output-dir DIR", "Runs a bundle once.",
     " net.gfb --input image=cat.npy --output-dir results"},
    {BENCH, "bench", " BUNDLE", "Times a bundle's start and its runs.", " net.gfb --dim batch=8 --profile"},
    {SERVE, "serve", "", "Lends a device to 'gpufusec --remote', over standard input and output.", " --device mali"},
};

enum { COMMAND_COUNT = sizeof commands / sizeof *commands };

/* For a set of commands. */
static _Noreturn void print_help(unsigned set) {
  puts("Usage:");
  for (int i = 0; i < COMMAND_COUNT; i++)
    if (commands[i].command & set)
      printf("  gpufuse %s%s [OPTION]...\n      %s\n", commands[i].name, commands[i].usage, commands[i].purpose);
  puts("\nOptions:");
  for (int i = 0; i < FLAG_COUNT; i++)
    if (flags[i].commands & set)
      printf("  %s %-*s %s\n", flags[i].spelling, 20 - (int)strlen(flags[i].spelling), flags[i].value, flags[i].help);
  puts("  --help, --version\n\nExamples:");
  for (int i = 0; i < COMMAND_COUNT; i++)
    if (commands[i].command & set) printf("  gpufuse %s%s\n", commands[i].name, commands[i].example);
  puts("\nExits with 0 on success, 1 for a bad input or a failed run, and 2 for wrong usage.");
  exit(0);
}

static void answer_help_or_version(const char *word, unsigned set) {
  if (!strcmp(word, "--help") || !strcmp(word, "-h")) print_help(set);
  if (strcmp(word, "--version") != 0) return;
  printf("gpufuse %s\n", gfb_version());
  exit(0);
}

static _Noreturn void refuse_word(const char *kind, const Suggestion *suggestion) {
  if (suggestion->best) die_of_usage("unknown %s '%s'; did you mean '%s'?", kind, suggestion->typed, suggestion->best);
  die_of_usage("unknown %s '%s'", kind, suggestion->typed);
}

static Command find_command(const char *word) {
  answer_help_or_version(strcmp(word, "help") != 0 ? word : "--help", ~0U);
  Suggestion suggestion = {.typed = word};
  for (int i = 0; i < COMMAND_COUNT; i++) {
    if (!strcmp(word, commands[i].name)) return commands[i].command;
    suggest(&suggestion, commands[i].name);
  }
  refuse_word("command", &suggestion);
}

static Flag find_flag(const char *word, Command command, const char *command_name) {
  Phrase spelling = {""};
  extend(&spelling, "%.*s", (int)strcspn(word, "="), word);
  Suggestion suggestion = {.typed = spelling.text};
  suggest(&suggestion, "--help");
  for (int i = 0; i < FLAG_COUNT; i++) {
    bool same = !strcmp(spelling.text, flags[i].spelling), applies = flags[i].commands & command;
    if (same && !applies) die_of_usage("'gpufuse %s' takes no %s", command_name, spelling.text);
    if (same) return (Flag)i;
    if (applies) suggest(&suggestion, flags[i].spelling);
  }
  refuse_word("option", &suggestion);
}

static double parse_positive(Flag flag, const char *value) {
  char *end;
  double number = strtod(value, &end);
  if (*end || !(number > 0 && number <= (double)MAX_RUNS) || (flag == FLAG_RUNS && number != (uint32_t)number))
    die_of_usage("%s takes a %snumber above 0 and up to %d, not '%s'", flags[flag].spelling,
                 flag == FLAG_RUNS ? "whole " : "", MAX_RUNS, value);
  return number;
}

static uint64_t parse_seed(const char *value) {
  errno = 0;
  uint64_t seed = strtoull(value, NULL, 10);
  if (errno || value[strspn(value, "0123456789")])
    die_of_usage("--seed takes a whole number from 0 to 2^64 - 1, not '%s'", value);
  return seed;
}

static void apply_flag(Options *options, Flag flag, const char *value) {
  if ((flag == FLAG_INPUT || flag == FLAG_DIM) && !strchr(value, '='))
    die_of_usage("%s takes %s, not '%s'", flags[flag].spelling, flags[flag].value, value);
  switch (flag) {
  case FLAG_INPUT: options->inputs[options->input_count++] = value; break;
  case FLAG_OUTPUT_DIR: options->output_dir = value; break;
  case FLAG_DIM: extend(&options->dims, "%s%s", *options->dims.text ? "," : "", value); break;
  case FLAG_GRAPH: options->graph = value; break;
  case FLAG_SEED: options->seed = parse_seed(value); break;
  case FLAG_DEVICE: options->device = value; break;
  case FLAG_TARGET: options->target = value; break;
  case FLAG_FROM_SOURCE: options->from_source = true; break;
  case FLAG_NO_SOURCE: options->no_source = true; break;
  case FLAG_SELF_TEST: options->self_test = true; break;
  case FLAG_NO_SELF_TEST: options->no_self_test = true; break;
  case FLAG_CACHE_DIR: options->cache_dir = value; break;
  case FLAG_VERBOSE: options->verbose = true; break;
  case FLAG_SECONDS: options->seconds = parse_positive(flag, value); break;
  case FLAG_RUNS: options->runs = (uint32_t)parse_positive(flag, value); break;
  case FLAG_PROFILE: options->profile = true; break;
  case FLAG_TRACE: options->trace = value; break;
  case FLAG_UNITS: options->units = true; break;
  default: options->json = true;
  }
}

/* Takes `--flag`, `--flag VALUE` or `--flag=VALUE` from a list that ends in NULL; returns how many words it used. */
static int take_flag(Options *options, char **words, const char *command_name) {
  answer_help_or_version(words[0], options->command);
  Flag flag = find_flag(words[0], options->command, command_name);
  const char *attached = strchr(words[0], '=');
  if (!*flags[flag].value) {
    if (attached) die_of_usage("%s takes no value", flags[flag].spelling);
    apply_flag(options, flag, "");
    return 1;
  }
  const char *value = attached ? attached + 1 : words[1];
  if (!value || !*value) die_of_usage("%s needs a value: %s", flags[flag].spelling, flags[flag].value);
  apply_flag(options, flag, value);
  return attached ? 1 : 2;
}

static void take_operand(Options *options, const char *word) {
  if (!options->bundle && options->command & TAKING_A_BUNDLE)
    options->bundle = word;
  else if (options->input_count && strchr(word, '=')) /* --input a=a.npy b=b.npy */
    apply_flag(options, FLAG_INPUT, word);
  else
    die_of_usage("unexpected argument '%s'", word);
}

Options parse_options(int argc, char **argv) {
  if (argc < 2) die_of_usage("name a command: devices, info, run, bench or serve");
  Options options = {.command = find_command(argv[1]), .inputs = allocate((size_t)argc, sizeof(char *))};
  bool flags_ended = false;
  for (int i = 2; i < argc;) {
    if (flags_ended || argv[i][0] != '-')
      take_operand(&options, argv[i++]);
    else if ((flags_ended = !strcmp(argv[i], "--")))
      i++;
    else
      i += take_flag(&options, argv + i, argv[1]);
  }
  if (!options.bundle && options.command & TAKING_A_BUNDLE) die_of_usage("'gpufuse %s' needs a bundle", argv[1]);
  if (!options.output_dir && options.command == RUN) die_of_usage("'gpufuse run' needs --output-dir DIR");
  if (options.from_source && options.no_source) die_of_usage("--from-source and --no-source exclude each other");
  if (options.self_test && options.no_self_test) die_of_usage("--self-test and --no-self-test exclude each other");
  if (options.runs && options.seconds > 0) die_of_usage("--runs and --seconds exclude each other");
  return options;
}

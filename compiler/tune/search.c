#include "tune/search.h"

#include <signal.h>
#include <stdlib.h>

/* What a candidate must gain over the default to be more than noise. */
#define WORTHWHILE 0.97

Plan *search_plan(Context *ctx, const Search *search, const Map *settings, Weights *weights) {
  PlanOptions options = {.machine = search->target->machine,
                         .half = search->subject.half,
                         .weights = weights,
                         .settings = settings,
                         .tuning = true};
  return search->subject.plan(ctx, search->subject.user, &options);
}

Unit *run_unit(const Plan *plan, int position) {
  int first = 0;
  while (first < plan->units.count && plan->units.at[first]->prepare) first++;
  return first + position < plan->units.count ? plan->units.at[first + position] : NULL;
}

int *count_users(Context *ctx, const Plan *plan) {
  int *users = NEW_ARRAY(ctx, int, plan->buffers.count);
  for (int i = 0; i < plan->units.count; i++)
    for (int k = 0; k < plan->units.at[i]->arguments.count; k++) users[plan->units.at[i]->arguments.at[k].buffer->id]++;
  return users;
}

/* In order of id, since each template lists its arguments in an order of its own. */
Arguments passing_arguments(Context *ctx, const Unit *unit, const int *users) {
  Arguments passing = {0};
  for (int i = 0; i < unit->arguments.count; i++) {
    Argument argument = unit->arguments.at[i];
    BufferKind kind = argument.buffer->kind;
    if (kind != BUFFER_INPUT && kind != BUFFER_OUTPUT && (kind != BUFFER_SCRATCH || users[argument.buffer->id] < 2))
      continue;
    PUSH(ctx, passing, argument);
    int k = passing.count - 1;
    for (; k && passing.at[k - 1].buffer->id > argument.buffer->id; k--) passing.at[k] = passing.at[k - 1];
    passing.at[k] = argument;
  }
  return passing;
}

int best_round(const Config *config) {
  if (config->overruled) return 0;
  int best = 0;
  double seconds = config->trials[0].seconds * WORTHWHILE;
  for (int round = 1; round < config->settings.count; round++) {
    if (config->trials[round].state != TRIAL_TIMED || config->trials[round].seconds >= seconds) continue;
    seconds = config->trials[round].seconds;
    best = round;
  }
  return best;
}

static int compare_numbers(const void *left, const void *right) {
  double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

double median(double *values, int count) {
  qsort(values, (size_t)count, sizeof *values, compare_numbers);
  return values[count / 2];
}

bool interrupt_is_pending(void) {
  sigset_t pending;
  struct sigaction action;
  return !sigpending(&pending) && sigismember(&pending, SIGINT) && !sigaction(SIGINT, NULL, &action) &&
         action.sa_handler != SIG_IGN;
}

const char *lost_link(const Search *search) { return remote_failure(search->target->host->address.remote); }

bool is_cut_short(const Search *search) { return interrupt_is_pending() || lost_link(search); }

#include "toolchain/process.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { EXIT_FAILED = 99, LOG_SHOWN = 6000, EXIT_NOT_STARTED = 127 };

/* A child answers through nameless files: unlike pipes they never fill, and they leave nothing behind. */
typedef struct {
  pid_t pid; /* 0 unless it runs */
  int output, log;
} Child;

int count_cores(void) {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) ? 1 : CPU_COUNT(&cores);
}

double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

typedef struct {
  void *start;
  size_t size;
} Mapping;

static void unmap(void *mapping) { munmap(((Mapping *)mapping)->start, ((Mapping *)mapping)->size); }

void *allocate_shared(Context *ctx, int64_t bytes) {
  Mapping *mapping = NEW(ctx, Mapping);
  mapping->size = (size_t)bytes + 1;
  mapping->start = mmap(NULL, mapping->size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (mapping->start == MAP_FAILED) fail(ctx, "out of memory (%lld bytes wanted)", (long long)bytes);
  context_defer(ctx, unmap, mapping);
  return mapping->start;
}

static int nameless_file(Context *ctx) {
  int file = memfd_create("gpufusec", MFD_CLOEXEC);
  if (file < 0) fail(ctx, "cannot make a temporary file: %s", strerror(errno));
  return file;
}

static bool write_all(int file, const char *bytes, size_t size) {
  for (ssize_t wrote; size; bytes += wrote, size -= (size_t)wrote)
    if ((wrote = write(file, bytes, size)) <= 0) return false;
  return true;
}

static Text read_and_close(Context *ctx, int file) {
  Text text = {.ctx = ctx};
  char chunk[1 << 14];
  for (ssize_t got; (got = pread(file, chunk, sizeof chunk, (off_t)text.length)) > 0;)
    text_append(&text, chunk, (size_t)got);
  close(file);
  return text;
}

/* In the child, whose pid is 0, standard output and error go to the log. */
static Child spawn(Context *ctx) {
  Child child = {.output = nameless_file(ctx), .log = nameless_file(ctx)};
  (void)fflush(NULL);
  child.pid = fork();
  if (child.pid < 0) fail(ctx, "cannot start a process: %s", strerror(errno));
  if (child.pid) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(child.log, STDOUT_FILENO);
  dup2(child.log, STDERR_FILENO);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
  (void)signal(SIGALRM, SIG_DFL);
  return child;
}

static const char *with_log(const char *sentence, Text *log) {
  while (log->length && log->chars[log->length - 1] == '\n') log->chars[--log->length] = 0;
  return format(log->ctx, "%s%s%.*s", sentence, log->length ? ":\n" : "", LOG_SHOWN, text_string(log));
}

static const char *describe_end(Context *ctx, int status) {
  if (!WIFSIGNALED(status)) return format(ctx, "ended with status %d", WEXITSTATUS(status));
  if (WTERMSIG(status) == SIGALRM) return "ran out of time";
  return format(ctx, "died (%s)", strsignal(WTERMSIG(status)));
}

/* ---- Jobs ---- */

static void call_body(Context *ctx, void *user) {
  Job *job = user;
  job->body(ctx, job->user, &job->output);
}

static Child start(Context *ctx, Job *job) {
  Child child = spawn(ctx);
  if (child.pid) return child;
  alarm(job->seconds);
  context_locate(ctx, NULL);
  job->output = (Text){.ctx = ctx};
  const char *message = context_try(ctx, call_body, job);
  bool sent = message ? write_all(child.output, message, strlen(message))
                      : write_all(child.output, job->output.chars, job->output.length);
  _exit(!sent ? EXIT_FAILURE : message ? EXIT_FAILED : EXIT_SUCCESS);
}

static void finish(Context *ctx, Job *job, Child *child, int status) {
  Text log = read_and_close(ctx, child->log);
  job->output = read_and_close(ctx, child->output);
  job->failure = NULL;
  if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_FAILED)
    job->failure = text_string(&job->output);
  else if (status)
    job->failure = with_log(format(ctx, "the process for it %s", describe_end(ctx, status)), &log);
  text_release(&log);
  child->pid = 0;
}

static int reap(Context *ctx, Job *jobs, Child *children, int count, int options) {
  int reaped = 0, status;
  for (int i = 0; i < count; i++) {
    if (!children[i].pid || waitpid(children[i].pid, &status, options) <= 0) continue;
    finish(ctx, &jobs[i], &children[i], status);
    reaped++;
  }
  return reaped;
}

static void show(Progress progress, const char *state) {
  if (progress.label && isatty(STDERR_FILENO))
    (void)fprintf(stderr, "\r%s%s\033[K", *state ? progress.label : "", state);
}

static void show_time(Progress progress, double started) {
  char state[64];
  double now = seconds_now();
  if (progress.end > now)
    (void)snprintf(state, sizeof state, ", about %.0f s left", progress.end - now);
  else
    (void)snprintf(state, sizeof state, ", %.0f s", now - started);
  show(progress, state);
}

/* Blocks the signals to wait for. One that the caller's shell has us ignore stays ignored. */
static sigset_t hold_signals(sigset_t *before) {
  sigset_t awaited;
  struct sigaction interrupt;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGCHLD);
  if (!sigaction(SIGINT, NULL, &interrupt) && interrupt.sa_handler != SIG_IGN) sigaddset(&awaited, SIGINT);
  (void)signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &awaited, before);
  return awaited;
}

void run_jobs(Context *ctx, Job *jobs, int count, Progress progress) {
  Child *children = NEW_ARRAY(ctx, Child, count);
  sigset_t before, awaited = hold_signals(&before);
  int started = 0, done = 0, cores = count_cores();
  bool interrupted = false;
  for (double begun = seconds_now(); done < count && !interrupted;) {
    for (; started < count && started - done < cores; started++) children[started] = start(ctx, &jobs[started]);
    show_time(progress, begun);
    interrupted = sigtimedwait(&awaited, NULL, &(struct timespec){.tv_sec = 1}) == SIGINT;
    done += reap(ctx, jobs, children, started, WNOHANG);
  }
  show(progress, "");
  if (interrupted) {
    for (int i = 0; i < started; i++)
      if (children[i].pid) kill(children[i].pid, SIGKILL);
    (void)reap(ctx, jobs, children, started, 0);
    for (int i = started; i < count; i++) jobs[i].failure = "it was interrupted";
    (void)raise(SIGINT);
  }
  sigprocmask(SIG_SETMASK, &before, NULL);
}

Text run_job(Context *ctx, Job job, Progress progress) {
  run_jobs(ctx, &job, 1, progress);
  if (job.failure) fail(ctx, "%s", job.failure);
  return job.output;
}

/* ---- Other programs ---- */

Text run_program_logged(Context *ctx, const char *const *arguments, const char *input, size_t length, Text *log) {
  int source = nameless_file(ctx), status;
  if (!write_all(source, input, length) || lseek(source, 0, SEEK_SET))
    fail(ctx, "cannot write the input of %s: %s", arguments[0], strerror(errno));
  (void)signal(SIGCHLD, SIG_DFL);
  Child child = spawn(ctx);
  if (!child.pid) {
    dup2(source, STDIN_FILENO);
    dup2(child.output, STDOUT_FILENO);
    (void)personality(ADDR_NO_RANDOMIZE); /* the registers that ptxas picks depend on its own addresses */
    execv(arguments[0], (char *const *)arguments);
    perror(arguments[0]);
    _exit(EXIT_NOT_STARTED);
  }
  close(source);
  if (waitpid(child.pid, &status, 0) < 0) fail(ctx, "cannot wait for %s: %s", arguments[0], strerror(errno));
  *log = read_and_close(ctx, child.log);
  Text output = read_and_close(ctx, child.output);
  if (status) fail(ctx, "%s", with_log(format(ctx, "%s %s", arguments[0], describe_end(ctx, status)), log));
  return output;
}

Text run_program(Context *ctx, const char *const *arguments, const char *input, size_t length) {
  Text log, output = run_program_logged(ctx, arguments, input, length, &log);
  text_release(&log);
  return output;
}

Conversation conversation_start(Context *ctx, const char *const *arguments) {
  enum { READ_END, WRITE_END };
  int input[2], output[2];
  if (pipe2(input, O_CLOEXEC) || pipe2(output, O_CLOEXEC)) fail(ctx, "cannot make a pipe: %s", strerror(errno));
  (void)signal(SIGCHLD, SIG_DFL);
  Child child = spawn(ctx);
  if (!child.pid) {
    prctl(PR_SET_PDEATHSIG, SIGTERM); /* it may have a connection to close */
    (void)signal(SIGPIPE, SIG_DFL);
    dup2(input[READ_END], STDIN_FILENO);
    dup2(output[WRITE_END], STDOUT_FILENO);
    execvp(arguments[0], (char *const *)arguments);
    perror(arguments[0]);
    _exit(EXIT_NOT_STARTED);
  }
  close(child.output);
  close(input[READ_END]);
  close(output[WRITE_END]);
  (void)fcntl(input[WRITE_END], F_SETFL, O_NONBLOCK);
  (void)signal(SIGPIPE, SIG_IGN);
  return (Conversation){input[WRITE_END], output[READ_END], child.pid, .log_file = child.log};
}

void conversation_end(Context *ctx, Conversation *conversation) {
  enum { NAPS = 100, NAP_NANOSECONDS = 10000000 };
  if (!conversation->pid) return;
  close(conversation->input);
  close(conversation->output);
  int status = 0;
  for (int naps = 0; !waitpid(conversation->pid, &status, WNOHANG); naps++) {
    if (naps == NAPS) kill(conversation->pid, SIGKILL);
    nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
  }
  conversation->pid = 0;
  conversation->exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  conversation->log = read_and_close(ctx, conversation->log_file);
}

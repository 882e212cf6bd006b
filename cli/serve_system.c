#include "serve_system.h"

#include "print.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static Streams move_standard_streams(const char *null_device) {
  Streams streams = {dup(STDIN_FILENO), dup(STDOUT_FILENO)};
  int nothing = open(null_device, O_RDONLY);
  if (streams.in < 0 || streams.out < 0 || nothing < 0 || dup2(nothing, STDIN_FILENO) < 0 ||
      dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
    die("cannot take over standard input and output: %s", strerror(errno));
  close(nothing);
  return streams;
}

#ifdef _WIN32

#include <io.h>
#include <windows.h>

Streams take_standard_streams(void) {
  Streams streams = move_standard_streams("NUL");
  _setmode(streams.in, _O_BINARY);
  _setmode(streams.out, _O_BINARY);
  return streams;
}

static void (*report_crash)(const char *how);

static LONG WINAPI handle_exception(EXCEPTION_POINTERS *exception) {
  Phrase how = {""};
  extend(&how, "died (exception %#lx)", exception->ExceptionRecord->ExceptionCode);
  report_crash(how.text);
  return EXCEPTION_EXECUTE_HANDLER; /* which ends the process, with no dialog */
}

void watch_for_crash(void (*report)(const char *how)) {
  report_crash = report;
  SetUnhandledExceptionFilter(handle_exception);
}

#else

#include <signal.h>
#include <sys/wait.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

Streams take_standard_streams(void) {
  Streams streams = move_standard_streams("/dev/null");
  fcntl(streams.in, F_SETFD, FD_CLOEXEC);
  fcntl(streams.out, F_SETFD, FD_CLOEXEC);
  signal(SIGPIPE, SIG_IGN);
  return streams;
}

/* A parent sees what no signal handler can: a stack that overflows, and the system running out of memory. */
void watch_for_crash(void (*report)(const char *how)) {
  signal(SIGCHLD, SIG_DFL);
  pid_t worker = fork();
  if (worker < 0) die("cannot start a process: %s", strerror(errno));
  if (!worker) {
#ifdef __linux__
    prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
    return;
  }
  int status;
  if (waitpid(worker, &status, 0) < 0) die("cannot wait for the driver's process: %s", strerror(errno));
  if (!status) _Exit(EXIT_SUCCESS);
  Phrase how = {""};
  if (WIFSIGNALED(status))
    extend(&how, "died (%s)", strsignal(WTERMSIG(status)));
  else
    extend(&how, "ended with status %d", WEXITSTATUS(status));
  report(how.text);
  _Exit(EXIT_FAILURE);
}

#endif

/* faulty_link cut|flip|stall POSITION COUNTER COMMAND...
 *
 * Passes bytes to and from the command, until the one at POSITION: there it ends, changes that byte, or passes on no
 * more. The file COUNTER holds how many have passed in either direction, in this run and in all others, as 8 bytes. */
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { READ_END, WRITE_END, EXIT_LINK_LOST = 255 };

typedef struct {
  const char *kind;
  long long position;
  atomic_llong *passed;
} Fault;

static void require(int succeeded) {
  if (succeeded) return;
  perror("faulty_link");
  _exit(EXIT_FAILURE);
}

static void pass(const Fault *fault, int from, int to) {
  char bytes[1 << 16];
  ssize_t count = read(from, bytes, sizeof bytes);
  if (count <= 0) _exit(EXIT_SUCCESS);
  long long before_fault = fault->position - atomic_fetch_add(fault->passed, count);
  int strikes = before_fault >= 0 && before_fault < count, flips = !strcmp(fault->kind, "flip");
  if (strikes && flips) bytes[before_fault] ^= 1;
  if (strikes && !flips) count = (ssize_t)before_fault;
  require(write(to, bytes, (size_t)count) == count);
  if (!strikes || flips) return;
  if (!strcmp(fault->kind, "stall")) pause();
  _exit(EXIT_LINK_LOST);
}

int main(int argc, char **argv) {
  require(argc > 4);
  Fault fault = {argv[1], strtoll(argv[2], NULL, 10), NULL};
  int counter = open(argv[3], O_RDWR | O_CREAT, 0600), down[2], up[2];
  require(counter >= 0 && !ftruncate(counter, sizeof *fault.passed));
  fault.passed = mmap(NULL, sizeof *fault.passed, PROT_READ | PROT_WRITE, MAP_SHARED, counter, 0);
  require(fault.passed != MAP_FAILED && !pipe(down) && !pipe(up));
  if (!fork()) {
    dup2(down[READ_END], STDIN_FILENO);
    dup2(up[WRITE_END], STDOUT_FILENO);
    close(down[WRITE_END]);
    close(up[READ_END]);
    require(!execvp(argv[4], argv + 4));
  }
  close(down[READ_END]);
  close(up[WRITE_END]);
  struct pollfd ends[] = {{STDIN_FILENO, POLLIN, 0}, {up[READ_END], POLLIN, 0}};
  while (poll(ends, 2, -1) > 0) {
    if (ends[1].revents) pass(&fault, up[READ_END], STDOUT_FILENO);
    if (ends[0].revents) pass(&fault, STDIN_FILENO, down[WRITE_END]);
  }
}

/* What `gpufuse serve` needs of the operating system. */
#ifndef CLI_SERVE_SYSTEM_H
#define CLI_SERVE_SYSTEM_H

typedef struct {
  int in, out;
} Streams;

/* Takes standard input and output for the caller alone, as binary files. A driver, or a program that it starts, then
 * reads nothing and prints on standard error. */
Streams take_standard_streams(void);

/* If what follows ends the process in failure, `report` hears how, as "died (Segmentation fault)". It may be called in
 * a copy of the process as it is now, so call this before any thread starts. */
void watch_for_crash(void (*report)(const char *how));

#endif

#include "platform.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <sys/stat.h>
#include <windows.h>

enum { PATH_CHARACTERS = 4096, TRANSFER_BYTES = 1 << 30 };

void gfbi_lock_init(Lock *lock) { InitializeSRWLock((SRWLOCK *)lock); }
void gfbi_lock(Lock *lock) { AcquireSRWLockExclusive((SRWLOCK *)lock); }
void gfbi_unlock(Lock *lock) { ReleaseSRWLockExclusive((SRWLOCK *)lock); }
void gfbi_lock_destroy(Lock *lock) { (void)lock; }

static bool set_errno(void) {
  switch (GetLastError()) {
  case ERROR_FILE_NOT_FOUND:
  case ERROR_PATH_NOT_FOUND: errno = ENOENT; break;
  case ERROR_ACCESS_DENIED:
  case ERROR_SHARING_VIOLATION: errno = EACCES; break;
  case ERROR_NOT_ENOUGH_MEMORY: errno = ENOMEM; break;
  case ERROR_INSUFFICIENT_BUFFER: errno = ENAMETOOLONG; break;
  case ERROR_NO_UNICODE_TRANSLATION: errno = EILSEQ; break;
  default: errno = EIO;
  }
  return false;
}

static bool widen(const char *path, wchar_t wide[PATH_CHARACTERS]) {
  return MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, wide, PATH_CHARACTERS) || set_errno();
}

int gfbi_open_file(const char *path) {
  wchar_t wide[PATH_CHARACTERS];
  if (!widen(path, wide)) return -1;
  HANDLE file = CreateFileW(wide, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, NULL, OPEN_EXISTING, 0, NULL);
  if (file == INVALID_HANDLE_VALUE) return set_errno(), -1;
  int fd = _open_osfhandle((intptr_t)file, _O_RDONLY);
  if (fd < 0) CloseHandle(file);
  return fd;
}

void gfbi_close_file(int fd) { _close(fd); }

bool gfbi_file_size(int fd, uint64_t *size) {
  struct _stat64 status;
  if (_fstat64(fd, &status)) return false;
  *size = (uint64_t)status.st_size;
  if (!(status.st_mode & _S_IFREG)) errno = ESPIPE;
  return status.st_mode & _S_IFREG;
}

bool gfbi_read_file(int fd, uint64_t offset, void *data, size_t size) {
  for (size_t done = 0; done < size;) {
    OVERLAPPED place = {.Offset = (DWORD)(offset + done), .OffsetHigh = (DWORD)((offset + done) >> 32)};
    DWORD count = size - done < TRANSFER_BYTES ? (DWORD)(size - done) : TRANSFER_BYTES;
    if (!ReadFile((HANDLE)_get_osfhandle(fd), (char *)data + done, count, &count, &place) || !count) return set_errno();
    done += count;
  }
  return true;
}

const void *gfbi_map_file(int fd, uint64_t offset, size_t size, Mapping *mapping) {
  SYSTEM_INFO system;
  GetSystemInfo(&system);
  size_t slack = (size_t)(offset % system.dwAllocationGranularity);
  HANDLE section = CreateFileMappingW((HANDLE)_get_osfhandle(fd), NULL, PAGE_READONLY, 0, 0, NULL);
  if (!section) return set_errno(), NULL;
  offset -= slack;
  char *start = MapViewOfFile(section, FILE_MAP_READ, (DWORD)(offset >> 32), (DWORD)offset, size + slack);
  if (!start) set_errno();
  CloseHandle(section);
  *mapping = (Mapping){start, size + slack};
  return start ? start + slack : NULL;
}

void gfbi_unmap_file(Mapping *mapping) {
  if (mapping->start) UnmapViewOfFile(mapping->start);
}

static void make_folders(wchar_t *path) {
  for (wchar_t *slash = wcspbrk(path + 1, L"/\\"); slash; slash = wcspbrk(slash + 1, L"/\\")) {
    wchar_t separator = *slash;
    *slash = 0;
    CreateDirectoryW(path, NULL);
    *slash = separator;
  }
}

bool gfbi_replace_file(const char *path, const void *data, size_t size) {
  char name[PATH_CHARACTERS];
  wchar_t final[PATH_CHARACTERS], temporary[PATH_CHARACTERS];
  int length = snprintf(name, sizeof name, "%s.%lu-%lu.tmp", path, GetCurrentProcessId(), GetCurrentThreadId());
  if ((size_t)length >= sizeof name || size > TRANSFER_BYTES) return false;
  if (!widen(path, final) || !widen(name, temporary)) return false;
  make_folders(temporary);
  HANDLE file = CreateFileW(temporary, GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, 0, NULL);
  if (file == INVALID_HANDLE_VALUE) return set_errno();
  DWORD count;
  bool written = WriteFile(file, data, (DWORD)size, &count, NULL) && count == size;
  written = CloseHandle(file) && written && MoveFileExW(temporary, final, MOVEFILE_REPLACE_EXISTING);
  if (!written) DeleteFileW(temporary);
  return written;
}

void *gfbi_open_opencl(void) { return LoadLibraryExW(L"OpenCL.dll", NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS); }

gfb_function gfbi_find_function(const char *name, void *library) { return (gfb_function)GetProcAddress(library, name); }

void gfbi_watch_forks(void) {}
bool gfbi_was_forked(void) { return false; }

uint64_t gfbi_clock_ns(void) {
  LARGE_INTEGER now, frequency;
  QueryPerformanceCounter(&now);
  QueryPerformanceFrequency(&frequency);
  return (uint64_t)((double)now.QuadPart * 1e9 / (double)frequency.QuadPart);
}

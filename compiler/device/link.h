/* The compiler's end of a conversation with `gpufuse serve` (toolkit/protocol.h). Each job starts the remote's command
 * anew, and so has a driver's process of its own, as it has on this computer. Whatever goes wrong with the link itself
 * ends in remote_fail(). */
#ifndef DEVICE_LINK_H
#define DEVICE_LINK_H

#include "device/remote.h"
#include "toolkit/protocol.h"

typedef struct Link Link;

/* Starts the command, and waits for the server's greeting. The command ends with this process. */
Link *link_open(Context *ctx, const Remote *remote);

/* The last line that came before the greeting, as from a login script; or an empty text. */
const char *link_banner(const Link *link);

/* Returns REPLY_DONE with up to `most_bytes` of data, or REPLY_FAILED; either lasts until the next request. Fails if
 * the driver crashes or hangs. The job's alarm() counts only the time that the far end works, and not the link's. */
Message link_exchange(Link *link, const Message *request, size_t most_bytes);

_Noreturn void link_refuse_reply(const Link *link); /* that arrived whole, and cannot be right */

#endif

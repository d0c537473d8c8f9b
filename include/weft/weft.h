/* weft.h - the native API of weft. docs/api.md is its manual.
 *
 * A call that can fail returns a negative errno and leaves `errno` alone. A call that takes a
 * deadline may park; it then fails with -ETIMEDOUT at the deadline, or with -ECANCELED once the
 * caller's context is cancelled. Free a handle only when no other call is using it. */
#ifndef WEFT_WEFT_H
#define WEFT_WEFT_H

#include <weft/base.h>
#include <weft/chan.h>
#include <weft/context.h>
#include <weft/coro.h>
#include <weft/future.h>
#include <weft/gen.h>
#include <weft/group.h>
#include <weft/select.h>
#include <weft/task.h>
#include <weft/timer.h>
#include <weft/version.h>

#endif

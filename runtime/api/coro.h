/* coro.h - how a finished choice reaches the coroutine that made it. */
#pragma once

#include "api/choice.h"

void coro_finish_wait(struct choice *choice);

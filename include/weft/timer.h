/* timer.h - timers and tickers. Each holds at most one tick, which one waiter takes. */
#ifndef WEFT_TIMER_H
#define WEFT_TIMER_H

#include <weft/base.h>

/* It ticks at the deadline and, unless `period` is 0, after each period from then on. */
WEFT_API int weft_timer_new(weft_timer **timer, int64_t deadline, int64_t period);
WEFT_API void weft_timer_free(weft_timer *timer);
/* Drops a tick that nobody has taken, and starts anew. WEFT_FOREVER stops it. */
WEFT_API int weft_timer_reset(weft_timer *timer, int64_t deadline, int64_t period);
/* Takes a tick. */
WEFT_API int weft_timer_wait(weft_timer *timer, int64_t deadline);

#endif

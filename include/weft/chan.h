/* chan.h - channels and semaphores. A NULL channel never becomes ready. */
#ifndef WEFT_CHAN_H
#define WEFT_CHAN_H

#include <weft/base.h>

/* With a capacity of 0, a send returns once its value has been received. */
WEFT_API int weft_chan_new(weft_chan **chan, size_t element_size, size_t capacity);
WEFT_API void weft_chan_free(weft_chan *chan);
/* Copies one element in. -EPIPE if the channel is closed. */
WEFT_API int weft_chan_send(weft_chan *chan, const void *value, int64_t deadline);
/* Copies one element out, or drops it if `value` is NULL. -EPIPE if closed and drained. */
WEFT_API int weft_chan_recv(weft_chan *chan, void *value, int64_t deadline);
/* -EPIPE if it is closed already. */
WEFT_API int weft_chan_close(weft_chan *chan);
/* How many elements the buffer holds. */
WEFT_API size_t weft_chan_length(weft_chan *chan);

/* Waiters get permits in the order in which they came. */
WEFT_API int weft_sem_new(weft_sem **sem, size_t permits);
WEFT_API void weft_sem_free(weft_sem *sem);
WEFT_API int weft_sem_acquire(weft_sem *sem, int64_t deadline);
WEFT_API int weft_sem_release(weft_sem *sem);

#endif

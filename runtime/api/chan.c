#include "api/chan.h"

/* The runtime's memcpy is slow to start, and most elements are a word or two. */
static inline void copy_element(const weft_chan *chan, void *to, const void *from)
{
	enum { WORD = 8, HALF_WORD = 4, SHORT_BYTES = 64 };
	size_t size = chan->element_size;

	if (!to || !from || !size)
		return;
	if (size == HALF_WORD) {
		__builtin_memcpy(to, from, HALF_WORD);
	} else if (size % WORD == 0 && size <= SHORT_BYTES) {
		for (size_t i = 0; i < size; i += WORD) {
			__builtin_memcpy((char *)to + i, (const char *)from + i, WORD);
			__asm__(""); /* or the loop is turned back into memcpy */
		}
	} else {
		memcpy(to, from, size);
	}
}

/* As in Go, each use of a slot follows the one before. So a send precedes its receive, and that
 * precedes the send which needs the room. */
static inline void order_slot(weft_chan *chan, size_t slot)
{
	if (checks_races())
		order_both_ways(chan->element_size ? chan->buffer + slot * chan->element_size :
						     (char *)&chan->head);
}

static inline void advance_head(weft_chan *chan)
{
	chan->head = chan->head + 1 == chan->capacity ? 0 : chan->head + 1;
}

/* With an empty buffer, a value that passes it by counts as going through its next slot. */
static inline struct offer *claim_partner(weft_chan *chan, struct list *offers)
{
	struct offer *partner = offers_claim_first(offers);

	if (!checks_races() || !partner)
		return partner;
	order_after(partner);
	if (chan->capacity)
		order_slot(chan, chan->head);
	if (chan->capacity && !chan->length)
		advance_head(chan);
	order_before(partner);
	return partner;
}

static int report_closed(weft_chan *chan)
{
	order_after(&chan->closed);
	return -EPIPE;
}

static inline void buffer_append(weft_chan *chan, const void *value)
{
	size_t until_wrap = chan->capacity - chan->head;
	size_t slot =
		chan->length < until_wrap ? chan->head + chan->length : chan->length - until_wrap;

	order_slot(chan, slot);
	copy_element(chan, chan->buffer + slot * chan->element_size, value);
	chan->length++;
}

static inline void buffer_take(weft_chan *chan, void *value)
{
	order_slot(chan, chan->head);
	copy_element(chan, value, chan->buffer + chan->head * chan->element_size);
	advance_head(chan);
	chan->length--;
}

int chan_send_locked(weft_chan *chan, const void *value, struct offer **partner)
{
	ASSERT_MUTEX_HELD(&chan->lock);
	if (unlikely(chan->closed))
		return report_closed(chan);
	*partner = claim_partner(chan, &chan->receivers);
	if (*partner)
		copy_element(chan, (*partner)->value, value);
	else if (chan->length < chan->capacity)
		buffer_append(chan, value);
	else
		return -EAGAIN;
	return 0;
}

int chan_recv_locked(weft_chan *chan, void *value, struct offer **partner)
{
	ASSERT_MUTEX_HELD(&chan->lock);
	*partner = claim_partner(chan, &chan->senders);
	if (chan->length) {
		buffer_take(chan, value);
		if (*partner)
			buffer_append(chan, (*partner)->value);
	} else if (*partner) {
		copy_element(chan, value, (*partner)->value);
	} else {
		return chan->closed ? report_closed(chan) : -EAGAIN;
	}
	return 0;
}

static inline int conclude(weft_chan *chan, int result, struct offer *partner, struct list *queue,
			   void *value, int64_t deadline)
{
	if (result == -EAGAIN)
		return offer_and_wait(&chan->lock, queue, value, WAIT_CHANNEL, deadline);
	mutex_unlock(&chan->lock);
	offer_finish(partner, 0);
	return result;
}

HOT_PATH int weft_chan_send(weft_chan *chan, const void *value, int64_t deadline)
{
	struct offer *partner = NULL;

	if (unlikely(!chan))
		return weft_select(NULL, 0, deadline);
	if (unlikely(!value && chan->element_size))
		return -EINVAL;
	mutex_lock(&chan->lock);
	int result = chan_send_locked(chan, value, &partner);

	return conclude(chan, result, partner, &chan->senders, (void *)value, deadline);
}

HOT_PATH int weft_chan_recv(weft_chan *chan, void *value, int64_t deadline)
{
	struct offer *partner = NULL;

	if (unlikely(!chan))
		return weft_select(NULL, 0, deadline);
	mutex_lock(&chan->lock);
	int result = chan_recv_locked(chan, value, &partner);

	return conclude(chan, result, partner, &chan->receivers, value, deadline);
}

int weft_chan_close(weft_chan *chan)
{
	struct list claimed = { 0 };

	if (!chan)
		return -EINVAL;
	mutex_lock(&chan->lock);
	int result = chan->closed ? -EPIPE : 0;

	chan->closed = true;
	order_before(&chan->closed);
	offers_claim_all(&chan->receivers, &claimed);
	offers_claim_all(&chan->senders, &claimed);
	mutex_unlock(&chan->lock);
	LIST_FOR_EACH(offer, &claimed, struct offer, link)
		order_before(offer);
	offers_finish_all(&claimed, -EPIPE);
	return result;
}

size_t weft_chan_length(weft_chan *chan)
{
	if (!chan)
		return 0;
	mutex_lock(&chan->lock);
	size_t length = chan->length;

	mutex_unlock(&chan->lock);
	return length;
}

int weft_chan_new(weft_chan **chan, size_t element_size, size_t capacity)
{
	size_t size;

	if (!chan)
		return -EINVAL;
	*chan = NULL;
	if (__builtin_mul_overflow(element_size, capacity, &size) || size > PTRDIFF_MAX ||
	    !(*chan = program_alloc(sizeof(**chan) + size)))
		return -ENOMEM;
	**chan = (weft_chan){ .element_size = element_size, .capacity = capacity };
	return 0;
}

void weft_chan_free(weft_chan *chan)
{
	program_free(chan);
}

/* A semaphore is a channel that holds its permits as empty elements. */
int weft_sem_new(weft_sem **sem, size_t permits)
{
	weft_chan *chan;

	if (!sem)
		return -EINVAL;
	int error = weft_chan_new(&chan, 0, SIZE_MAX);

	if (!error)
		chan->length = permits;
	*sem = (weft_sem *)chan;
	return error;
}

void weft_sem_free(weft_sem *sem)
{
	weft_chan_free((weft_chan *)sem);
}

int weft_sem_acquire(weft_sem *sem, int64_t deadline)
{
	return sem ? weft_chan_recv((weft_chan *)sem, NULL, deadline) : -EINVAL;
}

int weft_sem_release(weft_sem *sem)
{
	if (!sem)
		return -EINVAL;
	return weft_chan_send((weft_chan *)sem, NULL, WEFT_NO_WAIT) ? -EOVERFLOW : 0;
}

#include "syscall/proc/own_table.h"

#include "base/memory.h"

enum { CHAINS = 500 };

/* It stays until its table goes, so a search needs no lock. */
struct own_entry {
	struct descriptor d;
	struct own_entry *next;
	int fd;
};

struct own_table {
	struct lineage lineage;
	struct own_entry *_Atomic chains[CHAINS];
};

static struct own_table *callers_table(void)
{
	return (struct own_table *)kthread_self()->own_descriptors;
}

static void destroy(struct lineage *lineage)
{
	struct own_table *table = (struct own_table *)lineage;

	for (unsigned i = 0; i < CHAINS; i++) {
		for (struct own_entry *e = LOAD(&table->chains[i], relaxed), *next; e; e = next) {
			next = e->next;
			memory_free(e->d.snapshot, SNAPSHOT_BYTES);
			memory_free(e, sizeof(*e));
		}
	}
	memory_free(table, sizeof(*table));
}

static struct own_entry *search(struct own_table *table, int fd)
{
	struct own_entry *e = LOAD(&table->chains[(unsigned)fd % CHAINS], acquire);

	while (e && e->fd != fd)
		e = e->next;
	return e;
}

static struct own_entry *add(struct own_table *table, int fd)
{
	struct own_entry *e = memory_alloc(sizeof(*e)),
			 *_Atomic *chain = &table->chains[fd % CHAINS];

	if (!e)
		return NULL;
	e->fd = fd;
	e->next = LOAD(chain, relaxed);
	while (!CAS(chain, &e->next, e))
		continue;
	return e;
}

/* The kernel's name for a file tells all but the thread that it is about. */
static void set_place(struct own_table *table, int fd, struct place place)
{
	struct own_entry *e = search(table, fd) ?: (place.id ? add(table, fd) : NULL);

	if (!e)
		return;
	uint64_t identity = place.id ? descriptor_identify(fd) : 0;

	descriptor_lock(&e->d);
	descriptor_reset_locked(&e->d);
	STORE(&e->d.place, place_pack(place), relaxed);
	STORE(&e->d.identity, identity, relaxed);
	descriptor_unlock(&e->d);
}

void own_table_set_place(int fd, struct place place)
{
	set_place(callers_table(), fd, place);
}

struct descriptor *own_table_find(int fd)
{
	struct own_entry *e = unlikely(callers_table()) ? search(callers_table(), fd) : NULL;
	uint64_t identity = e ? LOAD(&e->d.identity, relaxed) : 0;

	return identity && identity == descriptor_identify(fd) ? &e->d : NULL;
}

struct lineage *own_table_copy(void)
{
	struct own_table *from = callers_table(), *table = memory_alloc(sizeof(*table));

	if (!table)
		return NULL;
	table->lineage = (struct lineage){ 1, destroy };
	for (int fd = descriptor_next(0); fd >= 0; fd = descriptor_next(fd + 1))
		set_place(table, fd, descriptor_place(descriptor_peek(fd)));
	for (unsigned i = 0; from && i < CHAINS; i++)
		for (struct own_entry *e = LOAD(&from->chains[i], acquire); e; e = e->next)
			set_place(table, e->fd, descriptor_place(own_table_find(e->fd)));
	return &table->lineage;
}

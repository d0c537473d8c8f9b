/* /proc/self/task lists threads in the order of their creation, whoever made them and whichever
 * have ended since. A listing that is under way goes on where it was. */
#include "files.h"

#include <dirent.h>
#include <semaphore.h>

enum { WAVES = 4, WAVE = 40, THREADS = WAVES * WAVE, CREATORS = 3 };

static struct member {
	pthread_t thread;
	pid_t id; /* 0 once it has ended */
	sem_t asked;
	bool leaves;
} members[THREADS];
static int made;
static sem_t done;

static void *serve(void *index);

static void make_member(void)
{
	sem_init(&members[made].asked, 0, 0);
	members[made].thread = start(serve, made);
	sem_post(&done);
}

static void *serve(void *index)
{
	struct member *self = &members[(long)index];

	self->id = gettid();
	sem_post(&done);
	while (!sem_wait(&self->asked) && !self->leaves)
		make_member();
	return NULL;
}

/* The main thread and the first members take turns as creators. */
static void add_member(void)
{
	if (made < CREATORS || made % CREATORS == 0)
		make_member();
	else
		sem_post(&members[made % CREATORS].asked);
	OK(sem_wait(&done));
	OK(sem_wait(&done));
	made++;
}

static void end_member(struct member *member)
{
	char path[64];

	member->leaves = true;
	sem_post(&member->asked);
	join(member->thread);
	snprintf(path, sizeof(path), "/proc/self/task/%d", member->id);
	while (!access(path, F_OK))
		sched_yield();
	member->id = 0;
}

/* The next id, or 0 at the end. The buffer holds one entry. */
static pid_t next_listed(int tasks)
{
	struct dirent64 entry;

	do
		if (!OK(getdents64(tasks, &entry, 32)))
			return 0;
	while (entry.d_name[0] == '.');
	return (pid_t)strtol(entry.d_name, NULL, 10);
}

static void expect_members(int tasks, int first, int end)
{
	for (int i = first; i < end; i++)
		if (members[i].id)
			EQ(next_listed(tasks), members[i].id);
}

static int begin_listing(void)
{
	int tasks = OK(open("/proc/self/task", O_RDONLY));

	EQ(next_listed(tasks), getpid());
	return tasks;
}

static void check_whole_listing(void)
{
	int tasks = begin_listing();

	expect_members(tasks, 0, made);
	EQ(next_listed(tasks), 0);
	OK(close(tasks));
}

int main(void)
{
	sem_init(&done, 0, 0);
	for (int wave = 0; wave < WAVES - 1; wave++) {
		for (int i = 0; i < WAVE; i++)
			add_member();
		for (int i = made - WAVE + CREATORS; i < made; i += 2)
			end_member(&members[i]);
		if (wave)
			check_whole_listing();
	}
	int tasks = begin_listing();

	expect_members(tasks, 0, WAVE);
	end_member(&members[4]);
	end_member(&members[2 * WAVE]);
	for (int i = 0; i < WAVE; i++)
		add_member();
	check_whole_listing();
	expect_members(tasks, WAVE, made);
	EQ(next_listed(tasks), 0);
}

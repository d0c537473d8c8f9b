/* replay.c - takes rights from one of the runtime's kernel threads. It runs in a signal handler,
 * and makes only the calls that change something: the program has made their like, so filters let
 * them pass. Each step comes before those that would take away the right to make it. */
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/keyctl.h>
#include <linux/landlock.h>
#include <linux/sched.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/text.h"
#include "syscall/thread/rights.h"

static const struct {
	unsigned flag;
	const char *file;
} spaces[] = {
	{ CLONE_NEWNET, "ns/net" },	  { CLONE_NEWIPC, "ns/ipc" }, { CLONE_NEWUTS, "ns/uts" },
	{ CLONE_NEWCGROUP, "ns/cgroup" }, { CLONE_NEWNS, "ns/mnt" },  { CLONE_FS, "root" },
};

bool capabilities_read(struct capabilities *into)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct halves[2] = { { 0 } };

	if (sys(SYS_capget, &header, halves))
		return false;
	into->effective = (uint64_t)halves[1].effective << 32 | halves[0].effective;
	into->permitted = (uint64_t)halves[1].permitted << 32 | halves[0].permitted;
	into->inheritable = (uint64_t)halves[1].inheritable << 32 | halves[0].inheritable;
	return true;
}

/* Sets those of `wanted` that the kernel thread can have. */
static long limit_capabilities(struct capabilities wanted)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct halves[2];
	struct capabilities now = { ~0UL, ~0UL, ~0UL };

	capabilities_read(&now);
	wanted.permitted &= now.permitted;
	wanted.effective &= wanted.permitted;
	wanted.inheritable &= now.inheritable;
	if (!memcmp(&wanted, &now, sizeof(now)))
		return 0;
	for (int i = 0; i < 2; i++)
		halves[i] = (struct __user_cap_data_struct){ wanted.effective >> 32 * i,
							     wanted.permitted >> 32 * i,
							     wanted.inheritable >> 32 * i };
	return sys(SYS_capset, &header, halves);
}

void ids_read(struct ids *into)
{
	sys(SYS_getresuid, &into->user[ID_REAL], &into->user[ID_EFFECTIVE], &into->user[ID_SAVED]);
	sys(SYS_getresgid, &into->group[ID_REAL], &into->group[ID_EFFECTIVE],
	    &into->group[ID_SAVED]);
}

static bool is_root(long directory)
{
	struct stat given, root;

	return !sys(SYS_fstat, directory, &given) &&
	       !sys(SYS_newfstatat, AT_FDCWD, "/", &root, 0) && given.st_dev == root.st_dev &&
	       given.st_ino == root.st_ino;
}

static long enter_space(unsigned flag, long file)
{
	if (flag == CLONE_FS && is_root(file)) /* then the program may never have called chroot */
		return 0;
	long result = flag == CLONE_NEWNS || flag == CLONE_FS ? sys(SYS_unshare, CLONE_FS) : 0;

	if (result || flag != CLONE_FS)
		return result ? result : sys(SYS_setns, file, flag);
	result = sys(SYS_fchdir, file);
	return result ? result : sys(SYS_chroot, ".");
}

static long enter_spaces(const struct replay *replay)
{
	long files[ARRAY_SIZE(spaces)], result = 0;
	char path[64];

	/* All first, since /proc may be out of reach afterwards. */
	for (size_t i = 0; i < ARRAY_SIZE(spaces); i++) {
		text_format(path, sizeof(path), "/proc/self/task/%d/%s", replay->spaces_from,
			    spaces[i].file);
		/* Landlock may forbid reading the root, and setns takes no mere path. */
		int mode = spaces[i].flag == CLONE_FS ? O_PATH : O_RDONLY;

		if (replay->drops.spaces & spaces[i].flag)
			files[i] = sys(SYS_openat, AT_FDCWD, path, mode | O_CLOEXEC);
	}
	for (size_t i = 0; i < ARRAY_SIZE(spaces); i++) {
		if (!(replay->drops.spaces & spaces[i].flag))
			continue;
		long error = files[i] < 0 ? files[i] : enter_space(spaces[i].flag, files[i]);

		result = error ? error : result;
		if (files[i] >= 0)
			sys(SYS_close, files[i]);
	}
	return result;
}

static long drop_sets(const struct replay *replay)
{
	const struct drops *drops = &replay->drops;
	long result = 0;

	for (int i = 0; i < 64 && !result; i++) {
		if (drops->bounding >> i & 1 && sys(SYS_prctl, PR_CAPBSET_READ, i) == 1)
			result = sys(SYS_prctl, PR_CAPBSET_DROP, i);
		if (drops->ambient >> i & 1) /* fails only past the last capability */
			sys(SYS_prctl, PR_CAP_AMBIENT, PR_CAP_AMBIENT_LOWER, i);
	}
	if (result || !drops->secure_bits)
		return result;
	return sys(SYS_prctl, PR_SET_SECUREBITS,
		   sys(SYS_prctl, PR_GET_SECUREBITS) | drops->secure_bits);
}

/* The set*id call for all but the last of these kinds, then the one for that. */
static long take_kind(const uint32_t wanted[ID_KINDS], const uint32_t now[ID_KINDS], long set_three,
		      long set_for_files)
{
	long result = 0;

	if (memcmp(wanted, now, ID_FILES * sizeof(*now)) != 0)
		result = sys(set_three, wanted[ID_REAL], wanted[ID_EFFECTIVE], wanted[ID_SAVED]);
	if (result || wanted[ID_FILES] == (uint32_t)-1)
		return result;
	sys(set_for_files, wanted[ID_FILES]);
	return sys(set_for_files, -1) == wanted[ID_FILES] ? 0 : -EPERM;
}

/* The kernel keeps the list sorted. A long one is taken to differ. */
static bool has_groups(const struct groups *groups)
{
	gid_t now[256];

	return sys(SYS_getgroups, ARRAY_SIZE(now), now) == (long)groups->count &&
	       !memcmp(now, groups->list, groups->count * sizeof(gid_t));
}

static long take_ids(const struct replay *replay)
{
	const struct rights *model = replay->model;
	struct ids now = { { 0 }, { 0 } };
	long result = 0;

	if (!model)
		return 0;
	ids_read(&now);
	if (model->groups && !has_groups(model->groups))
		result = sys(SYS_setgroups, model->groups->count, model->groups->list);
	if (!result)
		result = take_kind(model->ids.group, now.group, SYS_setresgid, SYS_setfsgid);
	/* It will need these to follow the holders' next steps. */
	bool keeps = replay->capabilities.permitted && !sys(SYS_prctl, PR_GET_KEEPCAPS) &&
		     !sys(SYS_prctl, PR_SET_KEEPCAPS, 1);

	if (!result)
		result = take_kind(model->ids.user, now.user, SYS_setresuid, SYS_setfsuid);
	if (keeps)
		sys(SYS_prctl, PR_SET_KEEPCAPS, 0);
	return result;
}

/* A ruleset's attributes, of which the oldest supported kernel headers have only the first. */
enum { HANDLED_FILES, HANDLED_NETWORK, HANDLED_SCOPES, HANDLED_KINDS };

static long create_ruleset(const uint64_t handled[HANDLED_KINDS])
{
	return sys(SYS_landlock_create_ruleset, handled, HANDLED_KINDS * sizeof(*handled), 0);
}

/* Each version of Landlock adds rights at the next bits, and refuses those that it lacks. */
static uint64_t known_rights(int kind)
{
	uint64_t handled[HANDLED_KINDS] = { 0 };

	for (handled[kind] = UINT32_MAX; handled[kind]; handled[kind] >>= 1) {
		long ruleset = create_ruleset(handled);

		if (ruleset >= 0)
			sys(SYS_close, ruleset);
		if (ruleset != -EINVAL && ruleset != -E2BIG)
			break;
	}
	return handled[kind];
}

/* The first kernels with a scope for signals keep a process's own threads apart too. */
static uint64_t harmless_scopes(void)
{
	enum { ASK_FOR_ERRATA = 2, THREADS_MAY_SIGNAL = 2, SCOPE_SIGNAL = 2 };
	long fixed = sys(SYS_landlock_create_ruleset, NULL, 0, ASK_FOR_ERRATA);

	return fixed > 0 && fixed & THREADS_MAY_SIGNAL ? ~0UL : ~(uint64_t)SCOPE_SIGNAL;
}

/* A ruleset cannot be read, and may be closed by now. So it gets one that leaves it only /proc. */
static long enter_landlock(void)
{
	long ruleset = create_ruleset((const uint64_t[HANDLED_KINDS]){
		known_rights(HANDLED_FILES),
		known_rights(HANDLED_NETWORK),
		known_rights(HANDLED_SCOPES) & harmless_scopes(),
	});

	if (ruleset < 0)
		return ruleset;
	struct landlock_path_beneath_attr rule = {
		LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
		(int)sys(SYS_openat, AT_FDCWD, "/proc", O_PATH | O_CLOEXEC),
	};

	sys(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
	if (rule.parent_fd >= 0)
		sys(SYS_close, rule.parent_fd);
	long result = sys(SYS_landlock_restrict_self, ruleset, 0);

	sys(SYS_close, ruleset);
	return result;
}

static long drop_others(const struct replay *replay)
{
	uint64_t drops = replay->drops.others;
	long result = 0;

	if (drops & (DROP_NEW_PRIVILEGES | DROP_BY_LANDLOCK))
		result = sys(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1);
	if (!result && drops & DROP_SESSION_KEYRING)
		result = sys(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL);
	return result >= 0 && drops & DROP_BY_LANDLOCK ? enter_landlock() : MIN(result, 0);
}

static long drop_capabilities(const struct replay *replay)
{
	return limit_capabilities(replay->capabilities);
}

long rights_replay(void *data)
{
	static const struct {
		long (*take)(const struct replay *replay);
		const char *name;
	} steps[] = {
		{ enter_spaces, "namespaces or the root directory" },
		{ drop_sets, "the bounding set or secure bits" },
		{ take_ids, "user or group ids" },
		{ drop_capabilities, "capabilities" },
		{ drop_others, "new privileges, keyrings or access to files" },
	};
	struct replay *replay = data;
	long result = 0;

	if (replay->model || replay->drops.spaces || replay->drops.bounding ||
	    replay->drops.secure_bits)
		limit_capabilities((struct capabilities){ ~0UL, ~0UL, ~0UL });
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		long error = steps[i].take(replay);

		if (error) {
			result = error;
			replay->failed = steps[i].name;
		}
	}
	return result;
}

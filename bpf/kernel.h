/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* kernel.h - the few kernel fields that the programs read. libbpf finds their offsets at load time.
 */
#pragma once

#include <linux/bpf.h>
#include <linux/ptrace.h>
#include <stdbool.h>
#include <stddef.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

/* A program must name every argument before the one that it wants. */
#pragma clang diagnostic ignored "-Wunused-parameter"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
	unsigned inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned level;
	struct upid numbers[1];
};

struct thread_struct {
	unsigned long fsbase, gsbase;
};

struct signal_struct {
	struct {
		int counter;
	} live;
};

struct qstr {
	const unsigned char *name;
};

struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
};

struct vfsmount {
	struct dentry *mnt_root;
};

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
};

struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
};

struct inode {
	unsigned short i_mode;
	unsigned long i_ino;
};

struct file {
	struct path f_path;
	struct inode *f_inode;
	void *private_data;
};

struct fdtable {
	unsigned max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct fs_struct {
	struct path root;
};

struct in6_addr {
	__u32 words[4];
};

struct sock_common {
	__u32 skc_daddr, skc_rcv_saddr;
	__u16 skc_dport, skc_num, skc_family;
	struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
};

struct socket {
	short type;
	struct sock *sk; /* which begins with a struct sock_common */
};

struct vm_area_struct {
	struct file *vm_file;
};

struct bpf_iter__task {
	struct task_struct *task;
};

struct task_struct {
	int pid, tgid;
	unsigned flags;
	char comm[16];
	struct task_struct *group_leader;
	struct pid *thread_pid;
	struct signal_struct *signal;
	struct files_struct *files;
	struct fs_struct *fs;
	struct thread_struct thread;
};

#pragma clang attribute pop

enum { TASK_IS_EXITING = 0x4, DEEPEST_NAMESPACE = 8 };
#define FIRST_PID_NAMESPACE 0xEFFFFFFCUL

static inline struct task_struct *current_task(void)
{
	return (struct task_struct *)bpf_get_current_task();
}

static inline struct upid *id_at_level(struct pid *pid, unsigned level)
{
	return (struct upid *)((char *)pid + bpf_core_field_offset(struct pid, numbers) +
			       (__u64)level * bpf_core_type_size(struct upid));
}

/* The task's id in a pid namespace, or 0 if it cannot be seen from there. */
static inline __u32 id_in_namespace(struct task_struct *task, __u64 inode)
{
	if (inode == FIRST_PID_NAMESPACE)
		return BPF_CORE_READ(task, pid);
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	unsigned deepest = BPF_CORE_READ(pid, level);

	for (unsigned level = 1; level < DEEPEST_NAMESPACE && level <= deepest; level++) {
		struct upid *id = id_at_level(pid, level);

		if (BPF_CORE_READ(id, ns, ns.inum) == inode)
			return BPF_CORE_READ(id, nr);
	}
	return 0;
}

/* What gettid() tells the task itself. */
static inline __u32 own_id(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	struct upid *id = id_at_level(pid, BPF_CORE_READ(pid, level));

	return BPF_CORE_READ(id, nr);
}

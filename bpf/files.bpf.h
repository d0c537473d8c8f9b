/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* files.bpf.h - names the file of a call as it begins. By the time the tool could look, the
 * descriptor may be closed. */
#pragma once

#include "follow.bpf.h"

enum { FILE_TYPE = 0170000, SOCKET_TYPE = 0140000, PIPE_TYPE = 0010000, MOST_PATH_STEPS = 32 };

static inline struct file *file_of(int fd)
{
	struct task_struct *task = current_task();
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	struct file *file = NULL;

	if ((unsigned)fd < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + (unsigned)fd);
	return file;
}

static inline void name_socket(struct file_name *name, struct file *file)
{
	struct socket *socket = BPF_CORE_READ(file, private_data);
	struct sock_common *ends = (struct sock_common *)BPF_CORE_READ(socket, sk);

	name->kind = FILE_SOCKET;
	name->socket.type = BPF_CORE_READ(socket, type);
	name->socket.family = BPF_CORE_READ(ends, skc_family);
	name->socket.ports[0] = BPF_CORE_READ(ends, skc_num);
	name->socket.ports[1] = __builtin_bswap16(BPF_CORE_READ(ends, skc_dport));
	name->socket.ipv4[0] = BPF_CORE_READ(ends, skc_rcv_saddr);
	name->socket.ipv4[1] = BPF_CORE_READ(ends, skc_daddr);
	if (bpf_core_field_exists(ends->skc_v6_daddr)) {
		BPF_CORE_READ_INTO(&name->socket.ipv6[0], ends, skc_v6_rcv_saddr);
		BPF_CORE_READ_INTO(&name->socket.ipv6[1], ends, skc_v6_daddr);
	}
}

struct path_walk {
	struct file_name *name;
	struct dentry *dentry, *root;
	struct vfsmount *mount;
};

/* Adds one component, or crosses one mount. */
static long step_towards_root(__u32 step, struct path_walk *walk)
{
	struct dentry *dentry = walk->dentry, *parent = BPF_CORE_READ(dentry, d_parent);
	struct vfsmount *place = walk->mount;
	struct mount *mount = (void *)place - bpf_core_field_offset(struct mount, mnt);
	struct mount *outer = BPF_CORE_READ(mount, mnt_parent);
	bool is_top = dentry == BPF_CORE_READ(place, mnt_root);
	struct file_name *name = walk->name;
	__u64 used = name->length;

	if (dentry == walk->root || (is_top && outer == mount)) {
		name->kind = FILE_PATH;
		return true;
	}
	if (is_top) {
		walk->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
		walk->mount = (void *)outer + bpf_core_field_offset(struct mount, mnt);
		return false;
	}
	const void *text = BPF_CORE_READ(dentry, d_name.name);

	barrier_var(used);
	if (used >= TRACE_PATH_BYTES)
		return true;
	long length = bpf_probe_read_kernel_str(name->text + used, TRACE_PATH_BYTES, text);

	name->length = used + (length > 0 ? length : 0);
	walk->dentry = parent;
	if (parent == dentry)
		name->kind = FILE_PATHLESS;
	return parent == dentry;
}

static inline void name_descriptor(struct file_name *name, int fd)
{
	struct task_struct *task = current_task();
	struct file *file = file_of(fd);

	if (!file)
		return;
	struct path_walk walk = { .name = name,
				  .dentry = BPF_CORE_READ(file, f_path.dentry),
				  .mount = BPF_CORE_READ(file, f_path.mnt),
				  .root = BPF_CORE_READ(task, fs, root.dentry) };
	struct dentry *dentry = walk.dentry;
	unsigned type = BPF_CORE_READ(file, f_inode, i_mode) & FILE_TYPE;
	bool is_pathless = BPF_CORE_READ(dentry, d_parent) == dentry;

	name->inode = BPF_CORE_READ(file, f_inode, i_ino);
	if (is_pathless && type == SOCKET_TYPE) {
		name_socket(name, file);
	} else if (is_pathless && type == PIPE_TYPE) {
		name->kind = FILE_PIPE;
	} else {
		name->kind = FILE_PATH_END;
		bpf_loop(MOST_PATH_STEPS, step_towards_root, &walk, 0);
	}
}

/* Takes the path if the call has one that is not empty, and otherwise the descriptor. */
static inline void name_file(struct call_event *call, struct file_operands operands)
{
	struct file_name *name = &call->file;
	const char *path = NULL;
	int fd = -1;

#pragma unroll
	for (int i = 0; i < TRACE_ARGUMENTS; i++) {
		if (operands.path == i + 1)
			path = (const char *)call->arguments[i];
		if (operands.descriptor == i + 1)
			fd = (int)call->arguments[i];
	}
	long length = path ? bpf_probe_read_user_str(name->text, sizeof(name->text), path) : 1;

	name->length = 0;
	name->kind = length == 1 ? FILE_NONE : length < 0 ? FILE_NOT_IN_MEMORY : FILE_AS_GIVEN;
	if (length == 1)
		name_descriptor(name, fd);
}

/* group.h - groups, which own their tasks, and wait groups, which only count. */
#ifndef WEFT_GROUP_H
#define WEFT_GROUP_H

#include <weft/base.h>

/* Returns 0, or an error that cancels the rest of the group. */
typedef int weft_group_function(void *argument);

/* At most `limit` tasks run at once; 0 is no limit. The caller's context cancels the group. */
WEFT_API int weft_group_new(weft_group **group, size_t limit);
/* Cancels the tasks that are left, and waits for them whatever the caller's context says. */
WEFT_API void weft_group_free(weft_group *group);
/* Past the limit, the task is queued, or with WEFT_PARK_AT_LIMIT the caller waits. */
WEFT_API int weft_group_spawn(weft_group *group, weft_group_function *function, void *argument,
			      const struct weft_options *options);
/* Waits for every task, and returns the first error among them. */
WEFT_API int weft_group_wait(weft_group *group, int64_t deadline);
/* The first error so far, or 0. */
WEFT_API int weft_group_error(weft_group *group);
/* The context of the group's tasks, which belongs to the group. */
WEFT_API weft_context *weft_group_context(weft_group *group);

WEFT_API int weft_waitgroup_new(weft_waitgroup **waitgroup);
WEFT_API void weft_waitgroup_free(weft_waitgroup *waitgroup);
WEFT_API int weft_waitgroup_add(weft_waitgroup *waitgroup, size_t count);
WEFT_API int weft_waitgroup_done(weft_waitgroup *waitgroup);
/* Waits until the count is zero. */
WEFT_API int weft_waitgroup_wait(weft_waitgroup *waitgroup, int64_t deadline);

#endif

/* profile.h - time, added up by thread and stack, and the formats that it is written in. */
#pragma once

#include "trace/profile/frames.h"
#include "trace/session.h"

struct site {
	unsigned section; /* an index in the view's `sections` */
	char name[NAME_BYTES];
	uint32_t pid, id; /* 0 unless threads are kept apart */
	GArray *frames;
	char *labels[2]; /* or NULL; they follow the innermost frame, and are safe to print */
	double count, ns;
};

struct profile;

struct profile *profile_new(void);
void profile_free(struct profile *profile);
/* A site for the event's thread, with nothing else set. */
struct site site_for(const struct session *session, const struct event *event);
/* Copies what it keeps. */
void profile_add(struct profile *profile, const struct site *site);
/* Replaces the profile with one in which every frame has a name. */
void profile_name_late(struct profile **profile);
/* The costliest first, by section. The caller frees the array. */
GPtrArray *profile_sites(const struct profile *profile);
/* name, count, total_ns and frames; pid and id if it has them. */
json_t *site_json(const struct site *site);
json_t *profile_json(const struct profile *profile);

/* Takes an interval's profile, with its names: adds it to the session's file, or else prints it
 * folded unless JSON is wanted. Leaves it empty. */
void profile_publish(struct session *session, struct profile *profile);
/* Writes the session's profile in the format that was asked for. */
void profile_write(const struct session *session, FILE *file);

enum step_kind { STEP_LABEL, STEP_PROGRAM, STEP_RUNTIME, STEP_JIT, STEP_KERNEL };

struct step {
	char *text;
	enum step_kind kind;
};

/* The site as a flame graph has it, from the root up: a GArray of struct step. */
GArray *site_path(const struct view *view, const struct site *site);
bool is_runtime_frame(const struct traced_frame *frame);

/* flame.c, pprof.c */
void flame_write(const struct session *session, const GPtrArray *sites, FILE *file);
void pprof_write(const struct session *session, const GPtrArray *sites, FILE *file);

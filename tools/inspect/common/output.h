/* output.h - numbers for people, and a program's text made safe to print. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "common/arguments.h"

enum { NAME_BYTES = 16 };

/* Returned by value, to be used within the expression: printf("%s", duration_text(ns).text). */
struct label {
	char text[80];
};

struct label duration_text(double ns);
/* A thread's name, which need not end in a NUL. What is not a printable character becomes '?'. */
struct label name_text(const char name[NAME_BYTES]);
struct label syscall_text(unsigned number);
/* Likewise for text of any length. The caller frees it. */
char *printable(const char *text);

/* Keeps control characters, escaped; bytes that are not UTF-8 become U+FFFD. */
json_t *name_json(const char name[NAME_BYTES]);
json_t *text_json(const char *text);
json_t *count_json(uint64_t count);
/* Prints it on one line, and releases it. */
void print_json(json_t *value);

static inline void put(json_t *object, const char *key, json_t *value)
{
	json_object_set_new(object, key, value);
}

/* 0 if the object has no such number. */
static inline uint64_t count_in(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

/* NULL if the object has no such string. */
static inline const char *text_in(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

#include "common/output.h"

#include <seccomp.h>

struct label duration_text(double ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	struct label label;
	size_t unit = 0;

	for (; ns >= 999.5 && unit < G_N_ELEMENTS(units) - 1; unit++)
		ns /= 1000;
	g_snprintf(label.text, sizeof(label.text), "%.*f%s", unit && ns < 99.95, ns, units[unit]);
	return label;
}

char *printable(const char *text)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);
	GString *safe = g_string_new(NULL);

	for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
		gunichar c = g_utf8_get_char(at);
		bool plain = g_unichar_isprint(c) && (c == ' ' || !g_unichar_isspace(c));

		g_string_append_unichar(safe, plain ? c : '?');
	}
	return g_string_free(safe, false);
}

struct label name_text(const char name[NAME_BYTES])
{
	g_autofree char *ended = g_strndup(name, NAME_BYTES);
	g_autofree char *safe = printable(ended);
	struct label label;

	g_strlcpy(label.text, safe, sizeof(label.text));
	return label;
}

struct label syscall_text(unsigned number)
{
	char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_X86_64, (int)number);
	struct label label;

	if (name)
		g_strlcpy(label.text, name, sizeof(label.text));
	else
		g_snprintf(label.text, sizeof(label.text), "syscall_%u", number);
	free(name);
	return label;
}

json_t *text_json(const char *text)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);

	return json_string(valid);
}

json_t *name_json(const char name[NAME_BYTES])
{
	g_autofree char *ended = g_strndup(name, NAME_BYTES);

	return text_json(ended);
}

json_t *count_json(uint64_t count)
{
	return json_integer((json_int_t)MIN(count, INT64_MAX));
}

void print_json(json_t *value)
{
	json_dumpf(value, stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(14));
	putchar('\n');
	json_decref(value);
}

/* Usage: ldap_load URL SECONDS. Each client changes an entry of its own, and reads it back nine
 * times. The account is that of slapd.conf. */
#define LDAP_DEPRECATED 1 /* the calls that take plain strings */
#include <err.h>
#include <ldap.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CLIENTS = 128, READS = 9 };

static const char *url;
static pthread_barrier_t connected;
static atomic_bool over;
static atomic_long answered;

static void expect_success(int result)
{
	if (result != LDAP_SUCCESS && result != LDAP_ALREADY_EXISTS)
		errx(1, "%s", ldap_err2string(result));
}

static LDAP *connect_and_add(const char *entry)
{
	LDAPMod class = { LDAP_MOD_ADD, "objectClass", { (char *[]){ "organization", NULL } } };
	LDAP *server;

	expect_success(ldap_initialize(&server, url));
	expect_success(ldap_set_option(server, LDAP_OPT_PROTOCOL_VERSION, &(int){ LDAP_VERSION3 }));
	expect_success(ldap_simple_bind_s(server, "cn=admin,o=test", "test"));
	expect_success(ldap_add_s(server, entry, (LDAPMod *[]){ &class, NULL }));
	return server;
}

static void expect_description(LDAP *server, const char *entry, const char *expected)
{
	LDAPMessage *reply;

	expect_success(ldap_search_s(server, entry, LDAP_SCOPE_BASE, NULL, NULL, 0, &reply));
	char **values = ldap_get_values(server, ldap_first_entry(server, reply), "description");

	if (!values || strcmp(*values, expected) != 0)
		errx(1, "%s has lost its change", entry);
	ldap_value_free(values);
	ldap_msgfree(reply);
}

static void *converse(void *number)
{
	char entry[64], text[32];
	LDAPMod change = { LDAP_MOD_REPLACE, "description", { (char *[]){ text, NULL } } };

	snprintf(entry, sizeof(entry), "o=%ld,o=test", (long)number);
	LDAP *server = connect_and_add(entry);

	pthread_barrier_wait(&connected);
	for (long version = 0; !over; version++, answered += 1 + READS) {
		snprintf(text, sizeof(text), "version %ld", version);
		expect_success(ldap_modify_s(server, entry, (LDAPMod *[]){ &change, NULL }));
		for (int i = 0; i < READS; i++)
			expect_description(server, entry, text);
	}
	ldap_unbind(server);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t clients[CLIENTS];

	if (argc != 3)
		errx(2, "usage: ldap_load URL SECONDS");
	url = argv[1];
	ldap_unbind(connect_and_add("o=test"));
	pthread_barrier_init(&connected, NULL, CLIENTS + 1);
	for (long i = 0; i < CLIENTS; i++)
		if (pthread_create(&clients[i], NULL, converse, (void *)i))
			errx(1, "no more threads");
	pthread_barrier_wait(&connected);
	puts("connected");
	fflush(stdout);
	sleep(strtoul(argv[2], NULL, 10));
	over = 1;
	for (int i = 0; i < CLIENTS; i++)
		pthread_join(clients[i], NULL);
	printf("answered %ld\n", answered);
	return 0;
}

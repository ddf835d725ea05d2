#include "fs/tree/users.h"

#include "pmc/base/number.h"
#include "pmc/base/path.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	MAX_ENTRY_BYTES = 1 << 20 /* A group's entry lists all its members. */
};

struct account_lookup {
	bool is_group;
	char name[LOGIN_NAME_MAX];
	unsigned id;
};

/* Looks in `file`, or with NULL asks the name service. Returns 0, ENOENT or another errno. */
static int find_user(struct account_lookup *account, FILE *file, char *buffer)
{
	struct passwd entry, *found = NULL;
	int code;

	do
		code = file ? fgetpwent_r(file, &entry, buffer, MAX_ENTRY_BYTES, &found)
			    : getpwnam_r(account->name, &entry, buffer, MAX_ENTRY_BYTES, &found);
	while (file && found && strcmp(found->pw_name, account->name) != 0);
	if (!found)
		return code ? code : ENOENT;
	account->id = found->pw_uid;
	return 0;
}

static int find_group(struct account_lookup *account, FILE *file, char *buffer)
{
	struct group entry, *found = NULL;
	int code;

	do
		code = file ? fgetgrent_r(file, &entry, buffer, MAX_ENTRY_BYTES, &found)
			    : getgrnam_r(account->name, &entry, buffer, MAX_ENTRY_BYTES, &found);
	while (file && found && strcmp(found->gr_name, account->name) != 0);
	if (!found)
		return code ? code : ENOENT;
	account->id = found->gr_gid;
	return 0;
}

static int find_account(struct account_lookup *account, FILE *file, struct error *err)
{
	const char *kind = account->is_group ? "group" : "user";
	char *buffer = malloc(MAX_ENTRY_BYTES);

	if (!buffer)
		return fail_memory(err);
	errno = (account->is_group ? find_group : find_user)(account, file, buffer);
	free(buffer);
	if (errno == ENOENT)
		return fail(err, EINVAL, "there is no %s \"%.64s\"; give a name or a number", kind,
			    account->name);
	return errno ? fail_errno(err, "cannot look up the %s \"%.64s\"", kind, account->name) : 0;
}

static int find_as_caller(void *job, const struct caller *caller, struct error *err)
{
	struct account_lookup *account = job;
	const char *path = account->is_group ? "/etc/group" : "/etc/passwd";
	const int root = root_open(caller->thread, err);
	struct stat theirs, own;

	if (root < 0)
		return -1;
	const int fd = path_open(root, path, S_IFREG, err);
	close(root);
	if (fd < 0)
		return err->code == ENOENT
			       ? fail(err, EINVAL, "you have no %s; give a number", path)
			       : -1;
	if (fstat(fd, &theirs) == 0 && stat(path, &own) == 0 && theirs.st_dev == own.st_dev &&
	    theirs.st_ino == own.st_ino) {
		close(fd);
		return find_account(account, NULL, err);
	}
	FILE *file = fdopen(fd, "r");
	if (!file) {
		close(fd);
		return fail_memory(err);
	}
	const int result = find_account(account, file, err);
	fclose(file);
	return result;
}

/* Only privileged callers name accounts, so the ids are those of the daemon's user namespace. */
static int resolve(const char *word, bool is_group, const struct caller *caller, unsigned *id,
		   struct error *err)
{
	struct account_lookup account = { .is_group = is_group };
	uint64_t number;

	if (number_parse(word, 10, &number) && number <= NOBODY) {
		*id = (unsigned)number;
		return 0;
	}
	snprintf(account.name, sizeof(account.name), "%s", word);
	if (caller_check_seen(caller, "a user's or group's name", err) < 0 ||
	    (caller->thread
		     ? caller_call(caller, find_as_caller, NULL, &account, sizeof(account), err)
		     : find_account(&account, NULL, err)) < 0)
		return -1;
	*id = account.id;
	return 0;
}

int user_resolve(const char *word, const struct caller *caller, uid_t *uid, struct error *err)
{
	return resolve(word, false, caller, uid, err);
}

int group_resolve(const char *word, const struct caller *caller, gid_t *gid, struct error *err)
{
	return resolve(word, true, caller, gid, err);
}

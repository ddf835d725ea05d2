#include "fs/users.h"

#include "pmc/base/number.h"

#include <grp.h>
#include <pwd.h>
#include <stddef.h>

enum {
	ID_BUFFER = 16384
};

static bool parse_id(const char *word, unsigned *id)
{
	uint64_t number;

	if (!number_parse(word, 10, &number) || number > NOBODY)
		return false;
	*id = (unsigned)number;
	return true;
}

int user_parse(const char *word, uid_t *uid, struct error *err)
{
	struct passwd entry, *found = NULL;
	char buffer[ID_BUFFER];

	if (parse_id(word, uid))
		return 0;
	getpwnam_r(word, &entry, buffer, sizeof(buffer), &found);
	if (!found)
		return fail(err, EINVAL, "there is no user \"%.64s\"; give a name or a number",
			    word);
	*uid = found->pw_uid;
	return 0;
}

int group_parse(const char *word, gid_t *gid, struct error *err)
{
	struct group entry, *found = NULL;
	char buffer[ID_BUFFER];

	if (parse_id(word, gid))
		return 0;
	getgrnam_r(word, &entry, buffer, sizeof(buffer), &found);
	if (!found)
		return fail(err, EINVAL, "there is no group \"%.64s\"; give a name or a number",
			    word);
	*gid = found->gr_gid;
	return 0;
}

/* The errnos that a FUSE reply may carry. */
#include "fs/tree/refusals.h"
#include "test/support/unit.h"

#include <errno.h>

START_TEST(errnos_that_the_kernel_drops_or_acts_on_are_replaced)
{
	ck_assert_int_eq(refusal_errno(ENOSYS), EOPNOTSUPP);
	ck_assert_int_eq(refusal_errno(ESTALE), EIO);
	ck_assert_int_eq(refusal_errno(0), EIO);
	ck_assert_int_eq(refusal_errno(-EINVAL), EIO);
	for (int code = 512; code < 4096; code++)
		ck_assert_int_eq(refusal_errno(code), EIO);
	ck_assert_int_eq(refusal_errno(EDQUOT), EDQUOT);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, errnos_that_the_kernel_drops_or_acts_on_are_replaced);
}

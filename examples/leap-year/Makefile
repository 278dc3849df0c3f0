CFLAGS = -Wall -Wextra

test: test_leap
	./test_leap

test_leap: test_leap.c leap.c leap.h
	$(CC) $(CFLAGS) -o $@ test_leap.c leap.c

.PHONY: test

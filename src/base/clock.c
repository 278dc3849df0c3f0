#include "base/clock.h"

#include <fcntl.h>
#include <stdio.h>
#include <time.h>

#include "base/io.h"

static uint64_t read_clock_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

uint64_t clock_monotonic_ms(void)
{
    return read_clock_ms(CLOCK_MONOTONIC);
}

uint64_t clock_wall_ms(void)
{
    return read_clock_ms(CLOCK_REALTIME);
}

void clock_sleep_ms(unsigned ms)
{
    nanosleep(&(struct timespec){ ms / 1000, (long)(ms % 1000) * 1000000 }, NULL);
}

struct clock_text clock_format(uint64_t wall_ms)
{
    struct clock_text out;
    struct tm parts;
    gmtime_r(&(time_t){ (time_t)(wall_ms / 1000) }, &parts);
    size_t len = strftime(out.text, sizeof(out.text), "%Y-%m-%dT%H:%M:%S", &parts);
    snprintf(out.text + len, sizeof(out.text) - len, ".%03uZ", (unsigned)(wall_ms % 1000));
    return out;
}

struct clock_text clock_boot_id(void)
{
    enum {
        BOOT_ID_LEN = 36
    };
    struct clock_text out = { { 0 } };
    auto_close int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fd_read_full(fd, out.text, BOOT_ID_LEN) != BOOT_ID_LEN)
        out.text[0] = '\0';
    return out;
}

/* syscalls.h - the system call filter. It cuts the kernel's attack surface; namespaces isolate. */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>

struct error;

/* The caller frees `filter`. With `hold_renames`, each rename waits for a listener's answer. */
struct sock_fprog syscalls_filter(bool hold_renames);
/* Installs it. Renames are held if `ret_listener_fd` is given. */
int syscalls_confine(int *ret_listener_fd, struct error *err);

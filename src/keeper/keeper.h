/* keeper.h - the one process that owns a sandbox: it starts it, serves its clients, holds it to
 * its limits and writes its log. When the keeper dies, so does the sandbox. */
#pragma once

/* In a freshly forked process with one thread. The first request on `client_fd` creates a sandbox
 * or starts a stopped one. */
__attribute__((noreturn)) void keeper_main(int client_fd);

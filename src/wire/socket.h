/* socket.h - a Unix socket in a folder, whatever the length of that folder's path. */
#pragma once

/* Both return a close-on-exec descriptor, or -errno. Listening replaces what was there. */
int socket_listen_at(int dir_fd, const char *name);
int socket_connect_at(int dir_fd, const char *name);

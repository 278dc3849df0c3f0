/* job.h - one command as init sees it: its start, its streams and its end. */
#pragma once

#include <poll.h>

#include "init/init.h"

enum {
    JOB_POLL_FDS = 4
};

/* Always adds a job; one that couldn't start reports that at its first job_settle. */
void job_start(struct init *init, uint32_t number, const struct spawn_request *request);
/* A frame from the keeper about this job. False if it is malformed. */
bool job_obey(struct job *job, const struct frame *frame);
void job_prepare_poll(const struct job *job, struct pollfd fds[JOB_POLL_FDS]);
void job_handle_poll(struct init *init, struct job *job, const struct pollfd fds[JOB_POLL_FDS]);
/* Once nothing of the job is left, tells the keeper, frees it and returns true. */
bool job_settle(struct init *init, struct job *job);

#include "workspace/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "base/cleanup.h"
#include "base/error.h"

enum {
    THREADS_MAX = 8,
    FILES_PER_THREAD = 400
};

struct team {
    size_t count;
    parallel_job *job;
    void *context;
    struct error *err;
    atomic_size_t next;
    atomic_int result;
};

static void work(struct team *team)
{
    struct error err;
    for (size_t number; team->result == 0 && (number = team->next++) < team->count;) {
        int r = team->job(number, team->context, &err);
        int none = 0;
        if (r < 0 && atomic_compare_exchange_strong(&team->result, &none, r))
            *team->err = err;
    }
}

static void *work_in_thread(void *team)
{
    /* A shared descriptor table is a lock that every open and close would fight over. */
    (void)!unshare(CLONE_FILES);
    work(team);
    return NULL;
}

static size_t count_cpus(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? (size_t)CPU_COUNT(&cpus) : 1;
}

int parallel_run(size_t count, size_t file_count, enum parallel_pace pace, parallel_job *job,
                 void *context, struct error *err)
{
    struct team team = { count, job, context, err, 0, 0 };
    size_t wanted = MIN_OF(MIN_OF(file_count / FILES_PER_THREAD, count), THREADS_MAX);
    if (wanted > 1)
        wanted = MIN_OF(wanted, count_cpus() * pace);
    pthread_t threads[THREADS_MAX];
    size_t started = 0;
    while (started + 1 < wanted &&
           pthread_create(&threads[started], NULL, work_in_thread, &team) == 0)
        started++;
    work(&team);
    while (started)
        pthread_join(threads[--started], NULL);
    return team.result;
}

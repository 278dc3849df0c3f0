/* A build tool: prints the system call allowlist as BPF, since compiling it at each start would
 * take a millisecond. syscalls.c puts the checks on arguments in front of it. */
#include <errno.h>
#include <linux/filter.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>

/* What ordinary programs, debuggers and sanitizers use. */
static char allowed[] =
    /* files */
    "access chdir chmod chown close close_range copy_file_range creat dup dup2 dup3 faccessat "
    "faccessat2 fadvise64 fallocate fchdir fchmod fchmodat fchown fchownat fcntl fdatasync "
    "fgetxattr flistxattr flock fremovexattr fsetxattr fstat fstatfs fsync ftruncate futimesat "
    "getcwd getdents getdents64 getxattr inotify_add_watch inotify_init inotify_init1 "
    "inotify_rm_watch io_cancel io_destroy io_getevents io_pgetevents io_setup io_submit ioctl "
    "lchown lgetxattr link linkat listxattr llistxattr lremovexattr lseek lsetxattr lstat "
    "memfd_create mkdir mkdirat mknod mknodat newfstatat open openat openat2 pipe pipe2 pread64 "
    "preadv preadv2 pwrite64 pwritev pwritev2 read readahead readlink readlinkat readv "
    "removexattr rename renameat renameat2 rmdir sendfile setxattr splice stat statfs statx "
    "symlink symlinkat sync sync_file_range syncfs tee truncate umask unlink unlinkat utime "
    "utimensat utimes vmsplice write writev "
    /* memory */
    "brk get_mempolicy madvise mbind membarrier mincore mlock mlock2 mlockall mmap mprotect "
    "mremap msync munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect set_mempolicy "
    /* processes */
    "arch_prctl capget capset clone execve execveat exit exit_group fork get_robust_list getcpu "
    "getegid geteuid getgid getgroups getpgid getpgrp getpid getppid getpriority getresgid "
    "getresuid getrlimit getrusage getsid gettid getuid ioprio_get ioprio_set "
    "landlock_add_rule landlock_create_ruleset landlock_restrict_self personality pidfd_open "
    "pidfd_send_signal prctl prlimit64 process_vm_readv process_vm_writev ptrace rseq "
    "sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr "
    "sched_getparam sched_getscheduler sched_rr_get_interval sched_setaffinity sched_setattr "
    "sched_setparam sched_setscheduler sched_yield seccomp set_robust_list set_tid_address "
    "setfsgid setfsuid setgid setgroups setpgid setpriority setregid setresgid setresuid "
    "setreuid setrlimit setsid setuid unshare vfork wait4 waitid "
    /* signals, time and waiting */
    "alarm clock_getres clock_gettime clock_nanosleep epoll_create epoll_create1 epoll_ctl "
    "epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 futex futex_waitv getitimer "
    "gettimeofday kill nanosleep pause poll ppoll pselect6 restart_syscall rt_sigaction "
    "rt_sigpending rt_sigprocmask rt_sigqueueinfo rt_sigreturn rt_sigsuspend rt_sigtimedwait "
    "rt_tgsigqueueinfo select setitimer sigaltstack signalfd signalfd4 tgkill time timer_create "
    "timer_delete timer_getoverrun timer_gettime timer_settime timerfd_create timerfd_gettime "
    "timerfd_settime times tkill "
    /* sockets and IPC */
    "accept accept4 bind connect getpeername getsockname getsockopt listen mq_getsetattr "
    "mq_notify mq_open mq_timedreceive mq_timedsend mq_unlink msgctl msgget msgrcv msgsnd "
    "recvfrom recvmmsg recvmsg semctl semget semop semtimedop sendmmsg sendmsg sendto setsockopt "
    "shmat shmctl shmdt shmget shutdown socket socketpair "
    /* the system */
    "getrandom sysinfo uname";

/* Old calls that need privilege get the answer that any user gets outside. All the rest get
 * ENOSYS, so that libraries fall back as they do on an older kernel. */
static char refused[] = "acct chroot clock_settime delete_module finit_module init_module "
                        "kexec_load mount pivot_root reboot setdomainname sethostname setns "
                        "settimeofday swapoff swapon syslog umount2 vhangup";

static int add_rules(scmp_filter_ctx filter, uint32_t action, char *names)
{
    for (const char *name = strtok(names, " "); name; name = strtok(NULL, " ")) {
        int number = seccomp_syscall_resolve_name(name);
        /* Other negative numbers are calls that this architecture lacks. */
        if (number == __NR_SCMP_ERROR ||
            (number >= 0 && seccomp_rule_add(filter, action, number, 0) < 0)) {
            fprintf(stderr, "libseccomp can't add a rule for %s\n", name);
            return -1;
        }
    }
    return 0;
}

int main(void)
{
    enum {
        BINARY_TREE = 2
    };
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    FILE *program = tmpfile();
    if (!filter || !program ||
        seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)) < 0 ||
        seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, BINARY_TREE) < 0 ||
        add_rules(filter, SCMP_ACT_ALLOW, allowed) < 0 ||
        add_rules(filter, SCMP_ACT_ERRNO(EPERM), refused) < 0 ||
        seccomp_export_bpf(filter, fileno(program)) < 0 || fseek(program, 0, SEEK_SET) < 0)
        return 1;
    printf("#define ALLOWLIST_ARCH 0x%xU\n", seccomp_arch_native());
    printf("static const struct sock_filter allowlist[] = {\n");
    for (struct sock_filter step; fread(&step, sizeof(step), 1, program) == 1;)
        printf("    { 0x%x, %u, %u, 0x%xU },\n", step.code, step.jt, step.jf, step.k);
    printf("};\n");
    seccomp_release(filter);
    return fclose(program) != 0 || fflush(stdout) != 0;
}

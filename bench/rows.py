"""The benchmarks. Each gives pairs of figures: redil's, and its peer's taken beside it."""

import subprocess
import time
from pathlib import Path
from typing import Callable, NamedTuple

from rig import Failure, Rig, file_name, process_ids, pss_bytes

Pairs = list[tuple[float, float]]

BUBBLEWRAP = (
    "bwrap --unshare-all --die-with-parent --new-session --ro-bind /usr /usr --ro-bind /etc /etc"
    " --symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64 --proc /proc"
    " --dev /dev --tmpfs /tmp").split()
EDITED_FILES = 10


def interleave(rounds: int, ours: Callable[[], float], peer: Callable[[], float],
               warm_up: int = 3) -> Pairs:
    """The two take turns at going first."""
    pairs = []
    for number in range(warm_up + rounds):
        if number % 2:
            peer_figure = peer()
            pairs.append((ours(), peer_figure))
        else:
            pairs.append((ours(), peer()))
    return pairs[warm_up:]


def bubblewrap_start(rig: Rig) -> float:
    return rig.time(rig.top, *BUBBLEWRAP, "/bin/true")


def worktree_add(rig: Rig) -> float:
    repository = rig.large_repository
    rig.flush()
    return rig.time(repository, "git", "worktree", "add", "-q", "--detach",
                    str(rig.new_path("worktree")))


def run_in_large_repository(rig: Rig) -> float:
    repository = rig.large_repository
    rig.flush()
    return rig.time(repository, rig.redil, "run", "--", "/bin/true")


def measure_start(rig: Rig, rounds: int) -> Pairs:
    return interleave(
        rounds, lambda: rig.time(rig.top, rig.redil, "run", "--no-workspace", "--", "/bin/true"),
        lambda: bubblewrap_start(rig))


def measure_exec(rig: Rig, rounds: int) -> Pairs:
    checkout = rig.make_repository(100)
    with rig.sandbox(checkout) as box:
        return interleave(
            rounds, lambda: rig.time(checkout, rig.redil, "exec", box, "--", "/bin/true"),
            lambda: bubblewrap_start(rig))


def measure_first(rig: Rig, rounds: int) -> Pairs:
    def first_run() -> float:
        rig.use_new_store()
        return run_in_large_repository(rig)

    return interleave(rounds, first_run, lambda: worktree_add(rig), warm_up=0)


def measure_repeat(rig: Rig, rounds: int) -> Pairs:
    names = (file_name(number * 997 % rig.file_count) for number in range(rounds))

    def edit_and_run() -> float:
        with open(rig.large_repository / next(names), "a") as file:
            file.write("int edited;\n")
        return run_in_large_repository(rig)

    run_in_large_repository(rig)
    return interleave(rounds, edit_and_run, lambda: worktree_add(rig), warm_up=0)


def measure_diff(rig: Rig, rounds: int) -> Pairs:
    names = [file_name(number * rig.file_count // EDITED_FILES) for number in range(EDITED_FILES)]
    edit = ("sh", "-c", 'for name; do echo "int changed;" >> "$name"; done', "sh", *names)
    repository = rig.large_repository
    worktree = rig.new_path("worktree")
    rig.call(repository, "git", "worktree", "add", "-q", "--detach", str(worktree))
    rig.call(repository, rig.redil, "run", "--", *edit)
    rig.call(worktree, *edit)
    rig.let_age(worktree)
    for patch in (rig.call(repository, rig.redil, "diff", "last"),
                  rig.call(worktree, "git", "diff")):
        if patch.count("\n+int changed;\n") != EDITED_FILES:
            raise Failure(f"a diff doesn't show the {EDITED_FILES} edits:\n{patch}")
    return interleave(rounds, lambda: rig.time(repository, rig.redil, "diff", "last"),
                      lambda: rig.time(worktree, "git", "diff"))


def measure_idle(rig: Rig, rounds: int) -> Pairs:
    checkout = rig.make_repository(100)

    def pss_since(before: set[int], leaving_out: str = "") -> float:
        time.sleep(0.3)
        return sum(pss_bytes(pid) for pid in process_ids() - before
                   if Path(f"/proc/{pid}/comm").read_text().strip() != leaving_out)

    def ours() -> float:
        before = process_ids()
        with rig.sandbox(checkout) as box:
            rig.call(checkout, rig.redil, "exec", box, "--", "/bin/true")
            return pss_since(before)

    def peer() -> float:
        before = process_ids()
        with rig.as_user():
            waiting = subprocess.Popen([*BUBBLEWRAP, "/bin/cat"], stdin=subprocess.PIPE,
                                       cwd=rig.top, env=rig.env)
        with waiting:
            return pss_since(before, leaving_out="cat")

    return interleave(rounds, ours, peer, warm_up=0)


class Row(NamedTuple):
    measure: Callable[[Rig, int], Pairs]
    rounds: int
    peer: str
    bar: float  # the greatest ratio that passes; for memory, the most bytes
    is_memory: bool = False


ROWS = {
    "start": Row(measure_start, 200, "bubblewrap", 1.25),
    "exec": Row(measure_exec, 200, "bubblewrap", 0.6),
    "first": Row(measure_first, 5, "git worktree add", 1.25),
    "repeat": Row(measure_repeat, 5, "git worktree add", 0.1),
    "diff": Row(measure_diff, 30, "git diff", 1.0),
    "idle": Row(measure_idle, 3, "bubblewrap", 2 << 20, is_memory=True),
}

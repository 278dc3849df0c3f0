"""Each limit ends in a structured outcome. Every hog stops by itself, soon past its limit."""

import json
import subprocess

import pytest

from harness import wait_until

BARE = "--no-workspace"

MEMORY_HOG = """python3 -c '
import time
held = []
for _ in range(24):
    held.append(b"x" * (8 << 20)); time.sleep(0.005)
time.sleep(%s)'"""

FORK_HOG = """python3 -c '
import os, time
for _ in range(60):
    if os.fork() == 0:
        time.sleep(5); os._exit(0)'"""


def outcome(host, script, *flags):
    done = host.run(script, BARE, "--json", *flags, status=None)
    result = json.loads(done.stdout)
    assert done.returncode == result["exit_code"]
    return result


def assert_limited(result, name, status):
    assert (result["outcome"], result["retryable"]) == (name, False), result
    assert status in (None, result["exit_code"])
    assert "again unchanged" in result["message"]


def test_memory(host):
    assert_limited(outcome(host, MEMORY_HOG % 20, "--memory", "64M"), "memory", 137)
    assert outcome(host, MEMORY_HOG % 0.3, "--memory", "512M")["exit_code"] == 0


def test_a_sandbox_outlives_its_memory_hog(host):
    box = host.create(BARE, "--memory", "64M")
    assert "memory limit of 64M" in host.exec(box, MEMORY_HOG % 20, status=137).stderr
    assert json.loads(host.exec(box, "exit 1", "--json", status=1).stdout)["outcome"] == "exited"


def test_a_bystander_is_not_blamed(host):
    box = host.create(BARE, "--memory", "64M")
    script = "until test -e ~/over; do sleep 0.05; done; exit 3"
    with host.start("exec", "--json", box, "--", "sh", "-c", script,
                    stdout=subprocess.PIPE) as bystander:
        wait_until(lambda: host.events(box, "command.start"), "the bystander")
        host.exec(box, MEMORY_HOG % 20, status=137)
        host.exec(box, "touch ~/over")
        assert json.load(bystander.stdout)["outcome"] == "exited"
    assert outcome(host, "exit 153")["outcome"] == "exited"


def test_full_scratch_folders_can_be_emptied_and_explain_only_their_own_failure(host):
    box = host.create(BARE, "--memory", "128M")
    for folder in ("/tmp", "/dev/shm"):
        assert "is full" in host.exec(box, f"head -c 128M /dev/zero > {folder}/f", status=1).stderr
    assert host.exec(box, "false", status=1).stderr == ""
    host.exec(box, "sleep 0.2; rm /tmp/f /dev/shm/f")


def test_processes(host):
    assert_limited(outcome(host, FORK_HOG, "--processes", "20"), "processes", None)
    assert outcome(host, FORK_HOG, "--processes", "100")["exit_code"] == 0


def test_orphans_are_reaped(host):
    script = """for i in $(seq 200); do (echo started &); done
                while ps -eo stat= | grep -q Z; do sleep 0.05; done"""
    result = outcome(host, script, "--processes", "64", "--timeout", "60s")
    assert (result["exit_code"], result["stdout"].count("started")) == (0, 200)


def test_cpus(host):
    box = host.create(BARE, "--cpus", "0.5")
    if host.json("inspect", "--json", box)["controls"]["cpus"] == "watched":
        assert host.exec(box, "nproc").stdout == "1\n"
        assert host.run("nproc", BARE).stdout == host.sh("nproc")
        return
    folders = (host.state / "sandboxes" / box / "cgroups").read_text().split()
    quotas = host.sh("; ".join(f"cat {f}/cpu.cfs_quota_us {f}/cpu.max || true" for f in folders))
    assert quotas.split()[0] == "50000"
    assert f"redil-{box}" in host.exec(box, "grep -E '^0::|cpu[,:]' /proc/self/cgroup").stdout


def test_open_files(user_host):
    flags = user_host.policy("limits: {open_files: 33}")
    assert user_host.run("ulimit -n; ulimit -Hn", BARE, *flags).stdout == "33\n33\n"


@pytest.mark.parametrize("script", [
    "head -c 24M /dev/zero > ~/one",
    "for i in $(seq 24); do head -c 1M /dev/zero > ~/$i; done; sleep $WAIT",
    "for i in $(seq 24); do head -c 1M /dev/zero > /tmp/$i; done",
    "exec 3> ~/a 4> ~/b; rm ~/a ~/b; head -c 7M /dev/zero | tee /dev/fd/3 >&4; sleep $WAIT",
    "for i in 1 2 3 4; do mkdir $i; head -c 6M /dev/zero > $i/f; chmod 0 $i; done; sleep $WAIT",
], ids=["one file", "many files", "tmp", "deleted files", "unreadable folders"])
def test_disk(host, script):
    assert_limited(outcome(host, script, "--disk", "8M", "--env", "WAIT=20"), "disk", None)
    assert outcome(host, script, "--disk", "64M", "--env", "WAIT=0.1")["exit_code"] == 0


def test_a_file_at_the_disk_limit_gives_the_status_of_a_limit(user_host):
    assert_limited(outcome(user_host, "head -c 9M /dev/zero > f; :", "--disk", "5M"), "disk", 137)


def test_a_sandbox_over_its_disk_limit_can_tidy_up(user_host):
    user_host.repo()
    box = user_host.create("--disk", "8M")
    user_host.exec(box, "for i in 1 2 3; do head -c 4M /dev/zero > $i; done; sleep 20", status=137)
    user_host.exec(box, "for i in $(seq 20); do sleep 0.3; head -c 2M /dev/zero > 4$i; done",
                   status=137)
    user_host.exec(box, "sleep 0.2; rm -f 1 2 3 4*")
    user_host.exec(box, "head -c 4M /dev/zero > 1; sleep 0.2")


def test_a_timeout_ends_every_process_of_that_command(host):
    box = host.create(BARE)
    host.exec(box, "sleep 61 &")
    script = "trap '' TERM; (setsid sleep 62 &); nohup sleep 63 & echo up; sleep 64"
    result = json.loads(host.exec(box, script, "--json", "--timeout", "500ms", status=124).stdout)
    assert_limited(result, "timeout", 124)
    assert result["stdout"] == "up\n"
    assert host.exec(box, "pgrep -ax sleep").stdout.split()[1:] == ["sleep", "61"]


def test_stall(user_host):
    assert_limited(outcome(user_host, "sleep 30", "--stall", "300ms"), "stalled", 124)
    for busy in ("for i in $(seq 15); do echo; sleep 0.1; done",
                 "timeout 1.5 sh -c 'while :; do :; done' || true"):
        assert outcome(user_host, busy, "--stall", "1s")["outcome"] == "exited"


def test_output_past_its_limit_is_truncated_and_the_command_goes_on(user_host):
    flags = user_host.policy("limits: {output: 1K}")
    result = outcome(user_host, "seq 10000; echo why >&2; exit 3", *flags)
    assert result["stderr"] == "why\n"
    assert (result["truncated"], len(result["stdout"]), result["exit_code"]) == (True, 1024, 3)
    assert not outcome(user_host, "seq 10", *flags)["truncated"]
    assert user_host.run("seq 10000", BARE, *flags).stdout.endswith("\n10000\n")


def test_a_full_log_stops_the_sandbox(user_host):
    user_host.repo()
    box = user_host.create(*user_host.policy("limits: {log: 8K}"))
    user_host.exec(box, "true")
    assert user_host.json("inspect", "--json", box)["state"] == "running"
    user_host.exec(box, "touch $(seq 500)")
    assert "log is full" in user_host.exec(box, "true", status=125).stderr
    events = user_host.events(box)
    assert events[-1]["reason"] == "log" and len(events) < 100
    assert len(user_host.redil("diff", "--name-status", box).stdout.splitlines()) == 500
    user_host.redil("verify", box)


def test_lifetime(user_host):
    flags = user_host.policy("limits: {lifetime: 1s}")
    box = user_host.create(BARE, *flags)
    result = outcome(user_host, "sleep 30", *flags)
    assert (result["outcome"], result["limit"], result["exit_code"]) == ("timeout", "lifetime", 124)
    wait_until(lambda: user_host.events(box)[-1].get("reason") == "lifetime", "its end")


def test_a_lifetime_that_ends_among_the_tests(user_host):
    result = user_host.json("run", BARE, "--json", *user_host.policy("limits: {lifetime: 2s}"),
                            "--test", "sleep 30", "--test", "true", "--", "true", status=1)
    assert ([test["limit"] for test in result["tests"]], result["tests_not_run"]) == (
        ["lifetime"], 1)


def test_require_refuses_what_is_not_enforced(host):
    # Setting a limit asks for a systemd scope, as requiring one does.
    controls = host.json("inspect", "--json", host.create(BARE, "--processes", "64"))["controls"]
    assert controls["filesystem"] == "enforced" and controls["disk"] == "watched"
    for name, level in controls.items():
        done = host.run("echo ran", BARE, *host.policy(f"require: [{name}]"), status=None)
        expected = (0, "ran\n") if level == "enforced" else (125, "")
        assert (done.returncode, done.stdout) == expected, name

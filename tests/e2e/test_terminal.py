"""Commands on a terminal, driven from a real interactive shell."""

import os
import termios

import pexpect
import pytest

from harness import wait_until

PROMPT = "outer> "


@pytest.fixture
def shell(host):
    def become_user():
        if host.uid is not None:
            os.setgroups([])
            os.setgid(host.uid)
            os.setuid(host.uid)

    # dash does no line editing, so the terminal's modes are only ever changed by redil.
    env = {**host.env, "PS1": PROMPT, "PATH": f"{os.path.dirname(host.program)}:{host.env['PATH']}"}
    with pexpect.spawn("dash", ["-i"], env=env, cwd=str(host.checkout), encoding="utf-8",
                       dimensions=(24, 80), timeout=30, preexec_fn=become_user) as child:
        child.delaybeforesend = None
        child.expect_exact(PROMPT)
        host.create("--no-workspace", "--name", "b")
        yield child


def modes(shell):
    return termios.tcgetattr(shell.child_fd)


def expect_status(shell, status):
    shell.expect_exact(PROMPT)
    shell.sendline("echo status=$?")
    shell.expect(r"status=(\d+)")
    assert int(shell.match[1]) == status
    shell.expect_exact(PROMPT)


# It starts no child: a shell that Ctrl-Z catches inside vfork hangs, in a sandbox or not.
FULL_SCREEN = """
import os, signal
signal.signal(signal.SIGINT, signal.SIG_DFL)
awaited = {signal.SIGWINCH, signal.SIGCONT}
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
while True:
    print(*reversed(os.get_terminal_size()))
    if signal.sigwait(awaited) == signal.SIGCONT:
        print("back")
"""


def test_resize_suspend_resume_and_interrupt(shell, host):
    before = modes(shell)
    host.redil("cp", str(host.write(host.top / "program", FULL_SCREEN)), "b:")
    shell.sendline("redil exec b -- python3 program")
    shell.expect_exact("24 80")
    assert modes(shell) != before
    shell.setwinsize(30, 100)
    shell.expect_exact("30 100")
    shell.sendcontrol("z")
    shell.expect_exact(PROMPT)
    assert modes(shell) == before
    shell.sendline("fg")
    shell.expect_exact("back\r\n")
    assert modes(shell) != before
    shell.sendcontrol("c")
    expect_status(shell, 130)
    assert modes(shell) == before


def test_the_inner_shell_has_job_control_and_its_own_terminal(shell):
    shell.sendline("redil shell --env PS1='in''ner> ' b")
    shell.expect_exact("inner> ")
    shell.sendline("echo $(ls /dev/pts); sh -c 'echo sl''eeping; exec sleep 60'")
    shell.expect_exact("0 ptmx")
    shell.expect_exact("sleeping")
    shell.sendcontrol("z")
    shell.expect_exact("Stopped")
    shell.sendline("kill -9 %1; disown -a; exit 5")
    expect_status(shell, 5)


def test_modes_are_restored_when_the_command_is_killed(shell):
    before = modes(shell)
    shell.sendline("redil exec --timeout 300ms b -- sh -c 'stty raw -echo; sleep 60'")
    expect_status(shell, 124)
    assert modes(shell) == before


def test_a_command_cannot_type_into_the_terminal(shell, host):
    code = "import fcntl, termios; fcntl.ioctl(0, termios.TIOCSTI, b'x')"
    shell.sendline(f'redil exec b -- python3 -c "{code}"')
    shell.expect_exact("PermissionError")
    expect_status(shell, 1)
    shell.sendline('redil exec b -- python3 -c "import termios; termios.tcgetattr(0)"')
    expect_status(shell, 0)


def test_ctrl_c_interrupts_a_pipeline_and_skips_the_tests(shell, host):
    shell.sendline("redil run --no-workspace --test true -- sh -c 'echo u''p;"
                   " while :; do sleep 0.05; done' | cat")
    shell.expect_exact("up\r\n")
    shell.sendcontrol("c")
    shell.expect_exact(PROMPT)
    assert [event["exit_code"] for event in host.events(kind="command.end")] == [130]


def test_a_background_job_is_not_stopped(shell):
    shell.sendline("redil exec b -- sh -c 'sleep 0.2; echo do''ne' & wait $!")
    shell.expect_exact("done")
    expect_status(shell, 0)


def test_attach_and_leave_again(shell):
    shell.sendline("redil exec --detach b -- sh -c 'echo re''ady; read a; echo =$a;"
                   " read b; exit $b'")
    shell.expect_exact(PROMPT)
    shell.sendline("redil attach b")
    shell.expect_exact("ready")
    shell.sendline("first")
    shell.expect_exact("=first")
    shell.sendcontrol("\\")
    shell.expect_exact("left it running")
    expect_status(shell, 0)
    shell.sendline("redil attach b")
    shell.expect_exact("=first")
    shell.sendline("6")
    expect_status(shell, 6)


def test_ctrl_c_reaches_a_command_that_redirected_its_streams(shell):
    shell.sendline("redil exec b -- sh -c 'exec </dev/null >/dev/null 2>&1; sleep 0.2;"
                   " echo st''ill > /dev/tty; while :; do sleep 0.05; done'")
    shell.expect_exact("still")
    shell.sendcontrol("c")
    expect_status(shell, 130)


def test_a_command_with_piped_input_can_ask_for_keys(shell):
    before = modes(shell)
    shell.sendline("echo piped | redil exec b -- sh -c 'read a; stty -echo </dev/tty; echo as''k;"
                   " read b </dev/tty; echo got $a ${#b}'")
    shell.expect_exact("ask")
    wait_until(lambda: modes(shell) != before, "redil to take the terminal")
    shell.sendline("secret")
    shell.expect_exact("got piped 6")
    assert "secret" not in shell.before
    expect_status(shell, 0)
    assert modes(shell) == before


def test_ctrl_c_during_a_test_is_an_interruption(shell):
    shell.sendline("redil run --no-workspace --test 'echo u''p; while :; do sleep 0.05; done'"
                   " --test true -- true")
    shell.expect_exact("up\r\n")
    shell.sendcontrol("c")
    shell.expect_exact("1 test not run")
    expect_status(shell, 130)

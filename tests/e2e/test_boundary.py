"""What a workload can and can't reach. Each refusal stands beside a twin that is allowed."""

import os
import socket
import subprocess
import uuid
from pathlib import Path

import pytest

from harness import snapshot, wait_until

BARE = "--no-workspace"

CONNECT = """
import socket, sys
address = sys.argv[1].replace("@", "\\0", 1)
family = socket.AF_INET if address.isdigit() else socket.AF_UNIX
with socket.socket(family) as s:
    s.connect(("127.0.0.1", int(address)) if address.isdigit() else address)
"""


def python(host, code, *args, flags=(BARE,), **more):
    return host.redil("run", *flags, "--", "/usr/bin/python3", "-c", code, *args, **more)


def test_every_namespace_is_its_own(host):
    script = "cd /proc/self/ns; readlink user mnt pid net ipc uts cgroup"
    inside = host.run(script, BARE).stdout.split()
    assert len(inside) == 7
    assert not set(inside) & set(host.sh(script).split())


def test_no_privilege_is_left(host):
    text = host.run("cat /proc/self/status", BARE).stdout
    status = dict(line.split(":\t", 1) for line in text.splitlines() if ":\t" in line)
    assert {int(status[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert "0" not in status["Uid"].split()


def test_the_workload_is_never_host_root(host):
    box = host.create(BARE)
    host.exec(box, "touch ~/mine")
    owner = (host.state / "sandboxes" / box / "layers/home/mine").stat().st_uid
    assert owner == host.json("inspect", "--json", box)["id_map"]["users"]["host"] != 0


def test_only_private_folders_are_writable(host):
    script = """for d in / /usr /usr/bin /etc /opt /run /var /dev /sys /tmp /var/tmp /dev/shm ~; do
                    if touch $d/probe 2>/dev/null; then echo $d; fi; done"""
    assert host.run(script, BARE).stdout.split() == ["/tmp", "/var/tmp", "/dev/shm", str(host.home)]


def test_the_rest_of_home_and_the_store_are_absent(host):
    host.repo()
    key = host.write(host.home / ".ssh/id_ed25519", "canary")
    script = f"for p in {key} {host.state} {host.checkout}/README; do test ! -e $p || echo $p; done"
    assert host.run(script).stdout.split() == [f"{host.checkout}/README"]
    assert len(host.sh(script).split()) == 3
    host.run("test ! -e /etc/shadow; test ! -e /etc/ssl/private; test -e /etc/passwd", BARE)


def test_a_mounted_folder_does_not_show_the_store(host):
    host.write(host.top / "plain", "seen\n")
    done = host.run("cat /m/plain; ls -A /m/state", BARE, "--mount", f"{host.top}:/m")
    assert done.stdout == "seen\n"
    assert list(host.state.iterdir())


def test_the_environment_is_clean(host):
    secrets = {"API_TOKEN": "canary-1", "SSH_AUTH_SOCK": "canary-2", "PASSED": "asked-for"}
    seen = host.run("cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null || true", BARE,
                    "--env", "PASSED", "--env", "SET=given", env=secrets).stdout
    assert "PASSED=asked-for" in seen and "SET=given" in seen
    assert "API_TOKEN" not in seen and "canary" not in seen


def test_no_descriptor_is_inherited(host):
    with open(host.write(host.top / "open", "x")) as extra:
        listing = ["sh", "-c", "ls /proc/$$/fd; true"]
        outside = host.call(*listing, pass_fds=[extra.fileno()]).stdout.split()
        inside = host.redil("run", BARE, "--", *listing, pass_fds=[extra.fileno()]).stdout.split()
        assert str(extra.fileno()) in outside
    assert inside == ["0", "1", "2"]


def test_the_callers_files_are_not_handed_in(host):
    source = host.write(host.top / "input", "original\n")
    script = "chmod 777 /dev/stdin; readlink /proc/$$/fd/0"
    host.sh(f"{host.program} run {BARE} -- sh -c '{script}' < {source} | grep -q ^pipe:")
    assert source.stat().st_mode & 0o111 == 0


def test_init_is_out_of_reach(host):
    box = host.create(BARE)
    host.exec(box, "kill -9 1; kill -STOP 1; ! cat /proc/1/environ; ! ls /proc/1/fd/*;"
                   "! prlimit --pid 1 --nofile=1; cat /proc/$$/environ >/dev/null")
    host.exec(box, "kill -9 -1; kill -STOP -1; true", status=None)
    assert host.exec(box, "echo alive").stdout == "alive\n"


def test_ordinary_programs_work_and_leave_nothing(host):
    host.repo()
    name = uuid.uuid4().hex
    before = snapshot(host.home)
    code = f"""
import multiprocessing, os, subprocess
with multiprocessing.Pool(2) as pool, multiprocessing.Manager() as manager:
    print(pool.map(abs, [-1, -2]), manager.list([3])[0])
subprocess.run("mktemp >/dev/null; mkdir ~/.cache; echo x | tee ~/.cache/x /dev/shm/{name}",
               shell=True, check=True)
"""
    assert python(host, code, flags=()).stdout.split("\n")[:2] == ["x", "[1, 2] 3"]
    assert snapshot(host.home) == before
    assert not Path("/dev/shm", name).exists()
    assert host.redil("diff", "last").stdout == ""


def test_unix_sockets_pass_descriptors(host):
    code = """
import os, socket
server = socket.socket(socket.AF_UNIX); server.bind("/tmp/s"); server.listen()
client = socket.socket(socket.AF_UNIX); client.connect("/tmp/s")
read, write = os.pipe(); os.write(write, b"passed")
socket.send_fds(client, [b"x"], [read])
print(os.read(socket.recv_fds(server.accept()[0], 1, 1)[1][0], 9).decode())
"""
    assert python(host, code).stdout == "passed\n"


def test_the_network_is_loopback_alone(host):
    code = """
import socket
print([name for _, name in socket.if_nameindex() if open(f"/sys/class/net/{name}/operstate")
       .read().strip() != "down"], len(open("/proc/net/route").readlines()) - 1)
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(("localhost", server.getsockname()[1])).close()
socket.getaddrinfo("localhost", 80, socket.AF_INET, flags=socket.AI_ADDRCONFIG)
socket.gethostbyname(socket.gethostname())
"""
    assert python(host, code).stdout == "['lo'] 0\n"


@pytest.mark.parametrize("kind", ["tcp", "abstract", "path", "mounted"])
def test_no_connection_reaches_a_host_socket(host, kind):
    folder = host.write(host.top / "shared/note", "x").parent
    with socket.socket(socket.AF_INET if kind == "tcp" else socket.AF_UNIX) as server:
        if kind == "tcp":
            server.bind(("127.0.0.1", 0))
            address = str(server.getsockname()[1])
        elif kind == "abstract":
            address = "@" + uuid.uuid4().hex
            server.bind("\0" + address[1:])
        else:
            address = str(folder / "s")
            server.bind(address)
            os.chmod(address, 0o777)
        server.listen()
        server.setblocking(False)
        flags = (BARE, "--mount", str(folder)) if kind == "mounted" else (BARE,)
        assert "Error" in python(host, CONNECT, address, flags=flags, status=1).stderr
        with pytest.raises(BlockingIOError):
            server.accept()
        host.call("/usr/bin/python3", "-c", CONNECT, address)
        server.accept()[0].close()


def test_a_socket_cannot_be_mounted(user_host):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(user_host.top / "s"))
        done = user_host.run("true", BARE, "--mount", f"{user_host.top}/s:/s", status=125)
    assert "never a socket" in done.stderr


CALLS = """
import ctypes, errno, threading
libc = ctypes.CDLL(None, use_errno=True)
def answer(result):
    return errno.errorcode[ctypes.get_errno()] if result < 0 else "ok"
thread = threading.Thread(target=print, args=["thread"]); thread.start(); thread.join()
for number in (435, 425, 1000):  # clone3, io_uring_setup, and one that is unassigned
    print(answer(libc.syscall(number, 0, 0)))
print(answer(libc.unshare(0x10000000)))
"""


def test_new_calls_give_enosys_and_namespaces_are_refused(host):
    assert python(host, CALLS).stdout.split() == ["thread", "ENOSYS", "ENOSYS", "ENOSYS", "EPERM"]
    outside = host.call("/usr/bin/python3", "-c", CALLS).stdout.split()
    assert outside[1] == "EINVAL" and outside[4] != "EPERM"


def test_debuggers_work(user_host):
    done = user_host.run("strace -e trace=execve /bin/true; gdb -q -batch -ex run /bin/true", BARE)
    assert "execve" in done.stderr and "exited normally" in done.stdout


def test_a_sibling_folder_is_neither_seen_nor_changed(host):
    host.repo({"sub/file": "x"})
    sibling = host.write(host.top / "ws-old/secret", "canary").parent
    box = host.create()
    for folder in (str(sibling), "../ws-old"):
        done = host.exec(box, "cat secret; touch made", "--cwd", folder, status=125)
        assert "ws-old" in done.stderr and done.stdout == ""
    assert host.exec(box, "ls", "--cwd", "sub").stdout == "file\n"
    done = host.run("pwd; ls", "--workspace", str(host.checkout), cwd=sibling)
    assert done.stdout == f"{host.checkout}\nsub\n"
    assert snapshot(sibling) == {"secret": ("file", b"canary")}


def test_a_link_in_the_workspace_leads_nowhere(host):
    canary = host.write(host.home / "private/canary", "secret")
    (host.checkout / "last").symlink_to(canary)
    (host.checkout / "middle").symlink_to(canary.parent)
    host.own(host.checkout)
    host.repo()
    script = "cat last middle/canary; echo x > last; echo x > middle/canary; true"
    assert host.redil("run", "--", "sh", "-c", script).stdout == ""
    assert canary.read_text() == "secret"
    assert host.sh("cat last middle/canary") == "secretsecret"


def test_folders_of_the_base_can_be_renamed(host):
    host.repo({"a/deep/one": "1", "b/two": "2"})
    host.run("""python3 -c 'import os; os.rename("a", "c")'; git mv b d; git commit -qam moved""")
    host.redil("apply", "last")
    assert snapshot(host.checkout) == {"c/deep/one": ("file", b"1"), "d/two": ("file", b"2")}


def test_a_read_only_workspace_refuses_writes(host):
    host.repo()
    script = "cat README; git status --short; git log --oneline | wc -l; echo x > README"
    done = host.run(script, "--read-only", status=2)
    assert done.stdout == "hello\n1\n" and "Read-only" in done.stderr
    host.run(script)


def processes_naming(text, file="cmdline"):
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if text.encode() in (folder / file).read_bytes():
                found.append(int(folder.name))
        except OSError:
            continue
    return found


def processes_inside(host):
    """Those in a sandbox of this checkout, init included, found by the mounts that they see."""
    return processes_naming(f" {host.checkout} ", "mountinfo")


def leftovers(host, marker):
    ids = [folder.name for folder in host.state.glob("sandboxes/*")]
    cgroups = [path for record in host.state.glob("sandboxes/*/cgroups")
               for path in record.read_text().split()]
    mounts = Path("/proc/self/mountinfo").read_text()
    return (processes_naming(marker) + processes_inside(host)
            + [path for path in cgroups if os.path.exists(path)]
            + [name for name in [*ids, str(host.top)] if name in mounts])


@pytest.mark.parametrize("victim", ["redil", "keeper"])
def test_kill_9_leaves_nothing(host, victim):
    host.repo()
    before = snapshot(host.checkout, skip=())
    marker = uuid.uuid4().hex
    script = f"echo changed > README; setsid sh -c 'sleep 60; : {marker}' & echo up; sleep 60"
    with host.start("run", "--", "sh", "-c", script, stdout=subprocess.PIPE) as run:
        assert run.stdout.readline() == b"up\n"
        assert len(processes_naming(marker)) >= 3 and len(processes_inside(host)) >= 4
        assert snapshot(host.checkout, skip=()) == before
        keeper = int(Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text())
        os.kill(run.pid if victim == "redil" else keeper, 9)
    assert run.returncode == (-9 if victim == "redil" else 125)
    wait_until(lambda: not processes_naming(marker) + processes_inside(host), "their end")
    wait_until(lambda: host.events()[-1]["type"] == "sandbox.stop", "the log's last event")
    assert leftovers(host, marker) == []
    assert snapshot(host.checkout, skip=()) == before
    host.redil("verify", "last")
    assert host.redil("exec", "last", "--", "cat", "README").stdout == "changed\n"


def test_kill_9_while_starting_leaves_nothing(host):
    host.repo()
    before = snapshot(host.checkout, skip=())
    marker = uuid.uuid4().hex
    for attempt in range(200):
        with host.start("run", "--", "sh", "-c", f"echo x > README; sleep 60; : {marker}") as run:
            with pytest.raises(subprocess.TimeoutExpired):
                run.wait(attempt / 10000)
            run.kill()
    wait_until(lambda: not leftovers(host, marker), "everything to be cleared away")
    assert snapshot(host.checkout, skip=()) == before
    assert {box["state"] for box in host.json("ls", "--json")} <= {"stopped"}
    assert host.run("cat README").stdout == "hello\n"

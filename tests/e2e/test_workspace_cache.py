"""Shared and cached layers: reuse, clean-up, restarts and awkward file systems."""

import os
import re
import subprocess

import pytest

from checkouts import STATUS, base_of, changed, not_ignored, parts, seen
from harness import PATIENCE_S, snapshot

MANY = {f"src/{n // 10}/{n}": f"{n}\n" for n in range(40)}
MODULES = {".gitignore": "node_modules\n.env*\nbuild\n", "README": "hello\n", "web/app.js": ""}


def files_in(part):
    return sorted(str(path.relative_to(part / "files"))
                  for path in (part / "files").rglob("*") if not path.is_dir())


def test_later_starts_store_only_what_changed(host):
    host.repo(MANY)
    host.run("true", "--rm")
    full, = parts(host, "full")
    host.sh("echo edit >> src/0/1; rm src/1/12")
    host.run("true", "--rm")
    host.write("new", "")
    host.run("true", "--rm")
    assert parts(host, "full") == [full]
    assert [files_in(part) for part in parts(host, "delta")] == [["new", "src/0/1", "src/1/12"]]
    inode = (full / "files/src/0/2").stat().st_ino
    host.sh("rm -r src/3")
    assert seen(host, "--rm") == not_ignored(host)
    rebuilt, = parts(host, "full")
    assert rebuilt != full and (rebuilt / "files/src/0/2").stat().st_ino == inode
    assert not parts(host, "delta")


def test_an_edit_that_keeps_size_and_mtime_is_seen(user_host):
    user_host.repo(MANY)
    user_host.run("true")
    user_host.sh("cp -p src/0/1 ../old; echo 9 > src/0/1; touch -r ../old src/0/1")
    assert user_host.run(f"cat src/0/1; {STATUS}").stdout == "9\n M src/0/1\n"


def test_dirty_follows_edits_that_git_on_the_host_has_not_seen(user_host):
    user_host.repo(MANY)
    user_host.sh("touch -d 2001-01-01 src/*/*; git status; echo edit > src/0/1")
    steps = [("", True), ("echo again > src/0/1", True), ("echo 1 > src/0/1; touch new", True),
             ("echo more > new", True), ("rm new", False), ("rm src/0/2", True),
             ("echo 2 > src/0/2", False)]
    for script, dirty in steps:
        user_host.sh(script)
        assert bool(user_host.run(STATUS).stdout) == base_of(user_host)["dirty"] == dirty, script
    assert len(parts(user_host, "seed")) < len(steps)


def test_layers_last_as_long_as_a_sandbox_needs_them(host):
    host.repo(MANY)
    old = host.create()
    host.redil("stop", old)
    host.sh("rm -r src/0 src/1")
    new = host.create()
    assert len(parts(host, "full")) == 2
    assert host.exec(old, "cat src/0/1").stdout == "1\n"
    host.redil("purge", "--force", old)
    assert len(parts(host, "full")) == 1
    assert host.exec(new, "cat src/2/20").stdout == "20\n"
    host.redil("purge", "--force", new)
    assert not list(host.state.glob("bases/*"))


def test_fifty_parallel_runs(host):
    host.repo(MANY)
    runs = [host.start("run", "--", "sh", "-ec", f"touch own-{n}; cat src/0/1; ls -d own-*",
                       stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
            for n in range(50)]
    for n, run in enumerate(runs):
        output, complaint = run.communicate(timeout=PATIENCE_S)
        assert (run.returncode, output) == (0, f"1\nown-{n}\n"), complaint
    assert len(parts(host, "full")) == 1


def count_calls(host, *flags):
    """How often a start names or lists a file."""
    trace = host.top / "trace"
    host.call("strace", "-f", "-qq", "-o", trace, "-e", "trace=%file,getdents64", host.program,
              "run", *flags, "--", "true", env={"ASAN_OPTIONS": "detect_leaks=0"})
    return len(re.findall(r"^\d+ +\w+\(", trace.read_text(errors="replace"), re.MULTILINE))


def commit_links(host, paths):
    """Adds many tracked files quickly: they are hard links, and git is told of them in bulk."""
    blob = host.git("hash-object", "-w", "--stdin", input="").strip()
    for number, path in enumerate(paths):
        if number % 1000 == 0:
            model = host.write(host.top / f"model-{len(paths)}-{number}", "")
        os.link(model, f"{host.checkout}/{path}")
    host.git("update-index", "--index-info",
             input="".join(f"100644 {blob}\t{path}\n" for path in sorted(paths)))
    host.sh("git update-ref HEAD $(git commit-tree -p HEAD -m many $(git write-tree))")


def test_the_work_of_a_start_does_not_grow_with_hidden_files(host):
    host.repo({"README": "", **{f"d{n}/first": "" for n in range(15)}})
    hide = host.policy(f"workspace: {{hide: {[f'd{n}/**' for n in range(15)]}}}")
    few, few_shown = count_calls(host, *hide), count_calls(host)
    commit_links(host, [f"d{n % 15}/some{n}" for n in range(1000)])
    assert count_calls(host) > few_shown + 1000
    commit_links(host, [f"d{n % 15}/{n}" for n in range(100_000)])
    host.env["REDIL_HOME"] = str(host.top / "fresh-state")
    assert count_calls(host, *hide) < few + 200


def modules(host):
    host.repo(MODULES)
    for path in ("node_modules/a/index.js", "node_modules/a/key.pem", "web/node_modules/b.js",
                 ".env.test", "build/cache/x", "build/out"):
        host.write(path, "host\n")
    host.sh("ln -s a/index.js node_modules/link")


@pytest.mark.parametrize("mode", ["overlay", "copy"])
def test_shared_folders_are_copy_on_write_and_no_part_of_the_patch(host, mode):
    modules(host)
    before = snapshot(host.checkout)
    done = host.run("""cat node_modules/link web/node_modules/b.js; test ! -e build
                       echo agent >> web/node_modules/b.js; chmod 0 node_modules/a/index.js
                       rm -rf node_modules; git status --porcelain""",
                    *host.policy(f"workspace: {{mode: {mode}}}"))
    assert done.stdout == "host\nhost\n"
    assert changed(host) == []
    assert snapshot(host.checkout) == before
    assert host.run("cat node_modules/link web/node_modules/b.js").stdout == "host\nhost\n"


def test_the_shared_layer_is_reused_until_the_host_changes_it(user_host):
    modules(user_host)
    for _ in range(2):
        user_host.run("true")
    layers = parts(user_host, "shared")
    user_host.run("true")
    assert parts(user_host, "shared") == layers
    user_host.sh("echo new > new; mv new node_modules/a/index.js")
    assert user_host.run("cat node_modules/a/index.js").stdout == "new\n"
    assert user_host.run("cat node_modules/link", "--ref", "HEAD").stdout == "new\n"


def test_share_chooses_and_hide_prevails(user_host):
    modules(user_host)
    policy = user_host.policy(
        "workspace: {share: [.env.test, build/cache, node_modules], hide: ['*.pem']}")
    assert seen(user_host, *policy).keys() - MODULES.keys() == {
        ".env.test", "build/cache/x", "node_modules/a/index.js", "node_modules/link"}
    user_host.write(".env.test", "edited\n")
    assert user_host.run("cat .env.test", *policy).stdout == "edited\n"


def pretend_restart(host):
    """Rewrites the boot id wherever the store has recorded it."""
    with open("/proc/sys/kernel/random/boot_id", "rb") as file:
        boot = file.read().strip()
    for pattern in ("bases/*/*.json", "bases/*/*/ref", "sandboxes/*/layers/survey"):
        for path in host.state.glob(pattern):
            path.write_bytes(path.read_bytes().replace(boot, boot[::-1]))


@pytest.mark.parametrize("lost", [None, "files/src/0/1", "manifest"])
def test_after_a_restart_a_base_is_checked(user_host, lost):
    user_host.repo(MANY)
    user_host.run("echo new > new", "--name", "old")
    pretend_restart(user_host)
    if lost:
        path = parts(user_host, "full")[0] / lost
        path.write_bytes(path.read_bytes()[:100][2:].rjust(path.stat().st_size, b"\0"))
    assert seen(user_host) == not_ignored(user_host)
    done = user_host.exec("old", "cat new src/0/1", status=125 if lost else 0)
    assert "base" in done.stderr if lost else done.stdout == "new\n1\n"


@pytest.mark.parametrize("lost", [False, True])
def test_after_a_restart_lost_work_is_held(user_host, lost):
    user_host.repo()
    user_host.run("echo new > new", "--name", "old")
    pretend_restart(user_host)
    if lost:
        next(user_host.state.glob("sandboxes/*/layers/workspace/upper/new")).write_text("")
    user_host.redil("apply", "--check", "old", status=int(lost))
    user_host.exec("old", "touch other")
    user_host.redil("apply", "--check", "old", status=int(lost))


def with_mounts(host, setup, script):
    """Runs `script` as the user in a mount namespace that `setup` has prepared."""
    mapped = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
    become = (f"--reuid={host.uid} --regid={host.uid} --clear-groups" if host.uid else
              "--ambient-caps=-all --inh-caps=-all" if mapped else "")
    done = subprocess.run(
        ["unshare", "--mount", *mapped, "sh", "-ec",
         f'{setup}; exec setpriv {become} sh -ec "$0"', script],
        cwd=host.checkout, env={**host.env, "redil": host.program}, capture_output=True, text=True,
        timeout=PATIENCE_S)
    assert done.returncode == 0, done.stderr
    return done


def test_a_mount_below_the_checkout_is_pinned_like_any_folder(host):
    host.repo(MODULES)
    host.sh("mkdir data node_modules")
    done = with_mounts(host, "mount -t tmpfs none data; mount -t tmpfs none node_modules", """
        echo 1 > data/a; echo 2 > node_modules/b
        $redil run -- sh -c 'cat data/a node_modules/b; echo 3 > data/a'
        $redil diff --name-status last; cat data/a""")
    assert done.stdout == "1\n2\nM\tdata/a\n1\n"


def test_a_state_folder_on_an_overlay_falls_back_to_a_copy(host):
    host.repo(MANY)
    host.sh("cd ..; mkdir lower upper work merged")
    mount = ("mount -t overlay -o userxattr,lowerdir=../lower,upperdir=../upper,workdir=../work "
             "none ../merged")
    done = with_mounts(host, mount, """
        export REDIL_HOME=$PWD/../merged/state; $redil run -- true; rm src/0/1
        $redil run -- sh -ec 'git status --porcelain; rm src/0/2'
        $redil diff --name-status last; $redil purge last""")
    assert done.stdout == " D src/0/1\nD\tsrc/0/2\n"
    assert "is a copy" in done.stderr and "is a copy" not in host.run("true").stderr


def test_a_full_disk_leaves_the_cache_sound(host):
    host.repo(MANY)
    host.sh("mkdir ../small")
    done = with_mounts(host, "mount -t tmpfs -o size=2M none ../small", """
        export REDIL_HOME=$PWD/../small/state; $redil run --name kept -- touch new
        head -c 3M /dev/zero > large; $redil run -- echo ran || echo $?
        rm large; $redil run -- cat src/0/1; $redil diff --name-status kept""")
    assert done.stdout == "125\n1\nA\tnew\n"
    assert "No space left" in done.stderr and "REDIL_HOME" in done.stderr

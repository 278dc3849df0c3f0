"""What a workspace holds, for each kind of source."""

import os

import pytest

from checkouts import STATUS, base_of, changed, is_stored, not_ignored, parts, seen
from harness import snapshot

FILES = {"README": "hello\n", "src/main.c": "int x;\n", ".gitignore": "*.o\n.env\nbuild/\n"}


def test_holds_the_checkout_as_it_is_now(host):
    host.repo({**FILES, "gone": "1\n", "staged": "1\n"})
    host.sh("""mkdir build empty; echo kept > build/forced; git add -f build/forced
               git commit -qm forced; echo 2 > staged; git add staged; echo 3 > staged; rm gone
               echo new > new; chmod +x new; ln -s /nowhere link; mkfifo pipe
               echo x > main.o; echo x > build/out; touch -d 2001-01-01 README""")
    assert seen(host) == not_ignored(host)
    assert {"build/forced", "new", "link"} <= not_ignored(host).keys()
    script = f"{STATUS}; stat -c '%Y %a' README new; ls -d empty"
    assert host.run(script).stdout == host.sh(script)
    host.sh("git add -A")
    assert base_of(host) == {
        "url": None, "branch": "main", "commit": host.git("rev-parse", "HEAD").strip(),
        "tree": host.git("write-tree").strip(), "dirty": True}


def test_later_edits_on_the_host_do_not_reach_it(host):
    host.repo(FILES)
    box = host.create()
    host.sh("echo later >> README; rm -r src; git commit -qam later")
    assert host.exec(box, f"cat README src/main.c; {STATUS}").stdout == "hello\nint x;\n"
    later = host.git("rev-parse", "HEAD").strip()
    host.run(f"git cat-file -e {later}")
    host.exec(box, f"git cat-file -e {later}", status=1)


def test_an_ignored_env_file_is_mentioned_once(user_host):
    user_host.repo(FILES)
    assert ".env" not in user_host.run("true").stderr
    user_host.write(".env", "KEY=1\n")
    assert ".env is ignored" in user_host.run("test ! -e .env").stderr
    assert ".env" not in user_host.run("true").stderr


def test_rules_come_from_the_base_and_not_from_the_agent(user_host):
    user_host.repo({**FILES, "tracked.o": ""})
    user_host.sh("git add -f tracked.o; git commit -qm o; echo mine > .git/info/exclude")
    user_host.write(user_host.home / ".config/git/ignore", "global\n")
    user_host.run("""echo '*' > .gitignore; echo '*' > src/.gitignore; mkdir build; mkfifo pipe
                     touch src/new a.o mine global build/x GIT~1 .redil-move-1; git init -q sub
                     echo edit > tracked.o""")
    assert changed(user_host) == [
        "M\t.gitignore", "A\tsrc/.gitignore", "A\tsrc/new", "M\ttracked.o"]
    assert user_host.json("diff", "--json", "last")["ignored"] == [
        ".redil-move-1", "GIT~1", "a.o", "build/", "global", "mine", "pipe", "sub/.git/"]


def test_plain_folder(host):
    for path, content in {**FILES, "main.o": "x"}.items():
        host.write(path, content)
    assert host.run("ls -A; echo more >> README").stdout == ".gitignore\nREADME\nsrc\n"
    assert changed(host) == ["M\tREADME"]
    assert base_of(host)["commit"] is None
    assert "not a git repository" in host.run("true", "--ref", "HEAD", status=125).stderr
    assert "needs a commit" in host.run("true", "--pinned", status=125).stderr


def test_repository_with_no_commit(host):
    host.sh("git init -q -b trunk; echo a > a; echo b > b; git add a")
    script = f"{STATUS}; git add -A; git commit -qm first; git branch --show-current; git ls-files"
    assert host.run(script).stdout == "A  a\n?? b\ntrunk\na\nb\n"
    assert changed(host) == []


def test_ref_gives_that_commit_whatever_the_checkout_holds(host):
    host.repo({**FILES, "run": "#!/bin/sh\n"})
    host.sh("chmod +x run; ln -s README link; git add -A; git commit -qm more; git branch old")
    old = not_ignored(host)
    host.sh("git rm -qr src; git commit -qm less; echo dirty > README; echo new > new")
    assert seen(host, "--ref", "old") == old
    assert (base_of(host)["branch"], base_of(host)["dirty"]) == ("old", False)
    done = host.run(f"{STATUS}; git log -1 --format=%s; touch a.o b", "--ref", "HEAD~2")
    assert done.stdout == "first\n"
    assert changed(host) == ["A\tb"]
    assert base_of(host)["tree"] == host.git("rev-parse", "HEAD~2^{tree}").strip()


@pytest.mark.parametrize("ref", ["absent", "--all", "HEAD:README"])
def test_a_wrong_ref_runs_nothing(user_host, ref):
    user_host.repo()
    done = user_host.run("echo ran", f"--ref={ref}", status=125)
    assert not done.stdout and "--ref" in done.stderr
    assert user_host.json("ls", "--json") == []


@pytest.mark.parametrize("spoil", [
    "echo more >> README", "echo new > new", "chmod +x README", "rm README",
    "echo other > README; git add README; echo hello > README",
    "git init -q nested; touch nested/a"])
def test_pinned_refuses_a_dirty_checkout(user_host, spoil):
    user_host.repo({**FILES, ".gitignore": "node_modules\n"})
    user_host.write("node_modules/a/index.js", "")
    user_host.sh("touch README; mkdir empty")
    user_host.run("test ! -e node_modules", "--pinned")
    user_host.sh(spoil)
    assert "dirty" in user_host.run("true", "--pinned", status=125).stderr
    user_host.run("true", "--pinned", "--ref", "HEAD")


@pytest.mark.parametrize("mode", ["overlay", "copy"])
def test_read_only(host, mode):
    host.repo()
    policy = host.policy(f"workspace: {{mode: {mode}}}")
    done = host.run(f"{STATUS}; cat README; touch README", "--read-only", *policy, status=1)
    assert done.stdout == "hello\n" and "Read-only" in done.stderr
    host.run("touch README", *policy)


def test_url(host):
    host.repo(FILES)
    host.sh("git branch other; echo 2 > README; git commit -qam second; echo dirty > README")
    source = ("--workspace", f"file://{host.checkout}")
    box = host.create(*source, cwd=host.top)
    assert host.exec(box, f"pwd; cat README; {STATUS}; echo 3 > README").stdout == "/workspace\n2\n"
    assert changed(host, box) == ["M\tREADME"]
    assert base_of(host, box)["url"] == source[1]
    assert host.run("cat README", *source, "--ref", "other").stdout == "hello\n"
    assert not parts(host, "clone")
    assert "clone" in host.run("true", "--workspace", f"{source[1]}-not", status=125).stderr


def test_the_recorded_url_has_no_credentials(user_host):
    user_host.repo()
    user_host.git("remote", "add", "origin", "https://me:hunter2@example.com/a.git?token=hunter2")
    user_host.run("true")
    assert base_of(user_host)["url"] == "https://example.com/a.git"
    assert not is_stored(user_host, "hunter2") and is_stored(user_host, "example.com/a")


def test_copy_mode_sees_and_reports_the_same(host):
    host.repo({**FILES, **{f"many/{n}": f"{n}\n" for n in range(20)}})
    host.run("true")
    host.sh("rm -r src; echo file > src; rm many/3; echo 2 > README")
    policy = host.policy("workspace: {mode: copy}")
    assert seen(host, *policy) == not_ignored(host)
    assert parts(host, "delta")
    done = host.run("stat -f -c %T .; rm many/4; echo 3 > README; git add -A", *policy)
    assert "overlay" not in done.stdout and "overlay" in host.run("stat -f -c %T .").stdout
    host.run("rm many/4; echo 3 > README", *policy)
    assert changed(host) == ["M\tREADME", "D\tmany/4"]


def test_unreadable_files(user_host):
    user_host.repo(FILES)
    user_host.sh("mkdir data; touch data/x; chmod 0 data")
    assert "data" in user_host.run("test ! -e data").stderr
    user_host.sh("chmod 700 data")
    user_host.run("test -e data/x")
    for path in ("src", "README", ".gitignore"):
        user_host.sh(f"chmod 0 {path}")
        assert path in user_host.run("true", status=125).stderr
        user_host.sh(f"chmod 700 {path}")


def test_root_may_use_another_users_checkout(host):
    if not host.is_root:
        pytest.skip("only root can read it all")
    host.repo({**FILES, ".gitignore": "node_modules\n"})
    host.write("node_modules/a.js", "1\n")
    host.sh("chown -R 4321:4321 .; chmod -R go= .")
    before = snapshot(host.checkout, skip=())
    host.run("echo 2 >> node_modules/a.js; echo 2 >> README; git commit -qam more; git fsck")
    assert snapshot(host.checkout, skip=()) == before
    assert {os.lstat(path).st_uid for path in host.state.glob("bases/**/*")} == {0}


def test_a_state_folder_in_the_checkout_stays_out(user_host):
    user_host.repo()
    inside = {"REDIL_HOME": str(user_host.checkout / "state")}
    for _ in range(2):
        done = user_host.run("ls -A state 2>/dev/null || true", env=inside, status=None)
        assert not done.stdout and (done.returncode == 0 or "state folder" in done.stderr)


def test_a_huge_sparse_file_is_refused_unread(user_host):
    user_host.repo()
    box = user_host.create()
    assert "sparse" in user_host.exec(box, "truncate -s 9G hole").stderr
    assert "hole" in user_host.redil("diff", box, status=125).stderr
    user_host.exec(box, "truncate -s 9M hole")
    assert changed(user_host, box) == ["A\thole"]

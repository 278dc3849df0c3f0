"""redil sync: the checkout's later changes, merged into a sandbox."""

import pytest

from harness import snapshot

LINES = "".join(f"line {number}\n" for number in range(40))


def changed(host, box):
    return host.redil("diff", "--name-status", box).stdout.splitlines()


@pytest.mark.parametrize("stopped", [False, True])
def test_merges_and_moves_the_base(host, stopped):
    host.repo({"a": LINES, "gone": "", "folder/inner": "i\n", ".gitignore": ".env\n"})
    box = host.create()
    host.exec(box, "echo agent >> a; echo new > mine")
    if stopped:
        host.redil("stop", box)
    host.sh("""sed -i 1s/line/user/ a; rm -r gone folder; ln -s a folder; echo x > tool
               chmod +x tool; git add -A; git commit -qm second; echo secret > .env""")
    before = snapshot(host.checkout)
    host.redil("sync", box)
    assert snapshot(host.checkout) == before
    assert host.json("inspect", "--json", box)["state"] == ("stopped" if stopped else "running")
    shown = host.exec(box, "test -x tool; test ! -e gone; test ! -e .env; cat folder").stdout
    assert shown == LINES.replace("line", "user", 1) + "agent\n"
    assert changed(host, box) == ["M\ta", "A\tmine"]
    [event] = host.events(box, "sync")
    assert event["base"]["commit"] == host.git("rev-parse", "HEAD").strip()
    host.redil("apply", box)
    assert host.git("diff", "--numstat") == "1\t0\ta\n"


def test_conflict_changes_nothing(user_host):
    host = user_host
    host.repo({"a": "base\n", "b": "base\n"})
    box = host.create()
    host.exec(box, "echo agent | tee a clash")
    host.sh("mkdir clash; echo user | tee a b clash/inner")
    report = host.json("sync", "--json", box, status=1)
    assert [conflict["path"] for conflict in report["conflicts"]] == ["a", "clash/inner"]
    assert host.exec(box, "cat a b").stdout == "agent\nbase\n"
    assert changed(host, box) == ["M\ta", "A\tclash"] and not host.events(box, "sync")


def test_what_was_applied_is_common_ground(user_host):
    host = user_host
    host.repo({"a": "base\n", "b": "base\n", "c": "base\n", ".gitignore": ""})
    box = host.create()
    host.exec(box, "echo first | tee a b c made; echo made > .gitignore")
    host.redil("apply", box)
    host.exec(box, "echo agent > a")
    host.sh("echo user > b; git checkout -q c")
    host.redil("sync", box)
    assert host.exec(box, "cat a b c made").stdout == "agent\nuser\nbase\nfirst\n"
    assert changed(host, box) == ["M\ta"]
    host.redil("apply", box)
    assert host.sh("cat a b c") == "agent\nuser\nbase\n"


def test_hidden_files_stay_out(user_host):
    host = user_host
    host.repo({"secret/old": "s\n", "a": "a\n"})
    box = host.create(*host.policy("workspace: {hide: [secret]}"))
    host.sh("echo new | tee secret/old secret/new b")
    host.redil("sync", box)
    assert host.exec(box, "ls").stdout == "a\nb\n"


def test_removed_and_read_only_sandboxes_are_refused(user_host):
    host = user_host
    host.repo()
    host.run("true", "--read-only")
    assert "read-only" in host.redil("sync", "last", status=125).stderr
    host.run("true", "--rm")
    assert "was removed" in host.redil("sync", "last", status=125).stderr

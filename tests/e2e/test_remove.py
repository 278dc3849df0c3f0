"""redil rm and purge."""

import pytest

from harness import snapshot

LOCKED = "mkdir -p ~/shut/in; chmod 000 ~/shut/in ~/shut"


def folder_of(host, box="last"):
    return host.state / "sandboxes" / host.json("inspect", "--json", box)["id"]


def states(host):
    return {box["name"]: box["state"] for box in host.json("ls", "--json")}


def test_rm_destroys_the_layers_and_keeps_the_patch(host):
    host.repo({"a": "a\n", "b": "b\n"})
    host.run(f"echo new >> a; rm b; ln -s a c; {LOCKED}", "--name", "work")
    patch = host.redil("diff", "work").stdout
    folder = folder_of(host)
    host.redil("rm", "work")
    host.redil("rm", "work")
    assert not (folder / "layers").exists() and states(host) == {"work": "removed"}
    assert host.redil("diff", "work").stdout == (folder / "changes.patch").read_text() == patch
    assert len(host.events("work", "sandbox.remove")) == 1
    host.redil("verify", "work")
    host.exec("work", "true", status=125)
    host.redil("apply", "work")
    assert snapshot(host.checkout) == {"a": ("file", b"a\nnew\n"), "c": ("link", b"a")}


def test_run_rm_with_and_without_a_workspace(host):
    host.repo()
    host.run("echo new > a", "--rm")
    assert "+new" in host.redil("diff", "last").stdout
    host.run("touch ~/file", "--rm", "--no-workspace")
    host.run(LOCKED, "--rm", "--no-workspace")
    assert [box["state"] for box in host.json("ls", "--json")] == ["removed"] * 3
    assert not list(host.state.glob("sandboxes/*/layers"))


@pytest.mark.parametrize("command", ["rm", "purge"])
def test_running_sandbox_needs_force(user_host, command):
    host = user_host
    host.repo()
    host.create("--name", "busy")
    assert "--force" in host.redil(command, "busy", status=125).stderr
    assert states(host) == {"busy": "running"}
    host.redil(command, "--force", "busy")
    assert states(host) == ({"busy": "removed"} if command == "rm" else {})


def test_purge_leaves_no_trace_of_the_work(host):
    host.repo({"a": "the user's text\n"})
    host.run(f"echo \"the agent's text\" | tee b; {LOCKED}")
    host.redil("apply", "last")
    search = ("grep", "-rl", "'s text", host.state)
    assert host.call(*search, status=None).stdout
    host.redil("purge", "last")
    assert host.call(*search, status=1).stdout == "" and host.json("ls", "--json") == []


def test_labels_select(user_host):
    host = user_host
    for name, label in {"a": "team=x", "b": "team=x", "c": "team=y"}.items():
        host.run("true", "--no-workspace", "--name", name, "--label", label)
    host.redil("rm", status=125)
    host.redil("rm", "c", "--label", "team=x", status=125)
    assert len(host.json("rm", "--json", "--label", "team=x")) == 2
    assert states(host) == {"a": "removed", "b": "removed", "c": "stopped"}
    host.redil("purge", "--label", "team=x")
    assert "no sandbox 'missing'" in host.redil("purge", "missing", "c", status=125).stderr
    assert states(host) == {}


@pytest.mark.parametrize("damaged", ["sandbox.json", "workspace.json"])
def test_damaged_sandbox_is_kept_by_rm_and_destroyed_by_purge(host, damaged):
    host.repo()
    host.run(f"echo work > a; {LOCKED}", "--name", "broken")
    folder = folder_of(host)
    (folder / damaged).write_text("{")
    host.redil("rm", "broken", status=125)
    assert (folder / "layers").exists()
    host.redil("purge", "broken")
    assert not folder.exists()
    host.run("true", "--name", "broken")


def test_purge_of_a_half_made_sandbox(user_host):
    host = user_host
    half_made = host.state / "sandboxes" / ("ab" * 12)
    host.redil("ls")
    host.write(half_made / "layers/home/file", "")
    host.redil("purge", "abab")
    assert not half_made.exists()


def test_clean_test_gets_the_patch_and_nothing_else(user_host):
    host = user_host
    host.repo({".gitignore": "*.o\n", "gone": ""})
    host.run("echo new > a; touch stale.o; rm gone", "--test",
             "grep -q new a && test ! -e gone && test ! -e stale.o", status=1)
    host.redil("test", "--clean", "last")

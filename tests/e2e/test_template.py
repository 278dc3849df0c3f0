"""The host template: toolchains under HOME, --mount and --cache."""

import os
import subprocess

import pytest

from harness import snapshot

BARE = "--no-workspace"


def install(host, files):
    for path, text in files.items():
        host.write(host.home / path, text, mode=0o755)


def on_path(host, folder):
    return {"PATH": f"{host.home / folder}:{host.env['PATH']}"}


TOOLCHAINS = {
    "rustup": (".cargo/bin", {
        ".cargo/bin/rustup": "", ".cargo/bin/tool": '#!/bin/sh\ncat "$RUSTUP_HOME/part"',
        ".rustup/part": "works"}, ".cargo/credentials.toml"),
    "nvm": (".nvm/versions/node/v1/bin", {
        ".nvm/versions/node/v1/bin/tool": '#!/bin/sh\ncat "${0%/*}/../lib/node_modules/part"',
        ".nvm/versions/node/v1/lib/node_modules/part": "works"}, ".nvm/versions/node/v1/etc/npmrc"),
    "pyenv": (".pyenv/shims", {
        ".pyenv/shims/tool": '#!/bin/sh\ncat "$PYENV_ROOT/versions/part"',
        ".pyenv/libexec/pyenv": "", ".pyenv/.git/HEAD": "", ".pyenv/versions/part": "works"},
        ".pypirc"),
    "uv": (".local/bin", {
        ".local/bin/tool": "#!/bin/sh\ncat ~/.local/share/uv/python/part",
        ".local/share/uv/python/part": "works"}, ".local/share/uv/credentials/credentials.toml"),
    "a marker in HOME itself": ("bin", {
        "bin/tool": "#!/bin/sh\nprintf works", "pyvenv.cfg": ""}, ".netrc"),
}


@pytest.mark.parametrize("name", TOOLCHAINS)
def test_a_toolchain_works_without_its_credentials(host, name):
    folder, files, credential = TOOLCHAINS[name]
    install(host, {**files, credential: "canary"})
    host.home.chmod(0o700)
    script = f"tool; ! touch ~/{folder}/new; ! grep -r canary ~; touch ~/mine"
    assert host.run(script, BARE, env=on_path(host, folder)).stdout == "works"
    host.run("tool", BARE, status=127)


def test_a_linked_program_is_shown_alone(user_host):
    install(user_host, {"share/tool/run": "#!/bin/sh\nls ~/share/tool", "share/tool/token": "",
                        "bin/other": ""})
    (user_host.home / "bin/tool").symlink_to("../share/tool/run")
    (user_host.home / "bin/folder").symlink_to("../share/tool")
    assert user_host.run("tool", BARE, env=on_path(user_host, "bin")).stdout == "run\n"


def test_home_on_path_shows_nothing(user_host):
    install(user_host, {"secret": "canary"})
    assert user_host.run("ls -A ~", BARE, env=on_path(user_host, "")).stdout == ""


def test_a_later_path_does_not_widen_a_sandbox(user_host):
    install(user_host, {"bin/tool": "#!/bin/sh\n"})
    user_host.run("true", BARE)
    user_host.exec("last", "~/bin/tool", env=on_path(user_host, "bin"), status=127)
    user_host.run("~/bin/tool", BARE, env=on_path(user_host, "bin"))


def test_the_user_has_a_name_and_a_compiler(host):
    script = "id -un; getent passwd $(id -u) | cut -d: -f6; echo 'int main(){}' | cc -xc -; ./a.out"
    assert host.run(script, BARE).stdout == f"agent\n{host.home}\n"


def test_mounts_are_read_only(host):
    host.repo()
    data = host.write(host.top / "data/file", "in folder\n", mode=0o600).parent
    single = host.write(host.home / "single", "alone\n", mode=0o600)
    flags = ["--mount", f"{data}:/data", "--mount", str(single),
             "--mount", f"{data}:{host.checkout}/vendor"]
    script = """cat /data/file ~/single vendor/file
                for p in /data/file /data/new ~/single; do ! (echo x > $p); done"""
    done = host.run(script, *flags)
    assert done.stdout == "in folder\nalone\nin folder\n" and done.stderr.count("Read-only") == 3
    assert host.redil("diff", "last").stdout == ""


def test_a_mount_can_be_added_to_a_system_folder(host):
    tool = host.write(host.top / "tools/new-tool", "#!/bin/sh\necho ran", mode=0o755)
    flags = ["--mount", f"{tool.parent}:/opt/new/bin", "--mount", f"{tool}:/usr/local/bin/new-tool"]
    script = "new-tool; /opt/new/bin/new-tool; ! touch /opt/x; ls /usr/local/bin"
    listed = host.run(script, BARE, *flags).stdout.split()
    assert listed[:2] == ["ran", "ran"]
    assert sorted(listed[2:]) == sorted([*host.sh("ls /usr/local/bin").split(), "new-tool"])


@pytest.mark.skipif(os.geteuid() != 0, reason="putting files in a private /opt needs root")
@pytest.mark.parametrize("places", [["/opt/new"], ["/opt/ws/new"], ["/opt/other/a", "/opt/b"],
                                    ["/opt/other", "/opt/b"]])
def test_making_room_uncovers_nothing(host, places):
    host.repo({".gitignore": "ignored\n"})
    for path in (host.checkout / "ignored", host.home / "key"):
        host.write(path, "canary\n")
    data = host.write(host.top / "data/file", "mounted\n").parent
    uid = host.uid or 0
    script = f"""
        mount -t tmpfs -o mode=755,uid={uid} none /opt; mkdir /opt/other; echo shown > /opt/plain
        cp -a {host.home} /opt/home; cp -a {host.checkout} /opt/ws; cd /opt/ws
        HOME=/opt/home REDIL_HOME=/opt/state setpriv --reuid {uid} --regid {uid} --clear-groups "$@"
        grep -rh canary /opt/home /opt/ws/ignored"""
    inside = f"cat /opt/plain {'/file '.join(places)}/file; ! grep -r canary /opt; touch ~/w w"
    done = subprocess.run(["unshare", "-m", "sh", "-ec", script, "sh", host.program, "run",
                           *[f"--mount={data}:{place}" for place in places], "--", "sh", "-ec",
                           inside], env=host.env, capture_output=True, text=True, input="")
    assert done.stdout.split() == ["shown", *["mounted"] * len(places), "canary", "canary"], done


def test_hundreds_of_mounts(host):
    flags = [f"--mount={host.write(host.top / f'files/{n}', f'{n} ')}:/m/{'x' * 200}/{n:03}"
             for n in range(300)]
    assert host.run("cat /m/*/*", BARE, *flags).stdout.split() == [str(n) for n in range(300)]


def test_a_planted_link_does_not_redirect_a_mount(host):
    data = host.write(host.top / "data/file", "x").parent
    canary = host.write(host.top / "private/canary", "x").parent
    host.run(f"mv ~/a ~/moved; ln -s {canary} ~/a", BARE, "--mount", f"{data}:{host.home}/a/b")
    assert "link" in host.redil("start", "last", status=125).stderr
    assert [path.name for path in canary.iterdir()] == ["canary"]


def test_a_cache_is_copy_on_write_and_has_no_credentials(host):
    install(host, {".cargo/registry/crate": "cached\n", ".cargo/credentials.toml": "canary"})
    before = snapshot(host.home)
    script = "cd ~/.cargo; ls; cat registry/crate; echo new > registry/crate"
    assert host.run(script, BARE, "--cache", "cargo").stdout == "registry\ncached\n"
    assert host.exec("last", "cat ~/.cargo/registry/crate").stdout == "new\n"
    assert snapshot(host.home) == before
    host.run("test ! -e ~/.cargo", BARE)
    assert "no npm cache" in host.run("true", BARE, "--cache", "npm").stderr

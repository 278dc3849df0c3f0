"""Ways to compare what a sandbox sees with the checkout that it was made from."""

import io
import os
import tarfile

from harness import snapshot

STATUS = "git status --porcelain -uall"


def seen(host, *flags, **more):
    """The workspace of a new sandbox, in the form of harness.snapshot."""
    done = host.run("tar -c --hard-dereference --exclude=./.git .", *flags, text=False, **more)
    found = {}
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        for member in archive:
            name = os.path.normpath(member.name)
            if member.issym():
                found[name] = ("link", os.fsencode(member.linkname))
            elif member.isfile():
                kind = "executable" if member.mode & 0o100 else "file"
                found[name] = (kind, archive.extractfile(member).read())
    return found


def not_ignored(host):
    """What git takes for the checkout's files, in the same form."""
    listed = set(host.git("ls-files", "-z", "-co", "--exclude-standard").split("\0"))
    return {path: state for path, state in snapshot(host.checkout).items() if path in listed}


def base_of(host, box="last", **more):
    return host.json("inspect", "--json", box, **more)["base"]


def changed(host, box="last", **more):
    return host.redil("diff", "--name-status", box, **more).stdout.splitlines()


def parts(host, kind):
    """The cached folders of one kind, such as "full" or "delta"."""
    return sorted(path for path in host.state.glob(f"bases/*/{kind}-*") if path.is_dir())


def is_stored(host, text):
    """Whether any file in the state folder has this text."""
    return host.call("grep", "-rqF", text, host.state, status=None).returncode == 0

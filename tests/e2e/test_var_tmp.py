"""/var/tmp is private inside, and a checkout or a mount may still lie beneath it."""

import tempfile
from pathlib import Path


def test_a_checkout_beneath_it_is_shown_without_its_neighbours(host):
    with tempfile.TemporaryDirectory(prefix="redil-test-", dir="/var/tmp") as name:
        top = Path(name)
        host.write(top / "ws/file", "shown\n")
        host.write(top / "neighbour", "canary\n")
        host.own(top)
        done = host.run(f"cat file; ls ..; touch /var/tmp/{top.name}.new", cwd=top / "ws")
        assert done.stdout == "shown\nws\n"
        assert not Path(f"{top}.new").exists()


def test_a_mount_may_lie_beneath_it(host):
    source = host.write(host.top / "data", "shown\n")
    done = host.run("cat /var/tmp/data; touch /var/tmp/new", "--mount", f"{source}:/var/tmp/data")
    assert done.stdout == "shown\n"

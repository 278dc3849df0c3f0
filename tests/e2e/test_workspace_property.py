"""Seeded comparisons with git: ignore rules, and a cache that follows random edits.
REDIL_SEEDS=FIRST:LAST tries other seeds."""

import os
import random
import shutil

import pytest

from checkouts import STATUS, base_of, not_ignored, seen

FIRST_SEED, LAST_SEED = map(int, os.environ.get("REDIL_SEEDS", "1:1").split(":"))
SEEDS = range(FIRST_SEED, LAST_SEED + 1)
NAMES = ["a", "b", "ab", "a.c", "b.c", "a b", "a ", "#a", "!a", "[a]", "*", "A", "é", "a-", "a0"]
PIECES = ["a", "b", "ab", "*", "**", "?", "*.c", "a*", "*b", "[ab]", "[!a]", "[a-b].c", "a b",
          "a\\ ", "\\#a", "\\!a", "\\[a]", "\\*", "[[:upper:]]", "é", "[a", "a?*", "#a", "a\\"]


def random_rules(rng):
    lines = []
    for _ in range(rng.randint(1, 4)):
        body = "/".join(rng.choices(PIECES, k=rng.choice([1, 1, 1, 2, 2, 3])))
        lines.append(rng.choice(["", "", "!"]) + rng.choice(["", "", "/"]) + body +
                     rng.choice(["", "", "", "/", "  ", "\r", "//"]))
    return rng.choice(["", "", "\ufeff"]) + "\n".join(lines) + rng.choice(["", "\n"])


def random_files(rng, folder, depth):
    for name in rng.sample(NAMES[:5], 3) + rng.sample(NAMES[5:], 2):
        if depth and rng.random() < 0.4:
            yield from random_files(rng, f"{folder}/{name}", depth - 1)
        else:
            yield f"{folder}/{name}"


@pytest.mark.parametrize("seed", SEEDS)
def test_ignore_rules_agree_with_git(user_host, seed):
    rng = random.Random(seed)
    files = [path for case in range(60) for path in random_files(rng, f"case{case}", 2)]
    for folder in sorted({os.path.dirname(path) for path in files}):
        if "/" not in folder or rng.random() < 0.3:
            user_host.write(f"{folder}/.gitignore", random_rules(rng))
    user_host.sh("git init -q")
    box = user_host.create()
    before = not_ignored(user_host).keys()
    make = """xargs -0 sh -c 'for f; do [ -d "${f%/*}" ] || mkdir -p "${f%/*}"; :>"$f"; done' sh"""
    user_host.sh(make, input="\0".join(files))
    expected = not_ignored(user_host)
    assert 0.5 < len(expected.keys() - before) / len(files) < 0.9
    assert seen(user_host) == expected
    user_host.exec(box, make, input="\0".join(files))
    added = {change["path"] for change in user_host.json("diff", "--json", box)["changes"]}
    assert added == expected.keys() - before


def edit_at_random(host, rng):
    path = host.checkout.joinpath("t", *rng.choices(["a", "a.c", "a-", "b"], k=rng.randint(1, 3)))
    for above in reversed(path.parents[:-len(host.checkout.parts)]):
        if above.is_symlink() or above.is_file():
            above.unlink()
    action = rng.choice(["write", "write", "write", "link", "remove", "chmod", "rules", "git"])
    if action == "git":
        host.sh(rng.choice(["git add -A", "git add -f .", "git commit -qm x", "git reset -q",
                            "git rm -rq --cached t", "git stash -q", "git gc -q"]), status=None)
    elif action == "rules":
        host.write(path.parent / ".gitignore", rng.choice(["", "a", "*.c", "!a", "/b/", "a*"]))
    elif action == "chmod" and path.is_file() and not path.is_symlink():
        path.chmod(path.stat().st_mode ^ 0o111)
    else:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        host.write(path.parent / "b.keep", "")
        path.unlink(missing_ok=True)
        if action == "link":
            path.symlink_to("nowhere")
        elif action != "remove":
            host.write(path, f"{rng.randrange(10)}\n")


@pytest.mark.parametrize("seed", SEEDS)
def test_each_start_sees_the_checkout_as_git_does(user_host, seed):
    rng = random.Random(seed)
    user_host.repo({f"steady/{n}": f"{n}\n" for n in range(40)})
    for _ in range(20):
        for _ in range(rng.randint(1, 4)):
            edit_at_random(user_host, rng)
        assert seen(user_host, "--rm") == not_ignored(user_host)
        status = user_host.sh(STATUS, env={"GIT_OPTIONAL_LOCKS": "0"})
        assert user_host.run(f"{STATUS}; git fsck --no-dangling").stdout == status
        assert base_of(user_host)["dirty"] == bool(status)

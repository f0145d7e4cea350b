import os


async def test_odd_entries_in_path_and_odd_toolchains_are_harmless(repo, opened, home, tmp_path, monkeypatch):
    for name in (
        "closed/bin",
        "unlisted/bin",
        ".cargo/bin",
        "tools/bin",
        "tools/pkg",
        "tools/lib",
        "real/bin",
    ):
        (home / name).mkdir(parents=True)
    links = {"loop": "loop", "dangling": "absent", ".nvm": ".nvm", "tools/bin/loop": "loop"}
    links |= {"tools/bin/shut": home / "closed/bin/x", "tools/bin/tool": home / "real/bin/tool"}
    for name, target in links.items():
        (home / name).symlink_to(target)
    (home / "diary").write_text("private")
    for program in (home / "real/bin/tool", tmp_path / "bash", tmp_path / "bwrap"):
        program.write_text("#!/bin/sh\necho tool")
        program.chmod(0o755)
    repo.commit({".gitignore": "venv\n"})
    (repo.root / "venv").symlink_to(home / "closed/bin")
    in_home = ("closed", "closed/bin", "unlisted/bin", "loop", "loop/bin", "dangling", "diary", "diary/bin")
    odd = ["", ".", "bin", "/", "//bin", "/dev", "/run", "/proc/self/cwd", f"/{'x' * 300}/bin"]
    odd += [f"{home}/{name}" for name in (*in_home, "absent/../real/bin", "tools/bin")]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.pathsep.join([*odd, os.environ["PATH"]]))
    monkeypatch.setenv("JAVA_HOME", f"{home}/closed/bin")
    monkeypatch.setenv("GOROOT", f"{home}/loop")
    modes = {"closed": 0, "unlisted/bin": 0o100, ".cargo": 0, "tools/pkg": 0, "tools/lib": 0}
    for name, mode in modes.items():
        (home / name).chmod(mode)
    try:
        async with opened() as lanes:
            assert await lanes.output_of(f"tool; ! cat {home}/diary 2>/dev/null") == "tool\n"
    finally:
        for name in modes:
            (home / name).chmod(0o700)

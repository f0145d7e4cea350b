from pathlib import Path

from lanes.workspace.confinement.policy import AccessPolicy
from lanes.workspace.confinement.seatbelt import seatbelt_argv


def test_paths_stay_out_of_the_profile_and_inner_rules_come_last():
    odd = Path('/opt/") (allow default) ("')
    policy = AccessPolicy(
        {Path("/opt"): "read", odd: "none"}, links={}, home_links=(), hosts=(), network=False
    )
    _, _, profile, *parameters = seatbelt_argv(policy, [odd / "lane"])
    assert parameters == ["-DP0=/opt", f"-DP1={odd}", f"-DP2={odd}/lane", "--"]
    assert "allow default" not in profile and "(remote ip" not in profile
    rules = [next(line for line in profile.splitlines() if f'"P{index}"' in line) for index in range(3)]
    assert [rule.split()[0] for rule in rules] == ["(allow", "(deny", "(allow"]
    assert sorted(rules, key=profile.index) == rules

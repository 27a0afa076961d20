import memory_stress


def test_four_processes_that_are_killed_lose_no_write_and_revive_nothing(tmp_path):
    counts = memory_stress.killed(tmp_path / "agent.db", kills=40)
    assert counts["forgot"] > 10
    faults = ("crashes", "lost", "back", "markers left", "faults")
    assert {fault: counts[fault] for fault in faults} == dict.fromkeys(faults, 0)

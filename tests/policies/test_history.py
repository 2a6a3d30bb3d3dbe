from sandgym.policies.history import REMOVED, SHORTEST_OUTPUT, drop_oldest_output


def test_old_output_goes_then_the_newest_is_cut_and_the_prompt_and_replies_stay():
    messages = [{"role": "system", "content": "s" * 900}, {"role": "user", "content": "u" * 900}]
    for role in ("tool", "user", "tool", "tool", "user"):
        messages += [{"role": "assistant", "content": "a" * 900}, {"role": role, "content": "o" * 20_000}]
    stages = [messages]
    while shorter := drop_oldest_output(stages[-1]):
        stages.append(shorter)
    removed = [[message["content"] == REMOVED for message in stage[3::2]] for stage in stages]
    assert [sum(flags) for flags in removed[:5]] == [0, 2, 3, 4, 4]
    assert all(flags == sorted(flags, reverse=True) for flags in removed)
    assert len(stages[3][-1]["content"]) == 20_000
    assert 0 < len(stages[-1][-1]["content"]) <= SHORTEST_OUTPUT
    assert stages[-1][:3] + stages[-1][4::2] == messages[:3] + messages[4::2]

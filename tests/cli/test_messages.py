"""Messages in the command line's own words."""

from reweigh.cli.messages import in_command_words, listed


def test_advice_names_the_commands_own_options(run):
    result = run("ld50 - --dose d --response y --trials 100", stdin="d,y\n1,94\n2,80\n4,50\n8,20\n16,6\n")
    assert "falls with dose" in result.stdout
    assert "--falling" in result.stderr


def test_each_choice_of_an_option_loses_its_quotes():
    advice = "'by=1' is absent. Choose groups='new', 'typical' or 'average'."
    assert in_command_words(advice) == "'by=1' is absent. Choose --groups new, typical or average."


def test_only_commas_in_names_make_a_list_use_semicolons():
    assert listed(["a"] * 1006) == "a, a, a, a, a, a and 1,000 more"
    assert listed(["a, b", "c", "d"]) == "a, b; c and d"

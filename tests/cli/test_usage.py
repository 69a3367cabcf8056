import pytest


@pytest.mark.parametrize("command", ["", "apply", "learn", "demo", "run", "show"])
def test_help(cli, command):
    assert "Usage" in cli(f"{command} --help")


def test_a_missing_argument_is_named(cli):
    code, _, error = cli.run("apply dilation")
    assert code == 2 and "INPUT" in error.upper()

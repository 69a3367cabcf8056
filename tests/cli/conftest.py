import signal
import sys

import pytest

from stridewise.cli import main


class CommandLine:
    def __init__(self, monkeypatch, capsys):
        self._monkeypatch, self._capsys = monkeypatch, capsys

    def run(self, command):
        self._monkeypatch.setattr(sys, "argv", ["stridewise", *command.split()])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *self._capsys.readouterr()

    def __call__(self, command):
        code, out, error = self.run(command)
        assert (code, error) == (0, "")
        return out

    def refuses(self, command, cause):
        """With one line that names the cause."""
        code, _, error = self.run(command)
        assert code == 1 and error.count("\n") == 1 and cause in error, error


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *arguments: None)
    return CommandLine(monkeypatch, capsys)

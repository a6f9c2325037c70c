"""Runs a command that draws, and gives the figure that it saved."""

from unittest.mock import patch

from gtrans_plugin.cli import COMMANDS, parse_arguments

from .commands import words


def drawn_by(*parts):
    """The command runs in this process. It saves its figure as usual."""
    from matplotlib.figure import Figure

    args = parse_arguments(words(*parts)[1:])
    with patch.object(Figure, "savefig", autospec=True, side_effect=Figure.savefig) as save:
        COMMANDS[args.command].run(args)
    save.assert_called_once()
    assert args.plot.stat().st_size > 1000
    return save.call_args.args[0]


def curves(axes):
    """Each line's points, by its name in the legend."""
    names = [text.get_text() for text in axes.get_legend().get_texts()]
    return {
        name: dict(zip(line.get_xdata(), line.get_ydata(), strict=True))
        for name, line in zip(names, axes.get_lines(), strict=True)
    }

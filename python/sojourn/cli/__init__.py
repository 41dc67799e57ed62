"""The `sojourn` command: a thin layer over the Python interface."""

from __future__ import annotations

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from sojourn._core import __version__
from sojourn.cli import decode, demo, fit, predict, simulate
from sojourn.cli.output import Exit, tell
from sojourn.cli.wording import in_options
from sojourn.cli.words import UsageError
from sojourn.errors import DataError, FitWarning, ModelError

_COMMANDS = {"fit": fit, "decode": decode, "predict": predict, "simulate": simulate, "demo": demo}
_CLOSING = """\
Start with `sojourn demo`. Each command has its own --help, with examples.

exit codes:
  0  done
  1  a file, the data or the model is at fault
  2  the options are at fault
  3  the fit did not converge; it is still printed and saved"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if "required: FI" in message:  # An option that takes several words may have taken it.
            message += ", before the options"
        raise UsageError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def _parser() -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    parser = _Parser(
        prog="sojourn",
        description="Fit multistate and hidden Markov models to a table, and predict from them.",
        epilog=_CLOSING,
        formatter_class=layout,
    )
    parser.add_argument("--version", action="version", version=f"sojourn {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=module.PURPOSE,
            description=f"{module.PURPOSE[0].upper()}{module.PURPOSE[1:]}.",
            usage=f"sojourn {name} {module.USAGE}",
            prog=f"sojourn {name}",
            epilog=f"examples:\n{module.EXAMPLES}",
            formatter_class=layout,
            allow_abbrev=False,
        )
        module.add_options(command)
        command.add_argument("--json", action="store_true", help="print JSON, for programs")
    return parser


def _run(arguments: Sequence[str] | None) -> Exit:
    parser = _parser()
    args, strays = parser.parse_known_args(arguments)
    if strays:
        asked = f"sojourn {args.command}" if args.command else "sojourn"
        raise UsageError(f"Not understood: {' '.join(strays)}. See `{asked} --help`.")
    if args.command is None:
        parser.print_help()
        return Exit.USAGE
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)  # The diagnosis says the same.
        warnings.showwarning = lambda message, *_, **__: tell("warning", in_options(str(message)))
        code: Exit = _COMMANDS[args.command].run(args)
    sys.stdout.flush()
    return code


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, by default that of `sys.argv`, and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run(arguments)
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.CLOSED_PIPE
    except UsageError as error:
        tell("error", str(error))
        return Exit.USAGE
    except (DataError, ModelError, ModuleNotFoundError) as error:
        tell("error", in_options(str(error)))
    except MemoryError:
        tell("error", "There is not enough memory for this.")
    except OSError as error:
        tell("error", f"{error.filename}: {error.strerror}." if error.filename else str(error))
    return Exit.FAILED

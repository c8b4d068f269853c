"""The entry point: finds a command, runs it, and reports errors with an exit status.

The command `a-b` is the function `a_b`. For a step, that is in the module `pyaccent.steps.a_b`;
other commands are listed in `COMMANDS`. A command's module is imported only when it runs.
"""

from __future__ import annotations

import gc
import importlib
import os
import signal
import sys
from collections.abc import Callable, Sequence

from pyaccent.errors import PyaccentError, UsageError
from pyaccent.log import log_to_terminal, logger
from pyaccent.version import VERSION

_STEPS_DIRECTORY = os.path.join(os.path.dirname(os.path.dirname(__file__)), "steps")

_KALDI_TOOLS = "Kaldi's programs, with Kaldi's arguments"
_RECIPE_INTERNALS = "Used internally by run.sh"

# The module of each command that is not a step, by group.
COMMANDS = {
    "Main commands": {
        "train": "cli.accent",
        "classify": "cli.classify",
        "evaluate": "cli.evaluate",
        "adapt": "cli.adapt",
        "transcribe": "cli.transcribe",
        "diarise": "cli.diarise",
        "align": "cli.align",
        "inspect": "cli.inspect",
        "compare": "cli.compare",
        "init": "cli.init",
    },
    _KALDI_TOOLS: {
        "copy-feats": "cli.table_tools",
        "feat-to-len": "cli.table_tools",
        "compute-plp-feats": "cli.audio_tools",
        "compute-mfcc-feats": "cli.audio_tools",
        "compute-fbank-feats": "cli.audio_tools",
        "compute-kaldi-pitch-feats": "cli.audio_tools",
        "compute-cmvn-stats": "cli.feature_tools",
        "apply-cmvn": "cli.feature_tools",
        "add-deltas": "cli.feature_tools",
        "add-deltas-sdc": "cli.feature_tools",
        "transform-feats": "cli.feature_tools",
        "gmm-global-acc-stats": "cli.gmm_tools",
        "gmm-global-get-frame-likes": "cli.gmm_tools",
        "ali-to-phones": "cli.alignment_tools",
        "gmm-latgen-faster": "cli.decoding_tools",
        "lattice-mbr-decode": "cli.decoding_tools",
        "compute-wer": "cli.scoring_tools",
    },
    _RECIPE_INTERNALS: {
        "hold-lock": "cli.stages",
        "check-lang-inputs": "cli.check_lang_inputs",
        "begin-run": "cli.stages",
        "select-current-systems": "cli.stages",
    },
}

_INTRODUCTION = """\
usage: pyaccent COMMAND [--option value]... ARGUMENT...

Accent classification and speech recognition for accented English, with a Kaldi-style recipe.
For the arguments and options of a command, run: pyaccent COMMAND --help

Use a trained model (INPUT is an audio file, a directory, a list or table of paths, or scp:FILE):
  pyaccent classify MODEL INPUT...         print the predicted accent of each recording
  pyaccent transcribe MODEL INPUT...       print the speakers, accents and words of each recording
  pyaccent diarise INPUT...                print who spoke when, as RTTM; it needs no model
  pyaccent align MODEL_DIR AUDIO TEXT      print the times of a transcript's words or phones

Train a model (CORPUS is a directory with a subdirectory for each accent, or a CSV or TSV table):
  pyaccent train CORPUS MODEL_DIR          train an accent classifier
  pyaccent adapt WHISPER CORPUS MODEL_DIR  adapt a Whisper model to transcribed speech
  pyaccent evaluate MODEL CORPUS           measure a recogniser's WER, or a classifier's accuracy

Run experiments:
  pyaccent init DIR                        create a recipe in DIR: run.sh, conf/, steps/ and more
  pyaccent compare A B                     compare the settings and results of two experiments
  pyaccent inspect FILE_OR_DIR             summarise an archive, a model or a data directory
"""
_STEPS_TITLE = "Steps of the recipe (steps/train_mono.sh runs train-mono, and so on)"
_HELP_WIDTH = 100
_SIGNAL_RESEND_DELAY_SECONDS = 0.01

# Options that the recipe passes to every parallel step, with the values that are the defaults.
_DEFAULT_JOB_OPTIONS = {"--nj": "0", "--cmd": ""}


def main() -> None:
    # pyaccent runs its own thread pools. OpenBLAS would start idle threads when NumPy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Freeing one large block raises glibc's mmap threshold. It then reuses such blocks, instead of
    # mapping and unmapping memory for every utterance.
    bytes(30 << 20)
    # SystemExit unwinds the stack, so that staging directories and jobs are cleaned up.
    signal.signal(signal.SIGTERM, lambda signal_number, _: sys.exit(128 + signal_number))
    sys.unraisablehook = _resend_ignored_signal
    # Results are UTF-8 in every locale, as the files of --output-dir are.
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    gc.set_threshold(100_000)  # collecting during imports, and at exit, only slows a short command
    status = run_command(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def _resend_ignored_signal(unraisable: sys.UnraisableHookArgs) -> None:
    """Send SIGTERM or SIGINT again if its exception was raised in a finaliser, and so ignored."""
    signal_numbers: dict[type, int] = {SystemExit: signal.SIGTERM, KeyboardInterrupt: signal.SIGINT}
    if unraisable.exc_type not in signal_numbers:
        sys.__unraisablehook__(unraisable)
        return
    import threading

    arguments = os.getpid(), signal_numbers[unraisable.exc_type]
    threading.Timer(_SIGNAL_RESEND_DELAY_SECONDS, os.kill, arguments).start()


def run_command(argv: Sequence[str]) -> int:
    """Run the command `argv[0]` with the arguments `argv[1:]`, and return its exit status."""
    log_to_terminal()
    try:
        status = _dispatch_command(argv)
        sys.stdout.flush()
        return status
    except PyaccentError as error:
        logger.error("%s", error)
        return error.exit_status
    except BrokenPipeError:  # the reader, such as head, has closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        source = error.filename or argv[0]
        logger.error("%s: %s. Fix the cause and rerun the command.", source, error.strerror)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _dispatch_command(argv: Sequence[str]) -> int:
    if not argv or argv[0] in ("-h", "--help", "help"):
        print(_format_help(), file=sys.stdout if argv else sys.stderr)
        return 0 if argv else UsageError.exit_status
    name, *arguments = argv
    if name == "--version":
        print("pyaccent", VERSION)
        return 0
    function = find_command(name)
    from pyaccent.cli.parser import parse_arguments
    from pyaccent.runtime.command_line import join_shell_words, set_current_command

    script_path = os.environ.pop("PYACCENT_CALLED_AS", "")  # set by utils/run_step.sh
    program = [_shorten_script_path(script_path)] if script_path else ["pyaccent", name]
    command_line = join_shell_words([*program, *_remove_default_job_options(arguments)])
    if script_path and os.environ.get("PYACCENT_STAGE") and name not in COMMANDS[_RECIPE_INTERNALS]:
        print(command_line, file=sys.stderr, flush=True)
    is_step = _find_step_module(name) is not None
    prog = script_path or f"pyaccent {name}"
    keyword_arguments = parse_arguments(function, prog, arguments, is_step)
    # A command such as `train` runs many steps, and each of those logs its own command line.
    with set_current_command(command_line if is_step else ""):
        return function(**keyword_arguments) or 0


def _shorten_script_path(script_path: str) -> str:
    """Return `script_path`, relative to the current directory if it is below it."""
    from pathlib import Path

    path = Path(script_path)
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return str(path) if len(path.parts) > 1 else f"./{path}"


def _remove_default_job_options(arguments: Sequence[str]) -> list[str]:
    """Return `arguments` without `--nj 0` and `--cmd ''`, unless they may override other values."""
    words = list(arguments)
    for option, default in _DEFAULT_JOB_OPTIONS.items():
        option_count = words.index("--") if "--" in words else len(words)
        names = [word.partition("=")[0] for word in words[:option_count]]
        if names.count(option) != 1 or "--config" in names:
            continue
        index = names.index(option)
        if words[index] == f"{option}={default}":
            del words[index]
        elif words[index : index + 2] == [option, default]:
            del words[index : index + 2]
    return words


def find_command(name: str) -> Callable[..., int | None]:
    """Import and return the function of the command `name`. Raise UsageError if there is none."""
    modules = {command: module for group in COMMANDS.values() for command, module in group.items()}
    module = modules.get(name) or _find_step_module(name)
    if not module:
        import difflib

        matches = difflib.get_close_matches(name, list_commands(), 1)
        suggestion = f" Did you mean {matches[0]}?" if matches else ""
        raise UsageError(f"there is no command '{name}'.{suggestion} See: pyaccent --help")
    return getattr(importlib.import_module(f"pyaccent.{module}"), name.replace("-", "_"))


def _find_step_module(name: str) -> str | None:
    """Return the module of the step command `name`, relative to `pyaccent`, or None."""
    stem = name.replace("-", "_")
    is_command_name = stem.isidentifier() and "_" not in name and not stem.startswith("_")
    if is_command_name and os.path.isfile(os.path.join(_STEPS_DIRECTORY, f"{stem}.py")):
        return f"steps.{stem}"
    return None


def list_step_commands() -> list[str]:
    """Return the sorted names of the step commands, without importing their modules."""
    file_names = os.listdir(_STEPS_DIRECTORY)
    stems = [name.removesuffix(".py") for name in file_names if name.endswith(".py")]
    return sorted(stem.replace("_", "-") for stem in stems if not stem.startswith("_"))


def list_commands() -> list[str]:
    """Return the names of all commands, steps included."""
    return [name for group in COMMANDS.values() for name in group] + list_step_commands()


def _format_help() -> str:
    import textwrap

    names_by_title = {
        _KALDI_TOOLS: list(COMMANDS[_KALDI_TOOLS]),
        _STEPS_TITLE: list_step_commands(),
        _RECIPE_INTERNALS: list(COMMANDS[_RECIPE_INTERNALS]),
    }
    sections = [_INTRODUCTION]
    for title, names in names_by_title.items():
        paragraph = textwrap.fill(", ".join(names), _HELP_WIDTH - 2, break_on_hyphens=False)
        sections.append(f"{title}:\n{textwrap.indent(paragraph, '  ')}\n")
    return "\n".join(sections).rstrip()

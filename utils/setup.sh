#!/usr/bin/env bash
# Installs the system programs, and makes .venv with the locked versions. Quick once that is done.
# Usage: utils/setup.sh [--dev] [--python-only]
#   --dev          add the test and lint tools, and sox
#   --python-only  do not ask for espeak-ng
# Set PYTHON to choose the interpreter, which must be 3.11 or later.
# A recipe from pyaccent init gets no .venv, only the packages that its installation lacks.
set -euo pipefail
root=$(cd -P "$(dirname "$0")/.." && pwd)
venv=$root/.venv
lock=runtime
programs=espeak-ng
severity=error

exit_with_error() {
  echo "$severity: $*" >&2
  exit 1
}

for option in "$@"; do
  case $option in
    --dev) lock=dev ;;
    --python-only) programs= ;;
    *) sed -n '2,7s/^# //p' "$0" >&2 && exit 2 ;;
  esac
done

# Arguments: what is missing, then the packages that give it for apt, dnf and Homebrew.
install_packages() {
  local line as_root=(sh)
  if command -v apt-get >/dev/null; then
    line="apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $2"
  elif command -v dnf >/dev/null; then
    line="dnf install -y -q $3"
  elif command -v brew >/dev/null && [ -n "$4" ]; then
    bash -c "brew install $4" >&2
    return
  else
    exit_with_error "install $1 (on macOS: with xcode-select --install, and Homebrew), then start again."
  fi
  if [ "$(id -u)" != 0 ]; then
    as_root=(sudo -n sh)
    sudo -n true 2>/dev/null ||
      exit_with_error "pyaccent needs $1. Run this line, then start again:"$'\n'"  sudo sh -c '$line'"
  fi
  echo "Installing $1." >&2
  "${as_root[@]}" -c "$line" >/dev/null
}

find_python() {
  local name
  for name in ${PYTHON:+"$PYTHON"} python3 python3.13 python3.12 python3.11; do
    if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$name"
      return
    fi
  done
  exit_with_error "pyaccent needs Python 3.11 or later. Install one, and name it in PYTHON if it is not python3."
}

pip() { "$python" -m pip "$@" --quiet --disable-pip-version-check --no-deps >&2; }

require_compiler() {
  local probe='import ensurepip, os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")'
  command -v c++ >/dev/null || install_packages "a C++ compiler, for KenLM" "g++ make" "gcc-c++ make" ""
  if ! "$python" -c "$probe" 2>/dev/null; then
    install_packages "Python's venv module and headers" "python3-venv python3-dev" python3-devel python
  fi
}

# Arguments: a pattern for the names of the locked packages to install, then options for pip.
install_locked() {
  local kenlm
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  grep -E "^($1)==" "$root/requirements/$lock.txt" | grep -v '^kenlm==' >"$scratch/others.txt"
  shift
  pip install "$@" -r "$scratch/others.txt"
  kenlm=$(grep '^kenlm==' "$root/requirements/$lock.txt")
  if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 13))' && ! "$python" -c 'import kenlm' 2>/dev/null; then
    # The C++ that KenLM ships for its Python module predates Python 3.13, so it is generated again.
    pip download --no-binary kenlm --dest "$scratch" "$kenlm"
    tar -xzf "$scratch"/kenlm-*.tar.gz -C "$scratch" --strip-components 1
    "$python" -m cython --cplus -3 "$scratch/python/kenlm.pyx" >/dev/null 2>&1
    kenlm=$scratch
  fi
  pip install "$@" "$kenlm"
}

# Only the tests need sox. Elsewhere, the importer asks for it when it writes sox pipes.
packages=("$programs" "$programs" "$programs")
if [ -n "$programs" ] && [ $lock = dev ]; then
  programs+=" sox"
  packages=("$programs libsox-fmt-mp3" "$programs" "$programs")
fi
missing=
for program in $programs; do
  command -v "$program" >/dev/null || missing="${missing:+$missing and }$program"
done
if [ -n "$missing" ]; then
  packages=("$missing" "${packages[@]}")
  if [ ! -d "$root/.bin" ]; then
    install_packages "${packages[@]}"
  elif ! (severity=warning && install_packages "${packages[@]}"); then
    echo "Continuing without it. Only the demo, and words that the lexicon lacks, need espeak-ng." >&2
  fi
fi
# The partitioner learns to reject music from these tracks. The recipe runs without them too.
if [ -n "$programs" ] && [ ! -d /usr/share/asterisk/moh ] && command -v apt-get >/dev/null; then
  (install_packages "some music" asterisk-moh-opsound-wav "" "") 2>/dev/null || true
fi

if [ -d "$root/.bin" ]; then
  python=$root/.bin/python lock=runtime
  "$python" -P -c 'import pyaccent' 2>/dev/null ||
    exit_with_error "the installation that created this recipe no longer exists. Run: pyaccent init $(printf %q "$root")"
  # Install the extra `recipe` now, so that no step fails for lack of it hours into a run.
  if [ -n "$programs" ] && ! "$python" -c 'import kenlm, num2words' 2>/dev/null; then
    "$python" -c 'import pip' 2>/dev/null ||
      exit_with_error "the recipe needs kenlm and num2words. Install pyaccent again, with its extra [recipe]."
    require_compiler
    echo "Installing KenLM and num2words in $root/.packages. This happens once, and takes a few minutes." >&2
    install_locked 'cython|docopt|num2words' --upgrade --target "$root/.packages"
  fi
  exit 0
fi

# The stamp holds the checkout's path, because an environment does not survive a move.
stamp="$root $(cat "$root/pyproject.toml" "$root"/requirements/*.txt | cksum)"
if [ -x "$venv/bin/python" ] && grep -qsxF -e "$lock $stamp" -e "dev $stamp" "$venv/installed"; then
  exit 0
fi

python=$(find_python)
require_compiler

echo "Setting up $venv. This happens once, and takes a few minutes while KenLM compiles." >&2
if [ -f "$venv/installed" ] && ! { grep -qF " $root " "$venv/installed" && [ -x "$venv/bin/python" ]; }; then
  "$python" -m venv --clear "$venv"
elif [ ! -x "$venv/bin/python" ]; then
  "$python" -m venv "$venv"
fi
python=$venv/bin/python
"$python" -c 'import pip' 2>/dev/null || "$python" -m ensurepip >&2
install_locked '.*'
pip install -e "$root"
"$python" -m compileall -q "$root/pyaccent"
"$python" -m pyaccent.cli.warm_up
echo "$lock $stamp" >"$venv/installed"

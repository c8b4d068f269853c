"""Match the names in a file of hypotheses to a corpus's utterances, by id or by audio path."""

from __future__ import annotations

import itertools
import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from pyaccent.corpora.hypotheses import HypothesisEntry
from pyaccent.data.directory import DataDir, Table
from pyaccent.data.ids import unescape_id
from pyaccent.errors import PyaccentError
from pyaccent.io.audio import AUDIO_SUFFIXES
from pyaccent.io.streams import is_plain_path

_PathComponents = tuple[str, ...]


def match_hypotheses(
    entries: Sequence[HypothesisEntry], data: DataDir
) -> tuple[Table, list[HypothesisEntry]]:
    """Return the text of each matched utterance id of `data`, and the unmatched `entries`.

    A name matches an utterance id, or else the last components of an audio file's path, without
    its extension. Those components must belong to only one utterance and only one name.
    """
    entries_by_name: dict[str, HypothesisEntry] = {}
    for entry in entries:
        _add_entry(entries_by_name, entry.name, entry)
    other_names = [name for name in entries_by_name if name not in data.utt2spk]
    path_matches = _match_paths(other_names, data) if other_names else {}
    entries_by_utterance: dict[str, HypothesisEntry] = {}
    unmatched_entries = []
    for name, entry in entries_by_name.items():
        if utterance_id := name if name in data.utt2spk else path_matches.get(name):
            _add_entry(entries_by_utterance, utterance_id, entry)
        else:
            unmatched_entries.append(entry)
    return {key: entry.text for key, entry in entries_by_utterance.items()}, unmatched_entries


def _add_entry(entries: dict[str, HypothesisEntry], key: str, entry: HypothesisEntry) -> None:
    """Store `entry` under `key`. Raise PyaccentError if `key` already has another text."""
    first_entry = entries.setdefault(key, entry)
    if first_entry.text.split() != entry.text.split():
        raise PyaccentError(
            f"{entry.location}: '{key}' has another hypothesis at {first_entry.location}. Give "
            "each utterance one line, which starts with its id or path."
        )


def _match_paths(names: Iterable[str], data: DataDir) -> Table:
    """Return the utterance id for each of `names` that identifies one utterance's audio file."""
    utterances_by_suffix = defaultdict[_PathComponents, set[str]](set)
    for utterance_id, path in _iter_audio_paths(data):
        for suffix in _list_path_suffixes(path):
            utterances_by_suffix[suffix].add(utterance_id)
    suffixes_by_name = {name: _list_path_suffixes(name) for name in names}
    name_counts = Counter(itertools.chain.from_iterable(suffixes_by_name.values()))
    matches = {}
    for name, suffixes in suffixes_by_name.items():
        longest_suffix = next(filter(utterances_by_suffix.__contains__, suffixes), None)
        if longest_suffix is None or len(utterances_by_suffix[longest_suffix]) > 1:
            continue
        is_whole_name = longest_suffix == suffixes[0]
        if is_whole_name or name_counts[longest_suffix] == 1:
            (matches[name],) = utterances_by_suffix[longest_suffix]
    return matches


def _iter_audio_paths(data: DataDir) -> Iterator[tuple[str, str]]:
    """Yield each utterance id with its names as a file: any audio path, and the id itself."""
    for utterance_id in data.utt2spk:
        rxfilename = data.get_table("wav.scp").get(data.get_recording_id(utterance_id))
        if rxfilename and is_plain_path(rxfilename):
            yield utterance_id, os.path.abspath(rxfilename)
        yield utterance_id, utterance_id


def _list_path_suffixes(path: str) -> list[_PathComponents]:
    """Return the last N components of `path`, without an audio extension, by decreasing N."""
    path = unicodedata.normalize("NFC", unescape_id(path)).replace("\\", "/")
    stem, extension = os.path.splitext(path)
    if extension.lower() in AUDIO_SUFFIXES:
        path = stem
    components = [component for component in path.split("/") if component not in ("", ".")]
    return [tuple(components[start:]) for start in range(len(components))]

"""Names of the files that the accent steps write and the reports read."""

from __future__ import annotations

AUDIT_FILE = "audit.json"

CLIPS_FILE = "clips.json"

MMI_PROGRESS_FILE = "progress.tsv"

"""The options of Kaldi's scripts that steps accept besides their own."""

# Kaldi's name for an option, and the step's. It applies to every step that has the second.
OPTION_ALIASES = {
    "--acwt": "--acoustic-scale",
    "--num-iters": "--iters",
    "--totgauss": "--gaussians",
}

_NO_COUNTERPART = "this step has no such setting"

# The options of Kaldi's script of the same name that a step ignores. Each has the reason, for a
# warning; an option that cannot change the result has none.
IGNORED_OPTIONS_BY_STEP = {
    "train_mono": {
        "--stage": "",  # an interrupted step resumes by itself
        "--boost-silence": "silence is not boosted; --silence-gaussians sets its size",
        "--cmvn-opts": "monophones always use per-speaker mean and variance normalisation",
        "--norm-vars": "monophones always use per-speaker mean and variance normalisation",
        "--delta-opts": "monophones always use deltas of order 2",
        "--careful": _NO_COUNTERPART,
        "--initial-beam": _NO_COUNTERPART,
        "--max-iter-inc": _NO_COUNTERPART,
        "--power": _NO_COUNTERPART,
        "--realign-iters": _NO_COUNTERPART,
        "--regular-beam": _NO_COUNTERPART,
        "--retry-beam": _NO_COUNTERPART,
        "--scale-opts": _NO_COUNTERPART,
    },
    "train_map": {"--stage": ""},
    "train_mmi": {
        "--stage": "",
        "--cancel": _NO_COUNTERPART,
        "--drop-frames": "steps/make_denlats.sh adds the reference to each lattice instead",
        "--weight-tau": _NO_COUNTERPART,
    },
    "make_denlats": {
        "--max-mem": "",
        "--num-threads": "",
        "--parallel-opts": "",
        "--sub-split": "",
        "--transform-dir": "the transforms of <model-dir> are used; give the alignment directory",
    },
}

import itertools

import numpy as np

from pyaccent.gmm.moments import compute_moments
from pyaccent.tree.build import TreeRoot, TreeStats, build_triphone_tree, cluster_phones
from pyaccent.tree.model import ContextDependency

PHONES = range(1, 7)
PHONE_SETS = [[phone] for phone in PHONES]
ROOTS = [TreeRoot(phones, 2) for phones in PHONE_SETS]


def make_stats(rare_count=40) -> TreeStats:
    """Return statistics in which phones 1 to 3 are similar, and so are phones 4 to 6.

    Phone 1 changes after any of 4 to 6. Phone 2 changes before phone 6, which occurs `rare_count`
    times.
    """
    rng = np.random.default_rng(0)
    event_list = []
    for left, centre, right, pdf_class in itertools.product(PHONES, PHONES, PHONES, (0, 1)):
        is_rare = (centre, right) == (2, 6)
        count = rare_count * ((left, pdf_class) == (1, 0)) if is_rare else 20
        event_list += [(left, centre, right, pdf_class)] * count
    events = np.array(event_list)
    left, centre, right, _ = events.T
    means = 5 * (centre > 3) + 3 * ((centre == 1) & (left > 3)) + 4 * ((centre == 2) & (right == 6))
    return TreeStats.from_events(
        events, compute_moments(rng.normal(means[:, None], 1, (len(events), 2)))
    )


def find_first_state_pdfs(tree: ContextDependency, contexts):
    return tree.find_pdfs(np.array(contexts), np.zeros(len(contexts), int)).tolist()


def test_similar_phones_form_a_question():
    assert [4, 5, 6] in cluster_phones(make_stats(), PHONE_SETS)


def test_the_first_splits_are_the_true_context_effects():
    stats = make_stats()
    tree = build_triphone_tree(
        stats, ROOTS, cluster_phones(stats, PHONE_SETS), max_leaves=8, min_count=30
    )
    assert tree.num_pdfs == 8
    pdf_ids = find_first_state_pdfs(tree, [(left, 1, 2) for left in PHONES])
    assert pdf_ids == [pdf_ids[0]] * 3 + [pdf_ids[3]] * 3
    assert pdf_ids[0] != pdf_ids[3]
    assert len(set(find_first_state_pdfs(tree, [(1, 2, 6), (1, 2, 5)]))) == 2


def test_a_rare_context_stays_tied():
    stats = make_stats(rare_count=20)
    tree = build_triphone_tree(stats, ROOTS, PHONE_SETS, max_leaves=500, min_count=30)
    assert stats.sum_by_pdf(tree)[:, -1].min() >= 30
    assert tree.num_pdfs > 100

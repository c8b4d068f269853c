"""The phonetic decision tree, its lookup, and Kaldi's `tree` file format.

As in Kaldi, an *event* is a phone context followed by a pdf class. A node's *key* says which of
them it tests: a position in the context, or `PDF_CLASS_KEY`.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from io import BufferedReader

import numpy as np

from pyaccent.arrays import Ints, Mask
from pyaccent.errors import PyaccentError
from pyaccent.io.fields import FieldReader, encode_fields
from pyaccent.io.records import BINARY_MARKER

MAX_PHONES = 1 << 14
PDF_CLASS_KEY = -1

_MAX_PDFS = 1 << 20
_MAX_DEPTH = 256
_MAX_CONTEXT_WIDTH = 5

# In the lookup table, a child is the index of an internal node, _NO_CHILD, or _PDF_BASE - pdf id.
_NO_CHILD = -1
_PDF_BASE = -2


@dataclass(frozen=True)
class SplitEventMap:
    """A binary question: is the event's value at `key` one of `yes_values`?"""

    key: int
    yes_values: list[int]
    yes: EventMap
    no: EventMap


@dataclass(frozen=True)
class TableEventMap:
    """A node whose `children` are indexed by the event's value at `key`."""

    key: int
    children: list[EventMap]


EventMap = SplitEventMap | TableEventMap | int | None  # a leaf is a pdf id, or None for no pdf


@dataclass(frozen=True)
class ContextDependency:
    """Maps a phone context and a pdf class to a pdf id. Phone 0 marks an utterance boundary."""

    context_width: int  # phones in a context: 3 for triphones
    central_position: int  # the index of the modelled phone in the context: 1 for triphones
    root: EventMap

    @cached_property
    def num_pdfs(self) -> int:
        return 1 + max(node for node in _iterate_nodes(self.root) if isinstance(node, int))

    def find_pdfs(self, contexts: Ints, pdf_classes: Ints) -> Ints:
        """Return the pdf id, or -1, for `contexts`, (n, context width), and `pdf_classes`, (n,)."""
        keys, children = self._lookup_table
        events = np.minimum(np.column_stack([contexts, pdf_classes]), children.shape[1] - 1)
        nodes = np.zeros(len(events), np.int64)
        active = np.arange(len(events))  # the events that have not reached a leaf
        while len(active):
            active_nodes = nodes[active]
            nodes[active] = children[active_nodes, events[active, keys[active_nodes]]]
            active = active[nodes[active] >= 0]
        return _PDF_BASE - nodes

    def list_possible_pdfs(self, num_phones: int, num_pdf_classes: int) -> Ints:
        """Return a row of (central phone, pdf class, pdf id) for all that some context reaches."""
        keys, children = self._lookup_table
        shape = num_phones, num_pdf_classes
        phones, pdf_classes = np.minimum(np.indices(shape), children.shape[1] - 1)
        values_by_key = {self.central_position: phones, PDF_CLASS_KEY: pdf_classes}
        rows = []
        # Each entry is a node, and a mask of the (phone, pdf class) pairs that can reach it.
        stack: list[tuple[int, Mask]] = [(0, np.ones(shape, bool))]
        while stack:
            node, reaches_node = stack.pop()
            values = values_by_key.get(keys[node])
            for child in set(children[node].tolist()) - {_NO_CHILD}:
                reaches_child = reaches_node
                if values is not None:  # a question about a neighbour can have either answer
                    reaches_child = reaches_node & (children[node, values] == child)
                if child < 0:
                    rows.append(np.insert(np.argwhere(reaches_child), 2, _PDF_BASE - child, axis=1))
                elif reaches_child.any():
                    stack.append((child, reaches_child))
        return np.concatenate(rows)

    @cached_property
    def _lookup_table(self) -> tuple[Ints, Ints]:
        """The key of each internal node, (nodes,), and its child for each value, (nodes, values).

        Node 0 is the root. The last column also applies to all larger values.
        """
        # An extra root gives an internal node even to a tree that is a single leaf.
        root = SplitEventMap(PDF_CLASS_KEY, [], None, self.root)
        nodes = [n for n in _iterate_nodes(root) if isinstance(n, SplitEventMap | TableEventMap)]
        node_indices = {id(node): index for index, node in enumerate(nodes)}

        def encode_child(child: EventMap) -> int:
            if child is None:
                return _NO_CHILD
            return _PDF_BASE - child if isinstance(child, int) else node_indices[id(child)]

        max_value = max(
            len(node.children)
            if isinstance(node, TableEventMap)
            else max(node.yes_values, default=0)
            for node in nodes
        )
        children = np.full((len(nodes), max_value + 2), _NO_CHILD, np.int32)
        for row, node in zip(children, nodes, strict=True):
            if isinstance(node, SplitEventMap):
                row[:] = encode_child(node.no)
                row[node.yes_values] = encode_child(node.yes)
            else:
                row[: len(node.children)] = [encode_child(child) for child in node.children]
        return np.array([node.key for node in nodes]), children


def _iterate_nodes(root: EventMap) -> Iterator[EventMap]:
    """Yield `root` and all its descendants, depth first."""
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        if isinstance(node, SplitEventMap):
            stack += [node.yes, node.no]
        elif isinstance(node, TableEventMap):
            stack += node.children


def read_tree(stream: BufferedReader) -> ContextDependency:
    """Read and validate a Kaldi `tree` file, in binary or text form."""
    reader = FieldReader(stream, "a decision tree")
    reader.expect_token("ContextDependency")
    context_width = reader.read_integer()
    central_position = reader.read_integer()
    reader.expect_token("ToPdf")
    root = _read_event_map(reader, context_width, _MAX_DEPTH)
    reader.expect_token("EndContextDependency")
    if not 0 <= central_position < context_width <= _MAX_CONTEXT_WIDTH:
        raise PyaccentError(
            f"the tree has context width {context_width} and central position {central_position}. "
            f"Train one with a width of 1 to {_MAX_CONTEXT_WIDTH} and a position within it."
        )
    if not any(isinstance(node, int) for node in _iterate_nodes(root)):
        raise reader.make_format_error()
    return ContextDependency(context_width, central_position, root)


def _read_event_map(reader: FieldReader, context_width: int, remaining_depth: int) -> EventMap:
    """Read a subtree. CE, SE and TE are Kaldi's constant, split and table event maps."""
    node_type = reader.expect_token("NULL", "CE", "SE", "TE")
    if node_type == "NULL":
        return None
    if node_type == "CE":
        return reader.read_index(_MAX_PDFS)
    is_split = node_type == "SE"
    key = reader.read_integer()
    yes_values = reader.read_integer_vector() if is_split else []
    child_count = 2 if is_split else reader.read_index(MAX_PHONES)
    are_values_valid = all(0 <= value < MAX_PHONES for value in yes_values)
    if not (remaining_depth and PDF_CLASS_KEY <= key < context_width and are_values_valid):
        raise reader.make_format_error()
    reader.expect_token("{", "(")
    children = [
        _read_event_map(reader, context_width, remaining_depth - 1) for _ in range(child_count)
    ]
    reader.expect_token("}", ")")
    return SplitEventMap(key, yes_values, *children) if is_split else TableEventMap(key, children)


def encode_tree(tree: ContextDependency) -> bytes:
    """Return the contents of a binary Kaldi `tree` file."""
    header = encode_fields("ContextDependency", tree.context_width, tree.central_position, "ToPdf")
    return (
        BINARY_MARKER
        + header
        + _encode_event_map(tree.root)
        + encode_fields("EndContextDependency")
    )


def _encode_event_map(node: EventMap) -> bytes:
    if isinstance(node, SplitEventMap):
        header = encode_fields("SE", node.key, sorted(node.yes_values), "{")
        return header + _encode_event_map(node.yes) + _encode_event_map(node.no) + b"} "
    if isinstance(node, TableEventMap):
        # A negative size byte marks an unsigned integer.
        header = encode_fields("TE", node.key) + struct.pack("<bI", -4, len(node.children))
        return header + b"( " + b"".join(map(_encode_event_map, node.children)) + b") "
    return encode_fields("NULL") if node is None else encode_fields("CE", node)

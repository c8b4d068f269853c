"""The states and transitions of each phone's HMM, and Kaldi's `topo` file format."""

from __future__ import annotations

from dataclasses import dataclass
from io import BufferedReader

from pyaccent.errors import PyaccentError
from pyaccent.io.fields import FieldReader, encode_fields
from pyaccent.tree.model import MAX_PHONES

NEURAL_MODEL_MESSAGE = (
    "this is a neural model, or the topology of one, and pyaccent supports only GMMs. Give a model "
    "from train_deltas.sh, train_lda_mllt.sh or train_sat.sh."
)
_MAX_STATES_PER_PHONE = 100
_NO_PDF_CLASS = -1  # marks a non-emitting state in files


@dataclass(frozen=True)
class HmmState:
    """An emitting state of a phone's HMM."""

    pdf_class: int
    transitions: tuple[tuple[int, float], ...]  # pairs of destination state and probability


Hmm = tuple[HmmState, ...]  # the emitting states; state len(hmm) is the non-emitting final state
Topology = dict[int, Hmm]  # by phone id


def make_left_to_right_hmm(num_states: int) -> Hmm:
    """Return a Bakis HMM with Kaldi's initial probabilities: 0.75 to loop and 0.25 to advance."""
    return tuple(HmmState(state, ((state, 0.75), (state + 1, 0.25))) for state in range(num_states))


def count_pdf_classes(hmm: Hmm) -> int:
    """Return the number of pdf classes, which are numbered from 0."""
    return 1 + max(state.pdf_class for state in hmm)


def read_topology(stream: BufferedReader) -> Topology:
    """Read a `topo` file, in binary or text form."""
    return read_topology_object(FieldReader(stream, "an HMM topology"))


def read_topology_object(reader: FieldReader) -> Topology:
    """Read and validate a <Topology> object, which may be part of a model file."""
    reader.expect_token("<Topology>")
    topology = _read_binary_topology(reader) if reader.binary else _read_text_topology(reader)
    if not 0 < min(topology, default=0) <= max(topology) < MAX_PHONES:
        raise reader.make_format_error()
    for phone, hmm in topology.items():
        if not 0 < len(hmm) <= _MAX_STATES_PER_PHONE:
            raise reader.make_format_error()
        if not all(_is_valid_state(state, hmm) for state in hmm):
            raise reader.make_format_error()
        if not _is_supported_hmm(hmm):
            raise PyaccentError(
                f"the HMM of phone {phone} has a state without a pdf, or returns to its first "
                "state. Use a topology that does neither, such as prepare_lang's."
            )
    return topology


def _is_valid_state(state: HmmState, hmm: Hmm) -> bool:
    """Return whether `state` has a pdf class in range, and distinct, possible transitions."""
    probabilities = dict(state.transitions)
    return (
        0 < len(probabilities) == len(state.transitions)
        and state.pdf_class < len(hmm)
        and all(0 < probability <= 1 for probability in probabilities.values())
    )


def _is_supported_hmm(hmm: Hmm) -> bool:
    """Return whether every state emits, and all transitions but self-loops go to a state from 1."""
    for source, state in enumerate(hmm):
        if state.pdf_class < 0:
            return False
        for destination, _ in state.transitions:
            if destination != source and not 0 < destination <= len(hmm):
                return False
    return True


def _read_binary_topology(reader: FieldReader) -> Topology:
    phones = reader.read_integer_vector()
    phone_to_hmm = reader.read_integer_vector()
    hmm_count = reader.read_integer()
    if hmm_count < 0:  # Kaldi's marker for separate self-loop pdf classes, as in chain models
        raise PyaccentError(NEURAL_MODEL_MESSAGE)
    hmms = [_read_binary_hmm(reader) for _ in range(hmm_count)]
    reader.expect_token("</Topology>")
    for phone in phones:
        if not (0 < phone < len(phone_to_hmm) and 0 <= phone_to_hmm[phone] < hmm_count):
            raise reader.make_format_error()
    return {phone: hmms[phone_to_hmm[phone]] for phone in phones}


def _read_binary_hmm(reader: FieldReader) -> Hmm:
    states = []
    for _ in range(reader.read_integer()):
        pdf_class = reader.read_integer()
        transition_count = reader.read_integer()
        transitions = tuple(
            (reader.read_integer(), reader.read_float()) for _ in range(transition_count)
        )
        states.append(HmmState(pdf_class, transitions))
    return tuple(states[:-1])  # without the final state


def _read_text_topology(reader: FieldReader) -> Topology:
    topology: Topology = {}
    while reader.expect_token("<TopologyEntry>", "</Topology>") == "<TopologyEntry>":
        reader.expect_token("<ForPhones>")
        phones = reader.read_integers_until("</ForPhones>")
        states = []
        while reader.expect_token("<State>", "</TopologyEntry>") == "<State>":
            states.append(_read_text_state(reader))
        topology |= dict.fromkeys(phones, tuple(states[:-1]))  # without the final state
    return topology


def _read_text_state(reader: FieldReader) -> HmmState:
    """Read from after <State> to </State>."""
    reader.read_integer()  # the state's index
    pdf_class = _NO_PDF_CLASS
    transitions = []
    expected_tokens = "<PdfClass>", "<ForwardPdfClass>", "<Transition>", "</State>"
    while (token := reader.expect_token(*expected_tokens)) != "</State>":
        if token == "<ForwardPdfClass>":
            raise PyaccentError(NEURAL_MODEL_MESSAGE)
        if token == "<PdfClass>":
            pdf_class = reader.read_integer()
        else:
            transitions.append((reader.read_integer(), reader.read_float()))
    return HmmState(pdf_class, tuple(transitions))


def encode_topology(topology: Topology) -> bytes:
    """Return the binary <Topology> object of a model file."""
    hmms = list(dict.fromkeys(topology.values()))
    phones = sorted(topology)
    phone_to_hmm = [-1] * (phones[-1] + 1)
    for phone in phones:
        phone_to_hmm[phone] = hmms.index(topology[phone])
    chunks = [encode_fields("<Topology>", phones, phone_to_hmm, len(hmms))]
    final_state = HmmState(_NO_PDF_CLASS, ())
    for hmm in hmms:
        chunks.append(encode_fields(len(hmm) + 1))
        for state in (*hmm, final_state):
            chunks.append(encode_fields(state.pdf_class, len(state.transitions)))
            chunks += [encode_fields(*transition) for transition in state.transitions]
    chunks.append(encode_fields("</Topology>"))
    return b"".join(chunks)


def format_topology(topology: Topology) -> str:
    """Return the text of a `topo` file."""
    lines = ["<Topology>"]
    for hmm in dict.fromkeys(topology.values()):
        phones = " ".join(str(phone) for phone in sorted(topology) if topology[phone] == hmm)
        lines += ["<TopologyEntry>", "<ForPhones>", phones, "</ForPhones>"]
        for index, state in enumerate(hmm):
            transitions = "".join(
                f"<Transition> {destination} {probability:g} "
                for destination, probability in state.transitions
            )
            lines.append(f"<State> {index} <PdfClass> {state.pdf_class} {transitions}</State>")
        lines += [f"<State> {len(hmm)} </State>", "</TopologyEntry>"]
    return "\n".join([*lines, "</Topology>\n"])

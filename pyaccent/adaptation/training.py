"""The training loop of a LoRA adapter for Whisper. Importing this module imports PyTorch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pyaccent.adaptation.batches import (
    TrainingUtterance,
    WindowPlan,
    mask_features,
    plan_epoch,
    render_window,
)
from pyaccent.adaptation.options import ADAPTED_PADDING_RUN_FRAMES, Device, LoraOptions
from pyaccent.errors import PyaccentError, UsageError
from pyaccent.log import Progress, logger
from pyaccent.neural.checkpoint import Checkpoint
from pyaccent.neural.encoder import ENCODER_SHIFT_SAMPLES
from pyaccent.neural.lora import Adapter, scale_adapter
from pyaccent.neural.whisper_config import (
    get_no_speech_ids,
    get_special_token_ids,
    read_generation_config,
    read_tokenizer,
)
from pyaccent.neural.whisper_torch import TrainableWhisper, list_linear_layers, select_dtype
from pyaccent.neural.whisper_window_encoder import WindowInput, make_window_input
from pyaccent.runtime.resume import IterationCheckpoint
from pyaccent.runtime.threads import count_usable_cores

# For each part: the fraction of its layers, from the bottom, that get no adapter and so need no
# backward pass, and a factor of the learning rate. A slower decoder forgets less.
_PART_SETTINGS = {"encoder": (0.25, 1.0), "decoder": (0.0, 0.5)}
_WARM_UP_FRACTION = 0.1  # of the updates; the learning rate then falls linearly to zero
_ADAM_BETAS = 0.9, 0.98
_MAX_GRADIENT_NORM = 1.0
_UPDATES_PER_CHECKPOINT = 20
_IGNORED_LABEL = -100
_MEL_FRAMES_PER_FRAME = 2


def select_device(name: Device) -> torch.device:
    """Return the device `name`. `auto` is a CUDA GPU if PyTorch has one."""
    has_cuda = torch.cuda.is_available()
    if name == "cuda" and not has_cuda:
        raise UsageError(
            f"--device is cuda, but PyTorch {torch.__version__} finds no GPU. Install its CUDA "
            "build, or give --device cpu."
        )
    return torch.device("cuda" if has_cuda and name != "cpu" else "cpu")


class _Trainer:
    """A model with new adapters, and their optimiser."""

    def __init__(self, checkpoint: Checkpoint, options: LoraOptions) -> None:
        self._checkpoint = checkpoint
        directory = checkpoint.directory
        tokenizer = read_tokenizer(directory)
        self._eos_token_id, self._prompt_ids = get_special_token_ids(
            directory,
            tokenizer,
            read_generation_config(directory),
            checkpoint.get_config_value("vocab_size"),
        )
        self._no_speech_id = next(iter(get_no_speech_ids(tokenizer)), _IGNORED_LABEL)
        self._device = select_device(options.device)
        dtype = select_dtype(self._device)
        logger.info("Training on %s, in %s.", self._device.type, str(dtype).removeprefix("torch."))
        self.model = TrainableWhisper(checkpoint, self._device, dtype)
        rng = np.random.default_rng(options.seed)
        groups = []
        for part, (frozen_fraction, rate_factor) in _PART_SETTINGS.items():
            layers = list_linear_layers(checkpoint, part, frozen_fraction)
            parameters = self.model.add_adapters(layers, options.rank, rng)
            groups.append({"params": parameters, "rate_factor": rate_factor})
        self._optimiser = torch.optim.AdamW(groups, betas=_ADAM_BETAS, fused=True)

    def get_state(self) -> dict[str, Any]:
        parameters = [parameter.detach() for parameter in self.model.list_parameters()]
        return {"parameters": parameters, "optimiser": self._optimiser.state_dict()}

    def set_state(self, state: dict[str, Any]) -> None:
        for parameter, value in zip(self.model.list_parameters(), state["parameters"], strict=True):
            parameter.detach().copy_(value)
        self._optimiser.load_state_dict(state["optimiser"])

    def run_update(
        self, batch: Sequence[WindowPlan], learning_rate: float, rng: np.random.Generator
    ) -> float:
        """Take one step of the optimiser, and return the cross entropy of a token before it."""
        token_ids, labels = self._make_decoder_tensors(batch)
        windows = self._make_windows(batch, rng)
        is_scored = labels != _IGNORED_LABEL
        hidden_states = self.model.decode(token_ids, *self.model.encode(windows))
        logits = self.model.compute_logits(hidden_states[is_scored])
        loss = functional.cross_entropy(logits, labels[is_scored])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.list_parameters(), _MAX_GRADIENT_NORM)
        for group in self._optimiser.param_groups:
            group["lr"] = group["rate_factor"] * learning_rate
        self._optimiser.step()
        self._optimiser.zero_grad()
        return loss.item()

    def _make_windows(
        self, batch: Sequence[WindowPlan], rng: np.random.Generator
    ) -> list[WindowInput]:
        signals = [render_window(window, rng) for window in batch]
        sample_count = max(map(len, signals))
        windows = []
        for samples in signals:
            padded = np.pad(samples, (0, sample_count - len(samples)))
            window = make_window_input(padded, self._checkpoint, ADAPTED_PADDING_RUN_FRAMES)
            mel_frame_count = _MEL_FRAMES_PER_FRAME * (1 + len(samples) // ENCODER_SHIFT_SAMPLES)
            mask_features(window.input_features[0], mel_frame_count, rng)
            windows.append(window)
        return windows

    def _make_decoder_tensors(self, batch: Sequence[WindowPlan]) -> tuple[Tensor, Tensor]:
        """Return the decoder's (windows, tokens) input, and the token to predict after each.

        As in Whisper's own training, the first prediction tells speech from non-speech.
        """
        sequences = [[*self._prompt_ids, *window.tokens, self._eos_token_id] for window in batch]
        shape = len(batch), max(map(len, sequences)) - 1
        token_ids = np.full(shape, self._eos_token_id)
        labels = np.full(shape, _IGNORED_LABEL)
        for row, (window, sequence) in enumerate(zip(batch, sequences, strict=True)):
            token_ids[row, : len(sequence) - 1] = sequence[:-1]
            labels[row, : len(sequence) - 1] = sequence[1:]
            labels[row, 1 : len(self._prompt_ids) - 1] = _IGNORED_LABEL
            if not window.utterances:
                labels[row, 0] = self._no_speech_id
        return torch.tensor(token_ids, device=self._device), torch.tensor(
            labels, device=self._device
        )


def train_adapter(
    checkpoint: Checkpoint,
    utterances: Sequence[TrainingUtterance],
    options: LoraOptions,
    threads: int,
) -> Adapter:
    """Return an adapter that fits `checkpoint` to `utterances`. Inside a step, it can resume."""
    torch.set_num_threads(threads or count_usable_cores())
    trainer = _Trainer(checkpoint, options)
    plan_rng = np.random.default_rng(options.seed)
    batches = [
        batch for _ in range(options.epochs) for batch in plan_epoch(utterances, options, plan_rng)
    ]
    progress_checkpoint = IterationCheckpoint[dict[str, Any]]("Training", {})
    if progress_checkpoint.state:
        trainer.set_state(progress_checkpoint.state)
    first_index = progress_checkpoint.completed_count * _UPDATES_PER_CHECKPOINT
    costs = {
        index: sum(window.seconds for window in batches[index])
        for index in range(first_index, len(batches))
    }
    with Progress("Training", costs, "updates") as progress:
        for index in costs:
            fraction = (index + 0.5) / len(batches)
            schedule = min(fraction / _WARM_UP_FRACTION, (1 - fraction) / (1 - _WARM_UP_FRACTION))
            rng = np.random.default_rng([options.seed, index])
            loss = trainer.run_update(batches[index], schedule * options.learning_rate, rng)
            if not np.isfinite(loss):
                raise PyaccentError(
                    f"training diverged at update {index + 1}. Lower --learning-rate."
                )
            logger.debug("Update %d of %d: cross entropy %.3f.", index + 1, len(batches), loss)
            progress.finish_items([index])
            if (index + 1) % _UPDATES_PER_CHECKPOINT == 0:
                progress_checkpoint.finish_iteration(trainer.get_state())
    return scale_adapter(trainer.model.export_adapter(), options.scale)

"""The choice of features that both frontends share: PLP, MFCC, filter banks or SDC."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, fields, replace
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.errors import PyaccentError, UsageError
from pyaccent.feat.deltas import ShiftedDeltaOptions
from pyaccent.feat.filterbank import (
    CepstralLifter,
    FbankComputer,
    FbankOptions,
    MfccComputer,
    MfccOptions,
    SpectralComputer,
)
from pyaccent.feat.frames import FrameOptions
from pyaccent.feat.mel import MelOptions
from pyaccent.feat.plp import PlpComputer, PlpOptions
from pyaccent.frontend.description import CORPUS_FEATURES_KEY
from pyaccent.options import format_flag, restore_options

FeatureType = Literal["plp", "mfcc", "fbank", "sdc", "corpus"]
Options = TypeVar("Options", PlpOptions, MfccOptions, FbankOptions, ShiftedDeltaOptions)

# frontend.json has a section for each Kaldi tool that computes the features, with its options.
_SECTION_CLASSES: dict[str, Any] = {
    "plp": PlpOptions,
    "mfcc": MfccOptions,
    "fbank": FbankOptions,
    "sdc": ShiftedDeltaOptions,
}
_SECTIONS_BY_TYPE: dict[FeatureType, tuple[str, ...]] = {
    "sdc": ("mfcc", "sdc"),  # before mfcc, whose section it includes
    "plp": ("plp",),
    "mfcc": ("mfcc",),
    "fbank": ("fbank",),
}
_MIN_BAND_ENERGY = 1e-7
_SDC_NUM_CEPS = 7  # of the usual 7-1-3-7 configuration


@dataclass(frozen=True)
class FeatureOptions:
    """A feature type, and the options of Kaldi's tools for all the types.

    The defaults of `num_ceps` and `use_energy` depend on the type. They are stored as None, so that
    equal options compare equal.
    """

    feature_type: Annotated[FeatureType, "features; corpus uses the data's own feats.scp"] = "plp"
    frames: FrameOptions = FrameOptions()
    mel: MelOptions = MelOptions()
    num_ceps: Annotated[
        int | None, "number of cepstra, including C0; default: 13, or 7 for sdc"
    ] = None
    use_energy: Annotated[
        bool | None, "replace C0 with log energy, or for fbank add it; default: true but for fbank"
    ] = None
    raw_energy: Annotated[bool, "measure energy before pre-emphasis and windowing"] = True
    energy_floor: Annotated[float, "minimum energy; 0 disables the floor"] = 0.0
    htk_compat: Annotated[bool, "put energy or C0 last, as HTK does"] = False
    cepstral_lifter: CepstralLifter = MfccOptions.cepstral_lifter
    lpc_order: Annotated[int, "plp: order of the all-pole model"] = PlpOptions.lpc_order
    compress_factor: Annotated[float, "plp: exponent of the intensity-loudness law"] = (
        PlpOptions.compress_factor
    )
    cepstral_scale: Annotated[float, "plp: scale factor applied to the cepstra"] = 1.0
    use_log_fbank: Annotated[bool, "fbank: take the logarithm of each filter's output"] = True
    use_power: Annotated[bool, "fbank: filter the power spectrum, not the magnitudes"] = True
    delta_window: Annotated[int, "sdc: frames on each side of a delta"] = 1
    num_blocks: Annotated[int, "sdc: number of delta blocks"] = ShiftedDeltaOptions.num_blocks
    block_shift: Annotated[int, "sdc: frames between blocks"] = ShiftedDeltaOptions.block_shift

    def __post_init__(self) -> None:
        if self.feature_type not in get_args(FeatureType):
            raise UsageError(
                f"--feature-type is {self.feature_type}; give {', '.join(get_args(FeatureType))}."
            )
        for name, default in self._get_type_defaults().items():
            if getattr(self, name) == default:
                object.__setattr__(self, name, None)
        used_names = {"feature_type", "frames"}.union(*self.to_description().values())
        for field in fields(self):
            if field.name not in used_names and getattr(self, field.name) != field.default:
                option = "a mel option" if field.name == "mel" else format_flag(field.name)
                raise UsageError(
                    f"{option} does not apply to the feature type {self.feature_type}. Remove it, "
                    "or change the feature type."
                )

    def _get_type_defaults(self) -> dict[str, Any]:
        return {
            "num_ceps": _SDC_NUM_CEPS if self.feature_type == "sdc" else MfccOptions.num_ceps,
            "use_energy": self.feature_type != "fbank",
        }

    def _get_value(self, name: str) -> Any:
        value = getattr(self, name)
        return self._get_type_defaults()[name] if value is None else value

    def _select_options(self, option_class: type[Options]) -> Options:
        names = [field.name for field in fields(option_class)]
        return option_class(**{name: self._get_value(name) for name in names})

    def to_description(self) -> dict[str, Any]:
        """Return the sections of frontend.json that describe these features."""
        return {
            name: asdict(self._select_options(_SECTION_CLASSES[name]))
            for name in _SECTIONS_BY_TYPE.get(self.feature_type, ())
        }

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> Self | None:
        """Return the options in a frontend.json, or None if its features are not computed here."""
        for feature_type, names in _SECTIONS_BY_TYPE.items():
            if all(name in description for name in names):
                values = {"feature_type": feature_type}
                for name in names:
                    values |= description[name]
                return restore_options(cls, values)
        return None

    def replace_sample_rate(self, rate: int) -> Self:
        """Return a copy with a sample rate of `rate` Hz."""
        return replace(self, frames=replace(self.frames, sample_frequency=float(rate)))

    @property
    def static_dim(self) -> int:
        """The dimension before any deltas, shifted or not."""
        if self.feature_type == "fbank":
            return self.mel.num_mel_bins + self._get_value("use_energy")
        return self._get_value("num_ceps")

    @property
    def shifted_deltas(self) -> ShiftedDeltaOptions | None:
        """The options of the shifted deltas, if the type has them."""
        return self._select_options(ShiftedDeltaOptions) if self.feature_type == "sdc" else None

    def make_computer(self) -> SpectralComputer:
        """Return the computer of the static features."""
        if self.feature_type == "corpus":
            raise PyaccentError("the corpus's own features cannot be computed from audio.")
        if self.feature_type == "plp":
            return PlpComputer(self._select_options(PlpOptions))
        if self.feature_type == "fbank":
            return FbankComputer(self._select_options(FbankOptions))
        return MfccComputer(self._select_options(MfccOptions))

    def estimate_log_power(self, features: Floats) -> Floats:
        """Return about the log mean square of each frame's samples, from its stored `features`.

        `features` is (frames, dim), and starts with the static features.
        """
        log_window_size = math.log(self.frames.window_size)
        if self.feature_type == "plp":  # released models depend on this column, whatever it holds
            return features[:, 0] - log_window_size
        column = features[:, self.static_dim - 1 if self.htk_compat else 0]
        if self._get_value("use_energy"):
            return column - log_window_size
        if self.feature_type == "fbank":
            bands = features[:, : self.static_dim]
            log_bands = bands if self.use_log_fbank else np.log(np.maximum(bands, _MIN_BAND_ENERGY))
            return log_bands.mean(axis=1) * (1 if self.use_power else 2) - log_window_size
        c0_scale = math.sqrt(self.mel.num_mel_bins * (2 if self.htk_compat else 1))
        return column / c0_scale - log_window_size  # C0 is proportional to the mean log band energy


def get_static_dim(description: dict[str, Any]) -> int:
    """Return the dimension, before any deltas, of the features that a frontend.json describes."""
    options = FeatureOptions.from_description(description)
    return options.static_dim if options else int(description[CORPUS_FEATURES_KEY]["dim"])

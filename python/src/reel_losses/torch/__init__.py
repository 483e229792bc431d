"""Reel's losses for PyTorch. `ctc_loss`, `rnnt_loss` and `forced_align` replace PyTorch's and torchaudio's."""

from ._ctc import ctc_loss, forced_align
from ._joiner import transducer_loss_from_joiner
from ._linear_ctc import linear_ctc_loss
from ._transducer import rnnt_loss, tdt_loss

__all__ = ["ctc_loss", "forced_align", "linear_ctc_loss", "rnnt_loss", "tdt_loss", "transducer_loss_from_joiner"]

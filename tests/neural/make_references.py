"""Write small random models of each architecture, and their hidden states for samples.npy.

It runs in the environment of tests/install_transformers.sh. Its argument is the output directory.
"""

import sys
from pathlib import Path

import numpy as np
import torch
import transformers as hf

output_dir = Path(sys.argv[1])
samples = np.load(output_dir / "samples.npy")
torch.manual_seed(0)
wav2vec2_config = {"num_hidden_layers": 3, "hidden_size": 64, "num_attention_heads": 4}
wav2vec2_config |= {"intermediate_size": 96, "conv_dim": [32] * 7, "initializer_range": 0.1}
large_config = {"do_stable_layer_norm": True, "feat_extract_norm": "layer", "conv_bias": True}
whisper_config = {f"{stack}_attention_heads": 4 for stack in ("encoder", "decoder")}
whisper_config |= {"d_model": 64, "encoder_layers": 3, "decoder_layers": 1, "init_std": 0.1}
models = {
    "base": hf.Wav2Vec2ForCTC(hf.Wav2Vec2Config(**wav2vec2_config)),
    "large": hf.Wav2Vec2Model(hf.Wav2Vec2Config(**wav2vec2_config, **large_config)),
    "whisper": hf.WhisperForConditionalGeneration(
        hf.WhisperConfig(**whisper_config, num_mel_bins=128)
    ),
}
for name, model in models.items():
    model.eval().save_pretrained(output_dir / name)
    if name == "whisper":
        inputs = hf.WhisperFeatureExtractor(128)(samples, sampling_rate=16000, return_tensors="pt")
        with torch.inference_mode():
            decoder_input_ids = torch.tensor([[50258, 50259, 50359, 50363, 400, 7000]])
            logits = model(inputs.input_features, decoder_input_ids=decoder_input_ids).logits
        np.save(output_dir / "logits.npy", logits[0].numpy())
        model = model.get_encoder()
        model_input = inputs.input_features
    else:
        inputs = hf.Wav2Vec2FeatureExtractor()(samples, sampling_rate=16000, return_tensors="pt")
        model_input = torch.nn.functional.pad(inputs.input_values, (40, 40))
    with torch.inference_mode():
        hidden_states = model(model_input, output_hidden_states=True).hidden_states[1:3]
    np.save(output_dir / f"{name}.npy", torch.cat(hidden_states).numpy())

"""The baseline for the neural models: Hugging Face's transformers, used as its manual shows.

Runs in the environment of tests/install_transformers.sh, and does not import pyaccent.
Usage: stock_transformers.py transcribe|encode MODEL WAV_SCP
Prints one line per file: its id and, for `transcribe`, its transcript.
"""

import os
import sys

import soundfile
import soxr
import torch
import transformers

SAMPLE_RATE_HZ = 16000


def main(task: str, model_id: str, wav_scp_path: str) -> None:
    # While Whisper's tokenizer loads, the native code of `tokenizers` prints warnings to file
    # descriptor 1. Send those to stderr, and write the results to a duplicate of the descriptor.
    results = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    processor = transformers.AutoProcessor.from_pretrained(model_id)
    is_whisper = transformers.AutoConfig.from_pretrained(model_id).model_type == "whisper"
    if is_whisper:
        model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(model_id).eval()
    else:
        model = transformers.AutoModelForCTC.from_pretrained(model_id).eval()
    with open(wav_scp_path) as lines, torch.inference_mode():
        for line in lines:
            key, path = line.rstrip("\n").split(maxsplit=1)
            samples, sample_rate = soundfile.read(path, dtype="float32")
            samples = soxr.resample(samples, sample_rate, SAMPLE_RATE_HZ)
            inputs = processor(audio=samples, sampling_rate=SAMPLE_RATE_HZ, return_tensors="pt")
            transcript = ""
            if task == "encode":
                encoder = model.get_encoder() if is_whisper else model.base_model
                encoder(**inputs)
            elif is_whisper:
                tokens = model.generate(**inputs, language="en", task="transcribe")
                (transcript,) = processor.batch_decode(tokens, skip_special_tokens=True)
            else:
                (transcript,) = processor.batch_decode(model(**inputs).logits.argmax(-1))
            print(key, transcript.strip(), file=results, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

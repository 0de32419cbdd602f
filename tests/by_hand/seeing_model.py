"""SmolVLM-256M-Instruct (Hugging Face, Apache-2.0) as the two GGUF files for llama-server."""

import json
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

from cascade_nb.providers.local import convert

REPOSITORY = "HuggingFaceTB/SmolVLM-256M-Instruct"
REVISION = "d039ab0d4b9311b617e8ffec1d06c8464364aeb3"
FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
END_OF_UTTERANCE = 49279


def prepare(folder):
    files = {name: Path(hf_hub_download(REPOSITORY, name, revision=REVISION)) for name in FILES}
    config = json.loads(files["config.json"].read_bytes())
    language = config["text_config"] | {"eos_token_id": END_OF_UTTERANCE}
    paths = folder / "language.gguf", folder / "sight.gguf"
    writer, sight = gguf.GGUFWriter(paths[0], "llama"), gguf.GGUFWriter(paths[1], "clip")
    convert._describe_network(writer, language)
    convert._describe_tokenizer(writer, files, language, "smollm")
    _describe_sight(sight, config)
    for tensor in convert._tensors(files["model.safetensors"]):
        sees = "vision_model" in tensor.name or "connector" in tensor.name
        bits = tensor.read()
        if not sees and tensor.name.endswith(("q_proj.weight", "k_proj.weight")):
            bits = convert._pair_rotary_rows(bits, language["head_dim"])
        values = (bits.astype(np.uint32) << 16).view(np.float32).reshape(tensor.shape)
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH["MMPROJ" if sees else "LLAMA"], 30)
        name = names.get_name(tensor.name.replace("text_model.", ""), (".weight", ".bias"))
        (sight if sees else writer).add_tensor(name, values)
    for one in (writer, sight):
        one.write_header_to_file()
        one.write_kv_data_to_file()
        one.write_tensors_to_file()
        one.close()
    return paths


def _describe_sight(writer, config):
    vision = config["vision_config"]
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type("idefics3")
    writer.add_vision_projection_dim(config["text_config"]["hidden_size"])
    writer.add_vision_projector_scale_factor(config["scale_factor"])
    writer.add_vision_image_size(vision["image_size"])
    writer.add_vision_preproc_image_size(vision["image_size"])
    writer.add_vision_patch_size(vision["patch_size"])
    writer.add_vision_embedding_length(vision["hidden_size"])
    writer.add_vision_feed_forward_length(vision["intermediate_size"])
    writer.add_vision_block_count(vision["num_hidden_layers"])
    writer.add_vision_head_count(vision["num_attention_heads"])
    writer.add_vision_attention_layernorm_eps(vision["layer_norm_eps"])
    writer.add_vision_use_gelu(True)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)

"""SmolLM2's safetensors as a quantized GGUF, one tensor at a time so that memory stays small."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import gguf
import numpy as np
from numpy.typing import NDArray

SOURCE_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
_ROWS_AT_ONCE = 512


def convert(source: Path, target: Path, quantization: str, report: Callable[[float], None]) -> None:
    config = _read_json(source / "config.json")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    writer = gguf.GGUFWriter(target, "llama")
    _describe_network(writer, config)
    _describe_tokenizer(writer, source, config)
    with (source / "model.safetensors").open("rb") as file:
        tensors = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        tensors.pop("__metadata__", None)
        data_start = file.tell()
        for name, tensor in tensors.items():
            kind = _storage(name, tensor["shape"], quantization)
            shape = gguf.quant_shape_to_byte_shape(tensor["shape"], kind)
            gguf_name = names.get_name(name, try_suffixes=(".weight",))
            assert gguf_name, name
            writer.add_tensor_info(gguf_name, shape, np.dtype("uint8"), int(np.prod(shape)), kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for done, (name, tensor) in enumerate(tensors.items()):
            report(done / len(tensors))
            values = _read_bfloat16(file, data_start, tensor)
            if name.endswith(("q_proj.weight", "k_proj.weight")):
                values = _pair_rotary_rows(values, _head_size(config))
            kind = _storage(name, tensor["shape"], quantization)
            writer.write_tensor_data(_quantized(values, kind))
    writer.close()


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _head_size(config: dict[str, int]) -> int:
    return config["hidden_size"] // config["num_attention_heads"]


def _storage(name: str, shape: list[int], quantization: str) -> gguf.GGMLQuantizationType:
    if len(shape) == 1:
        return gguf.GGMLQuantizationType.F32
    # The embedding is also the output layer, where rounding hurts most.
    return gguf.GGMLQuantizationType["Q8_0" if "embed_tokens" in name else quantization]


def _read_bfloat16(file: BinaryIO, data_start: int, tensor: dict[str, Any]) -> NDArray[np.uint16]:
    start, end = tensor["data_offsets"]
    file.seek(data_start + start)
    return np.frombuffer(file.read(end - start), np.uint16).reshape(-1, tensor["shape"][-1])


def _pair_rotary_rows(rows: NDArray[np.uint16], head_size: int) -> NDArray[np.uint16]:
    """Transformers rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    return rows.reshape(-1, 2, head_size // 2, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)


def _quantized(rows: NDArray[np.uint16], kind: gguf.GGMLQuantizationType) -> NDArray[Any]:
    chunks = (rows[i : i + _ROWS_AT_ONCE] for i in range(0, len(rows), _ROWS_AT_ONCE))
    # A bfloat16 is the upper half of a float32.
    floats = ((chunk.astype(np.uint32) << 16).view(np.float32) for chunk in chunks)
    return np.concatenate([gguf.quantize(chunk, kind) for chunk in floats])


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(_head_size(config))
    writer.add_vocab_size(config["vocab_size"])


def _describe_tokenizer(writer: gguf.GGUFWriter, source: Path, config: dict[str, Any]) -> None:
    tokenizer = _read_json(source / "tokenizer.json")
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(_read_json(source / "tokenizer_config.json")["chat_template"])

"""A model's safetensors as a quantized GGUF, one tensor at a time so that memory stays small."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

_ROWS_AT_ONCE = 512
#: llama.cpp's names for each kind of network and for its way of splitting text.
_FAMILIES = {"llama": ("llama", "smollm"), "smollm3": ("smollm3", "smaug-bpe")}


def convert(
    files: Mapping[str, Path], target: Path, quantization: str, report: Callable[[float], None]
) -> None:
    config = _read_json(files["config.json"])
    architecture, splitting = _FAMILIES[config["model_type"]]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    writer = gguf.GGUFWriter(target, architecture)
    _describe_network(writer, config)
    _describe_tokenizer(writer, files, config, splitting)
    tensors = [t for name in files if name.endswith(".safetensors") for t in _tensors(files[name])]
    for tensor in tensors:
        kind = _storage(tensor, quantization)
        shape = gguf.quant_shape_to_byte_shape(tensor.shape, kind)
        gguf_name = names.get_name(tensor.name, try_suffixes=(".weight",))
        assert gguf_name, tensor.name
        writer.add_tensor_info(gguf_name, shape, np.dtype("uint8"), int(np.prod(shape)), kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for done, tensor in enumerate(tensors):
        report(done / len(tensors))
        values = tensor.read()
        if tensor.name.endswith(("q_proj.weight", "k_proj.weight")):
            values = _pair_rotary_rows(values, _head_size(config))
        writer.write_tensor_data(_quantized(values, _storage(tensor, quantization)))
    writer.close()


@dataclass(frozen=True)
class _Tensor:
    name: str
    shape: list[int]
    path: Path
    offset: int

    def read(self) -> NDArray[np.uint16]:
        """The raw bits of its bfloat16 values."""
        values = np.fromfile(self.path, np.uint16, math.prod(self.shape), offset=self.offset)
        return values.reshape(-1, self.shape[-1])


def _tensors(path: Path) -> list[_Tensor]:
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    header.pop("__metadata__", None)
    return [_Tensor(n, t["shape"], path, start + t["data_offsets"][0]) for n, t in header.items()]


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _head_size(config: dict[str, int]) -> int:
    return config["hidden_size"] // config["num_attention_heads"]


def _storage(tensor: _Tensor, quantization: str) -> gguf.GGMLQuantizationType:
    if len(tensor.shape) == 1:
        return gguf.GGMLQuantizationType.F32
    # The embedding is also the output layer, where rounding hurts most.
    return gguf.GGMLQuantizationType["Q8_0" if "embed_tokens" in tensor.name else quantization]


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


def _describe_tokenizer(
    writer: gguf.GGUFWriter, files: Mapping[str, Path], config: dict[str, Any], splitting: str
) -> None:
    tokenizer = _read_json(files["tokenizer.json"])
    added = {token["content"]: token for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | {text: token["id"] for text, token in added.items()}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitting)
    writer.add_token_list(tokens)
    writer.add_token_types([_token_type(added.get(token)) for token in tokens])
    merges = tokenizer["model"]["merges"]
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    template = _read_json(files["tokenizer_config.json"]).get("chat_template")
    writer.add_chat_template(template or files["chat_template.jinja"].read_text("utf-8"))


def _token_type(added: dict[str, Any] | None) -> gguf.TokenType:
    if added is None:
        return gguf.TokenType.NORMAL
    return gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED

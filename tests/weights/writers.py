"""Saves a Transformers ERNIE in each weight format, with the framework that people would use."""

import json
from pathlib import Path

FORMATS = ("safetensors", "pytorch", "paddlenlp", "wenxin")
_SHARED_KEYS = (
    "vocab_size",
    "hidden_size",
    "num_hidden_layers",
    "num_attention_heads",
    "hidden_act",
    "hidden_dropout_prob",
    "attention_probs_dropout_prob",
    "max_position_embeddings",
    "initializer_range",
    "use_task_id",
    "task_type_vocab_size",
)


def small_ernie(architecture="ErnieModel", **config):
    """Return a random model that every format can hold. No two tensors agree, norms and biases included."""
    import torch
    import transformers

    sizes = {"vocab_size": 200, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 64, "max_position_embeddings": 40, "type_vocab_size": 4}
    settings = sizes | {"use_task_id": True, "layer_norm_eps": 1e-5} | config
    torch.manual_seed(0)
    model = getattr(transformers, architecture)(transformers.ErnieConfig(**settings))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    return model.eval()


def save_as(model, folder, format):
    """Write the weights and the configuration, but no tokenizer. Return the folder.

    "wenxin" takes a bare ErnieModel whose layer_norm_eps is 1e-5, since that format can state nothing else.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    savers = (_save_safetensors, _save_pytorch, _save_paddlenlp, _save_wenxin)
    dict(zip(FORMATS, savers, strict=True))[format](model, folder)
    return folder


def paddlenlp_layers(model):
    """Rebuild the model from Paddle's own layers, arranged and named as PaddleNLP arranges them."""
    from paddle import nn

    def copy(source, target):
        weight = source.weight.detach().numpy()
        target.weight.set_value((weight.T if isinstance(target, nn.Linear) else weight).copy())
        if not isinstance(target, nn.Embedding):
            target.bias.set_value(source.bias.detach().numpy())
        return target

    base, config = model.base_model, model.config
    width, epsilon = config.hidden_size, config.layer_norm_eps
    ernie = nn.LayerDict({"embeddings": nn.LayerDict()})
    for name, table in base.embeddings.named_children():
        if name.endswith("_embeddings"):
            ernie["embeddings"][name] = copy(table, nn.Embedding(*table.weight.shape))
    ernie["embeddings"]["layer_norm"] = copy(base.embeddings.LayerNorm, nn.LayerNorm(width, epsilon))

    sizes = width, config.num_attention_heads, config.intermediate_size
    block = nn.TransformerEncoderLayer(*sizes, 0.0, config.hidden_act, layer_norm_eps=epsilon)
    ernie["encoder"] = nn.TransformerEncoder(block, config.num_hidden_layers)
    for source, target in zip(base.encoder.layer, ernie["encoder"].layers, strict=True):
        copy(source.attention.self.query, target.self_attn.q_proj)
        copy(source.attention.self.key, target.self_attn.k_proj)
        copy(source.attention.self.value, target.self_attn.v_proj)
        copy(source.attention.output.dense, target.self_attn.out_proj)
        copy(source.attention.output.LayerNorm, target.norm1)
        copy(source.intermediate.dense, target.linear1)
        copy(source.output.dense, target.linear2)
        copy(source.output.LayerNorm, target.norm2)
    if base.pooler is not None:
        ernie["pooler"] = nn.LayerDict({"dense": copy(base.pooler.dense, nn.Linear(width, width))})
    if base is model:
        return ernie
    head = model.qa_outputs if hasattr(model, "qa_outputs") else model.classifier
    return nn.LayerDict({"ernie": ernie, "classifier": copy(head, nn.Linear(width, head.out_features))})


def _save_safetensors(model, folder):
    model.save_pretrained(folder)


def _save_pytorch(model, folder):
    import torch

    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    model.config.architectures = [type(model).__name__]
    model.config.save_pretrained(folder)


def _save_paddlenlp(model, folder):
    import paddle

    paddle.save(paddlenlp_layers(model).state_dict(), str(folder / "model_state.pdparams"))
    keys = (*_SHARED_KEYS, "intermediate_size", "type_vocab_size", "layer_norm_eps", "pad_token_id")
    config = {key: getattr(model.config, key) for key in keys}
    config |= {"model_type": "ernie", "architectures": [type(model).__name__], "paddlenlp_version": None}
    if model.base_model is not model:
        config["id2label"] = model.config.id2label
    (folder / "config.json").write_text(json.dumps(config))


def _save_wenxin(model, folder):
    import paddle

    config = model.config
    if model.base_model is not model or config.layer_norm_eps != 1e-5:
        raise ValueError("Wenxin's format holds a bare ErnieModel with layer_norm_eps=1e-5.")
    tables = {"word": "word", "position": "pos", "token_type": "sent", "task_type": "task"}
    tensors = {
        f"{theirs}_embedding": getattr(model.embeddings, f"{ours}_embeddings").weight
        for ours, theirs in tables.items()
        if hasattr(model.embeddings, f"{ours}_embeddings")
    }
    norms = {"pre_encoder": model.embeddings.LayerNorm}
    linears = {"pooled_fc": model.pooler.dense} if model.pooler is not None else {}
    for number, layer in enumerate(model.encoder.layer):
        prefix = f"encoder_layer_{number}"
        for part in ("query", "key", "value"):
            linears[f"{prefix}_multi_head_att_{part}_fc"] = getattr(layer.attention.self, part)
        linears[f"{prefix}_multi_head_att_output_fc"] = layer.attention.output.dense
        linears[f"{prefix}_ffn_fc_0"] = layer.intermediate.dense
        linears[f"{prefix}_ffn_fc_1"] = layer.output.dense
        norms[f"{prefix}_post_att"] = layer.attention.output.LayerNorm
        norms[f"{prefix}_post_ffn"] = layer.output.LayerNorm
    for name, linear in linears.items():
        tensors |= {f"{name}.w_0": linear.weight.T, f"{name}.b_0": linear.bias}
    for name, norm in norms.items():
        tensors |= {f"{name}_layer_norm_scale": norm.weight, f"{name}_layer_norm_bias": norm.bias}

    (folder / "params").mkdir(exist_ok=True)
    for name, tensor in tensors.items():
        values = paddle.to_tensor(tensor.detach().contiguous().numpy())
        paddle.save(values, str(folder / "params" / name), use_binary_format=True)
    stored = {key: getattr(config, key) for key in _SHARED_KEYS}
    stored["sent_type_vocab_size"] = config.type_vocab_size
    if config.intermediate_size != 4 * config.hidden_size:
        stored["intermediate_size"] = config.intermediate_size
    (folder / "ernie_config.json").write_text(json.dumps(stored))

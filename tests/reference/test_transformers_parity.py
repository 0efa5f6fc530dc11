"""Logits, losses, gradients and generated text equal those of Transformers on PyTorch."""

from functools import partial

import numpy as np
import pytest

import wenxin_x
from datasets_cache import Ragged
from tests.support import TINY_BERT
from tests.training.tiny_models import build_network
from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.families.base import all_families
from wenxin_x.model_io.foreign import foreign_name
from wenxin_x.model_io.load import open_trained
from wenxin_x.model_io.stored import StoredModel
from wenxin_x.networks.batch import Batch
from wenxin_x.runtime.backend import AdamW, open_backend
from wenxin_x.training.stepper import share_of_loss

pytestmark = pytest.mark.reference

LENGTHS = np.array([7, 3, 12, 5])
SIZES = {"vocab_size": 60, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
SIZES |= {"intermediate_size": 48, "initializer_range": 0.2}
MODERNBERT = SIZES | {"num_hidden_layers": 3, "global_attn_every_n_layers": 2, "local_attention": 4}
MODERNBERT |= {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "cls", "sep")}
DEBERTA = SIZES | {"relative_attention": True, "position_biased_input": False, "pos_att_type": "p2c|c2p"}
DEBERTA_V3 = DEBERTA | {"share_att_key": True, "norm_rel_ebd": "layer_norm", "position_buckets": 6}
ARCHITECTURES = {
    "bert": ("bert", SIZES),
    "ernie-1": ("ernie", SIZES | {"hidden_act": "relu", "layer_norm_eps": 1e-5}),
    "ernie-3": ("ernie", SIZES | {"use_task_id": True, "type_vocab_size": 4, "layer_norm_eps": 1e-5}),
    "roberta": ("roberta", SIZES | {"type_vocab_size": 1}),
    "xlm-roberta": ("xlm-roberta", SIZES | {"type_vocab_size": 1}),
    "mpnet": ("mpnet", SIZES),
    "modernbert": ("modernbert", MODERNBERT | {"classifier_pooling": "mean"}),
    "electra": ("electra", SIZES | {"embedding_size": 16}),
    "deberta-v3": ("deberta-v2", DEBERTA_V3 | {"max_relative_positions": 8}),
    "distilbert": (
        "distilbert",
        {"vocab_size": 60, "dim": 32, "n_layers": 2, "n_heads": 4, "hidden_dim": 48},
    ),
}
T5 = {"vocab_size": 60, "d_model": 32, "d_kv": 6, "d_ff": 48, "num_layers": 2, "num_heads": 4}
T5 |= {"decoder_start_token_id": 0}
BART = {"vocab_size": 60, "d_model": 32, "max_position_embeddings": 160, "init_std": 0.2}
BART |= {"encoder_layers": 2, "encoder_attention_heads": 4, "encoder_ffn_dim": 48}
BART |= {"decoder_layers": 3, "decoder_attention_heads": 2, "decoder_ffn_dim": 24}
GENERATORS = {
    "t5": ("t5", T5),
    "t5-gated": ("t5", T5 | {"feed_forward_proj": "gated-gelu"}),
    "mt5": ("mt5", T5 | {"initializer_factor": 0.5}),
    "bart": ("bart", BART),
    "bart-scaled": ("bart", BART | {"scale_embedding": True, "activation_function": "relu"}),
}


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


@pytest.fixture(scope="module")
def transformers():
    import transformers

    return transformers


def random_model(torch, transformers, auto_class, model_type, **config):
    torch.manual_seed(0)
    model = getattr(transformers, auto_class).from_config(
        transformers.AutoConfig.for_model(model_type, **config)
    )
    with torch.no_grad():
        for parameter in model.parameters():  # biases start at 0 and scales at 1, which would hide faults
            parameter.add_(0.05 * torch.randn_like(parameter))
    return model.eval()


def random_ids(lengths, seed=0, low=5, high=60):
    return Ragged.from_lengths(np.random.default_rng(seed).integers(low, high, lengths.sum()), lengths)


def their_inputs(torch, rows, pad_id):
    ids = rows["input_ids"]
    inputs = {
        "input_ids": ids.padded(pad_id),
        "attention_mask": Ragged(ids.values * 0 + 1, ids.offsets).padded(0),
    }
    if "token_type_ids" in rows:
        inputs["token_type_ids"] = rows["token_type_ids"].padded(0)
    return {name: torch.tensor(value, dtype=torch.int64) for name, value in inputs.items()}


class Ours:
    def __init__(self, backend_name, folder, head, outputs):
        checkpoint = StoredModel.open(str(folder))
        config = NetworkConfig(body=checkpoint.body, head=head, outputs=outputs)
        self.network = build_network(config)
        task_class = next(each.transformers_class for each in all_families() if each.head_name == head)
        self.weights = checkpoint.weights_for(task_class, self.network.params, keep_head=True, seed=0)
        self.session = open_backend(backend_name, "cpu").session(self.network.params, self.weights)
        self.names = config.architecture.layer_names(
            config.body, checkpoint.foreign["model_type"], task_class
        )

    def logits(self, rows):
        return self.session.run(lambda ops: ops.to_numpy(self.network.logits(ops, Batch(rows))))

    def backward(self, rows):
        batch = Batch(rows)
        loss = partial(share_of_loss, self.network, batch, self.network.loss_weight(batch))
        return float(self.session.backward(loss, None))

    def assert_equal_by_name(self, ours, model, value_of, atol=1e-4):
        theirs = {
            name.removeprefix(f"{model.base_model_prefix}."): each for name, each in model.named_parameters()
        }
        assert len(ours) == len(theirs)
        for name, value in ours.items():
            foreign = foreign_name(name, self.names)
            expected = value_of(theirs[foreign.name]).numpy()
            np.testing.assert_allclose(
                value.T if foreign.transposed else value, expected, atol=atol, err_msg=name
            )

    def assert_matches(self, rows, model, loss, logits):
        assert self.weights.new == self.weights.unused == []
        np.testing.assert_allclose(self.logits(rows), logits.detach().numpy(), rtol=0, atol=1e-4)
        assert self.backward(rows) == pytest.approx(loss.item(), abs=1e-4)
        loss.backward()
        self.assert_equal_by_name(self.session.gradients(), model, lambda parameter: parameter.grad)


@pytest.mark.parametrize("pretrained", [TINY_BERT, "google-bert/bert-base-cased", "FacebookAI/roberta-base"])
def test_real_checkpoints_give_the_same_logits_and_gradients(
    torch, transformers, backend_name, tmp_path, pretrained
):
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(pretrained).eval()
    model.save_pretrained(tmp_path)
    texts = ["The cat sat.", "Sat the on mat cat the, and then it quickly slept.", "Who did you see?"]
    ids = Ragged.from_lists(transformers.AutoTokenizer.from_pretrained(pretrained)(texts)["input_ids"])
    rows = {"input_ids": ids, "label": np.array([1, 0, 1])}
    theirs = model(**their_inputs(torch, rows, model.config.pad_token_id), labels=torch.tensor([1, 0, 1]))
    Ours(backend_name, tmp_path, "label", 2).assert_matches(rows, model, theirs.loss, theirs.logits)


def test_an_old_hub_checkpoint_is_read_as_transformers_reads_it(torch, transformers, backend_name):
    name = "google-bert/bert-base-cased"  # its norms are still called gamma and beta
    ours = Ours(backend_name, name, "label", 2)
    assert ours.weights.new == ["head.output.weight", "head.output.bias"]
    assert ours.weights.unused
    assert all(unused.startswith("cls.") for unused in ours.weights.unused)
    rows = {"input_ids": random_ids(LENGTHS, low=1000, high=5000)}
    pooled = ours.session.run(
        lambda ops: ops.to_numpy(ours.network.encoder.sentences(ops, Batch(rows).inputs))
    )
    theirs = transformers.AutoModel.from_pretrained(name)(**their_inputs(torch, rows, 0)).pooler_output
    np.testing.assert_allclose(pooled, theirs.detach().numpy(), atol=1e-4)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("head", ["label", "labels", "score", "tags", "span"])
def test_every_encoder_and_head(torch, transformers, backend_name, tmp_path, architecture, head):
    model_type, sizes = ARCHITECTURES[architecture]
    task = {"tags": "TokenClassification", "span": "QuestionAnswering"}.get(head, "SequenceClassification")
    outputs = {"score": 1, "span": 2}.get(head, 3)
    sizes = sizes | {
        "problem_type": {"labels": "multi_label_classification", "score": "regression"}.get(head)
    }
    model = random_model(torch, transformers, f"AutoModelFor{task}", model_type, num_labels=outputs, **sizes)
    model.save_pretrained(tmp_path)
    # Transformers lets padding compete for an answer's ends, so that loss is compared without any.
    lengths = np.full(4, 6) if head == "span" else LENGTHS
    rows = {"input_ids": random_ids(lengths)}
    if model_type in ("bert", "ernie", "electra"):
        rows["token_type_ids"] = random_ids(lengths, 1, 0, 2)
    inputs = their_inputs(torch, rows, model.config.pad_token_id)
    if head == "tags":
        rows |= {"tags": random_ids(lengths, 2, 0, 3), "word_index": random_ids(lengths, 3, -1, 2)}
        targets = {"labels": np.where(rows["word_index"].padded(-1) >= 0, rows["tags"].padded(0), -100)}
    elif head == "span":
        rows |= {"start_position": np.array([0, 1, 2, 3]), "end_position": np.array([0, 4, 2, 5])}
        targets = {"start_positions": rows["start_position"], "end_positions": rows["end_position"]}
    elif head == "labels":
        rows["label"] = Ragged.from_lists([[0, 2], [], [1], [0, 1, 2]])
        targets = {"labels": np.array([[1, 0, 1], [0, 0, 0], [0, 1, 0], [1, 1, 1]], np.float32)}
    else:
        rows["label"] = np.array([0, 2, 1, 1], np.float32 if head == "score" else np.int64)
        targets = {"labels": rows["label"]}
    theirs = model(**inputs, **{name: torch.tensor(value) for name, value in targets.items()})
    logits = torch.stack([theirs.start_logits, theirs.end_logits], -1) if head == "span" else theirs.logits
    if head in ("tags", "span"):
        logits = logits[inputs["attention_mask"].bool()]
    Ours(backend_name, tmp_path, head, outputs).assert_matches(rows, model, theirs.loss, logits)


_BIASES = {f"{name}_bias": True for name in ("norm", "attention", "mlp", "classifier")}
_ROTARY = {
    "full_attention": {"rope_type": "yarn", "rope_theta": 500.0, "factor": 4.0},
    "sliding_attention": {"rope_type": "linear", "rope_theta": 100.0, "factor": 2.0},
}
LONG_AND_RARE = {
    "mpnet's last bucket": ("mpnet", SIZES, 150),
    "modernbert in tiles": ("modernbert", MODERNBERT | {"local_attention": 128}, 600),
    "modernbert's options": (
        "modernbert",
        MODERNBERT | _BIASES | {"rope_parameters": _ROTARY, "hidden_activation": "silu"},
        20,
    ),
    "electra at full width": ("electra", SIZES | {"embedding_size": 32}, 9),
    "deberta-v3's own buckets": ("deberta-v2", DEBERTA_V3 | {"position_buckets": 256}, 530),
    "deberta unshared": ("deberta-v2", DEBERTA | {"max_relative_positions": 5, "type_vocab_size": 2}, 9),
    "deberta with one term": ("deberta-v2", DEBERTA_V3 | {"pos_att_type": ["p2c"]}, 9),
    "deberta's bare defaults": ("deberta-v2", SIZES, 9),
}


@pytest.mark.parametrize(("model_type", "sizes", "length"), LONG_AND_RARE.values(), ids=LONG_AND_RARE)
def test_long_rows_and_rarer_configs(torch, transformers, backend_name, tmp_path, model_type, sizes, length):
    model = random_model(torch, transformers, "AutoModelForSequenceClassification", model_type, **sizes)
    model.save_pretrained(tmp_path)
    rows = {"input_ids": random_ids(np.array([length, 3])), "label": np.array([0, 1])}
    theirs = model(**their_inputs(torch, rows, 1), labels=torch.tensor(rows["label"]))
    Ours(backend_name, tmp_path, "label", 2).assert_matches(rows, model, theirs.loss, theirs.logits)


@pytest.mark.parametrize("weight_format", ["safetensors", "pytorch", "paddlenlp", "wenxin"])
def test_ernie_in_every_weight_format(torch, transformers, backend_name, tmp_path, weight_format):
    from tests.weights.writers import save_as

    model = random_model(torch, transformers, "AutoModel", "ernie", **ARCHITECTURES["ernie-3"][1])
    save_as(model, tmp_path, weight_format)
    ours = Ours(backend_name, tmp_path, "label", 2)
    assert (ours.weights.new, ours.weights.unused) == (["head.output.weight", "head.output.bias"], [])
    rows = {"input_ids": random_ids(LENGTHS), "token_type_ids": random_ids(LENGTHS, 1, 0, 4)}
    pooled = ours.session.run(
        lambda ops: ops.to_numpy(ours.network.encoder.sentences(ops, Batch(rows).inputs))
    )
    np.testing.assert_allclose(
        pooled, model(**their_inputs(torch, rows, 0)).pooler_output.detach(), atol=1e-4
    )


@pytest.mark.parametrize("name", GENERATORS)
def test_every_encoder_with_a_decoder(torch, transformers, backend_name, tmp_path, name):
    model_type, config = GENERATORS[name]
    model = random_model(torch, transformers, "AutoModelForSeq2SeqLM", model_type, **config)
    if name == "mt5":  # as it is published; Transformers would tie a new one
        model.lm_head.weight = torch.nn.Parameter(0.2 * torch.randn_like(model.lm_head.weight))
    if name == "bart-scaled":
        model.final_logits_bias.normal_()
    model.save_pretrained(tmp_path)
    # Long enough to reach the last of the position buckets.
    rows = {
        "input_ids": random_ids(np.array([150, 3, 12])),
        "target_ids": random_ids(np.array([4, 140, 1]), 1),
    }
    labels = torch.tensor(rows["target_ids"].padded(-100))
    theirs = model(**their_inputs(torch, rows, 0), labels=labels)
    Ours(backend_name, tmp_path, "text", 60).assert_matches(
        rows, model, theirs.loss, theirs.logits[labels >= 0]
    )


@pytest.mark.parametrize(("name", "beams"), [("t5-small", 1), ("t5-small", 4), ("flan-t5-small", 1)])
def test_t5_generates_the_same_text(transformers, backend_name, name, beams):
    name = f"google/{name}" if name.startswith("flan") else f"google-t5/{name}"
    sentences = [
        "A dog runs.",
        "Two old friends are cooking dinner while it rains outside.",
        "Where is my red hat?",
    ]
    texts = [f"translate English to German: {sentence}" for sentence in sentences]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    generated = transformers.AutoModelForSeq2SeqLM.from_pretrained(name).generate(
        **tokenizer(texts, padding=True, return_tensors="pt"), num_beams=beams, max_new_tokens=12
    )
    ours = wenxin_x.load(name, backend=backend_name, beams=beams, max_new_tokens=12).predict(texts)
    assert [each["output"] for each in ours] == tokenizer.batch_decode(generated, skip_special_tokens=True)


def test_clipping_and_adamw_give_the_same_weights(torch, transformers, backend_name, tmp_path):
    model = random_model(torch, transformers, "AutoModelForSequenceClassification", "bert", **SIZES)
    model.save_pretrained(tmp_path)
    ours = Ours(backend_name, tmp_path, "label", 2)
    ours.session.start_training(AdamW(weight_decay=0.5, epsilon=1e-4, clip_norm=0.5))
    groups = [{"params": [each], "weight_decay": 0.5 * (each.ndim > 1)} for each in model.parameters()]
    optimizer = torch.optim.AdamW(groups, lr=1e-2, eps=1e-4)
    for step in range(4):
        rows = {"input_ids": random_ids(LENGTHS, step), "label": np.array([0, 1, 1, 0])}
        model(**their_inputs(torch, rows, 0), labels=torch.tensor(rows["label"])).loss.backward()
        assert torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5) > 0.5
        optimizer.step()
        optimizer.zero_grad()
        ours.backward(rows)
        ours.session.update(1e-2)
    ours.assert_equal_by_name(ours.session.weights(), model, lambda parameter: parameter.detach())


def test_a_checkpoint_without_its_head_cannot_predict(torch, transformers, tmp_path):
    model = random_model(torch, transformers, "AutoModelForSequenceClassification", "bert", **SIZES)
    body = {name: value for name, value in model.state_dict().items() if not name.startswith("classifier")}
    model.save_pretrained(tmp_path, state_dict=body)
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nthe\ncat\nsat\n")
    with pytest.raises(wenxin_x.ConfigError, match="head is missing"):
        open_trained(str(tmp_path))

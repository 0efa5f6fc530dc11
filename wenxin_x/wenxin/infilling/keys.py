"""The keys of a config that only ERNIE-GEN reads."""

from typing import Annotated, Literal

from pydantic import Field

from wenxin_x.wenxin.schema import (
    Count,
    ExistingPath,
    Flag,
    Natural,
    Positive,
    RequiredPath,
    Section,
    Share,
    TokenizerName,
)

ROLES = 3  # in a dialogue: the speaker who answers, the other one, and knowledge


class ReaderKeys(Section):
    """A reader's `extra_params`."""

    vocab_path: RequiredPath
    tokenizer: TokenizerName = "FullTokenizer"
    do_lower_case: Flag = True
    spm_model_path: ExistingPath = ""
    tokenized_input: Flag = False
    task_type: Literal["normal", "trans", "dialog"] = "normal"
    src_vocab_path: ExistingPath = ""
    src_tokenizer: TokenizerName | None = None
    src_do_lower_case: Flag = True
    src_spm_model_path: ExistingPath = ""
    turn_type_size: Annotated[int, Field(ge=2, le=10_000)] = 16
    max_src_len: Annotated[int, Field(ge=3)] = 320
    max_tgt_len: Annotated[int, Field(ge=2)] = 64
    continuous_position: Flag = True

    # These change no stored id.
    tgt_type_id: Annotated[int, Field(ge=1, le=10_000)] = 1
    max_dec_len: Count = 32
    two_stream: Flag = True
    mask_prob: Annotated[float, Field(ge=0, le=1)] = 0.5
    random_noise: Flag = False
    in_tokens: Flag = False
    random_seed: Natural | None = None
    do_dec: Flag = True
    max_seq_len: Count = 512


TRAINING_KEYS = ("max_dec_len", "two_stream", "mask_prob", "random_noise", "in_tokens", "random_seed")
READ_TIME_KEYS = (*TRAINING_KEYS, "tgt_type_id", "do_dec", "max_seq_len")


class ModelKeys(Section):
    beam_size: Count = 1
    length_penalty: Annotated[float, Field(ge=0, le=100)] = 0.0
    label_smooth: Share = 0.0
    weight_sharing: Flag = True
    role_type_size: Annotated[int, Field(ge=2)] = 16
    turn_type_size: Annotated[int, Field(ge=2)] | None = None  # None: the reader's


class EncoderKeys(Section):
    """Further keys of the file that `model.embedding.config_path` names. Only one kind of block is built."""

    epsilon: Positive = 1e-5
    tgt_vocab_size: Natural = 0
    emb_mapping_in: Literal[False] = False
    param_share: Literal["normal"] = "normal"
    pre_encoder_cmd: Literal["nd"] = "nd"
    preprocess_cmd: Literal[""] = ""
    postprocess_cmd: Literal["dan"] = "dan"

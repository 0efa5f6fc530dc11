"""Wenxin's constants, under its names and with its values."""

from enum import IntEnum, StrEnum


class MaxTruncation(IntEnum):
    KEEP_HEAD = 0
    KEEP_TAIL = 1
    KEEP_BOTH_HEAD_TAIL = 2


class EmbeddingType(IntEnum):
    """What a field's ids are meant to be looked up in."""

    NONE_EMBEDDING = 0
    ERNIE_EMBEDDING = 1
    FLUID_EMBEDDING = 2


class DataShape(StrEnum):
    STRING = "string"
    INT = "int"
    FLOAT = "float"


class FleetMode(StrEnum):
    NO_FLEET = "NO_FLEET"
    CPU_MODE = "CPU"
    GPU_MODE = "GPU"


class FieldLength:
    """How many arrays a field reader yields."""

    CUSTOM_TEXT_FIELD = 3
    ERNIE_TEXT_FIELD = 6
    SINGLE_SCALAR_FIELD = 1
    ARRAY_SCALAR_FIELD = 2
    BASIC_TEXT_FIELD = 2
    GENERATE_LABEL_FIELD = 6


class InstanceName:
    """The names of arrays, phases and results."""

    SRC_IDS = "src_ids"
    SENTENCE_IDS = "sent_ids"
    POS_IDS = "pos_ids"
    MASK_IDS = "mask_ids"
    TASK_IDS = "task_ids"
    SEQ_LENS = "seq_lens"
    REL_POS_IDS = "rel_pos_ids"
    DEEP_IDS = "deep_ids"
    BEG_IDS = "beg_ids"
    END_IDS = "end_ids"

    TRAIN_LABEL_SRC_IDS = "train_label_src_ids"
    TRAIN_LABEL_MASK_IDS = "train_label_mask_ids"
    TRAIN_LABEL_SEQ_LENS = "train_label_seq_lens"
    INFER_LABEL_SRC_IDS = "infer_label_src_ids"
    INFER_LABEL_MASK_IDS = "infer_label_mask_ids"
    INFER_LABEL_SEQ_LENS = "infer_label_seq_lens"

    RECORD_ID = "id"
    RECORD_EMB = "emb"
    SEQUENCE_EMB = "sequence_output"
    POOLED_EMB = "pooled_output"

    TARGET_FEED_NAMES = "target_feed_name"
    TARGET_PREDICTS = "target_predicts"
    PREDICT_RESULT = "predict_result"
    LABEL = "label"
    LOSS = "loss"
    CRF_EMISSION = "crf_emission"

    TRAINING = "training"
    EVALUATE = "evaluate"
    TEST = "test"
    SAVE_INFERENCE = "save_inference"

    STEP = "steps"
    SPEED = "speed"
    TIME_COST = "time_cost"
    GPU_ID = "gpu_id"

"""Train the GRU in PyTorch, and save it as ONNX."""

from collections import Counter

import numpy as np
import polars as pl
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn
from torch.nn import functional

from modelyard.components.learners.deadline import Deadline
from modelyard.components.learners.device import device
from modelyard.components.learners.graph_writer import serialized
from modelyard.components.linker.gru import PADDING, PLAIN_INPUTS, SUMMARY_TOKENS, TITLE_TOKENS, TOKEN, UNKNOWN, Inputs
from modelyard.components.linker.records import category_columns, is_among_latest, weekday_and_hour
from modelyard.model_format import Files, packed
from modelyard.tables.table import Array

EMBEDDING, STATE, CATEGORY, DENSE, VECTOR = 100, 64, 16, 192, 64
SHARPNESS = 16.0
"""A master's score is this times a cosine."""
BATCH, RATE = 256, 0.01
FORGOTTEN_SHARE = 0.1
"""Of tokens and categories, read as unknown in training, so that the unknown id means something."""
TRUSTED_ROWS, CENTRE_ROWS = 20, 8
MOST_TOKENS, ROWS_A_MASTER = 50_000, 100


class Network(nn.Module):
    def __init__(self, inputs: Inputs, masters: int) -> None:
        super().__init__()
        self.widths = [inputs.length, len(inputs.categories), PLAIN_INPUTS]
        self.tokens = nn.Embedding(len(inputs.tokens) + 2, EMBEDDING)
        self.categories = nn.Embedding(1 + sum(map(len, inputs.categories)), CATEGORY)
        self.gru = nn.GRU(EMBEDDING, STATE, batch_first=True)
        self.first = nn.Linear(STATE + CATEGORY * len(inputs.categories) + PLAIN_INPUTS, DENSE)
        self.second = nn.Linear(DENSE, VECTOR)
        self.masters = nn.Parameter(0.05 * torch.randn(masters, VECTOR))
        nn.init.normal_(self.categories.weight, std=0.1)

    def forward(self, matrix: Tensor) -> Tensor:
        """A unit vector for each row."""
        tokens, categories, plain = matrix.split(self.widths, dim=1)
        real = (tokens != PADDING)[..., None]
        if self.training:
            tokens, categories = (
                ids.masked_fill(torch.rand_like(ids) < FORGOTTEN_SHARE, UNKNOWN) for ids in (tokens, categories)
            )
        states, _ = self.gru(self.tokens(tokens.long()))
        text = ((states + 1) * real).amax(dim=1) - 1  # Each unit's peak, over the real tokens.
        joined = torch.cat([text, self.categories(categories.long()).flatten(1), plain], dim=1)
        return functional.normalize(self.second(self.first(joined).relu()))

    def last_layer(self) -> Tensor:
        return SHARPNESS * functional.normalize(self.masters)

    def to_onnx(self) -> bytes:
        def gates(name: str) -> Array:
            reset, update, new = np.split(constants.pop(f"gru.{name}_l0"), 3)
            return np.concatenate([update, reset, new])[None]

        constants = {name: value.cpu().numpy() for name, value in self.state_dict().items() if name != "masters"}
        constants |= {
            "W": gates("weight_ih"),
            "R": gates("weight_hh"),
            "B": np.hstack([gates("bias_ih"), gates("bias_hh")]),
        }
        constants |= {"widths": np.array(self.widths), "axis": np.array([1]), "last": np.array([2])}
        constants |= {"padding": np.array(PADDING), "one": np.array(1, np.float32), "floor": np.array(-1, np.float32)}
        node = helper.make_node
        nodes = [
            node("Split", ["matrix", "widths"], ["token_floats", "category_floats", "plain"], axis=1),
            node("Transpose", ["token_floats"], ["by_step"]),
            node("Cast", ["by_step"], ["token_ids"], to=TensorProto.INT64),
            node("Gather", ["tokens.weight", "token_ids"], ["embedded"]),
            node("GRU", ["embedded", "W", "R", "B"], ["all_states"], hidden_size=STATE, linear_before_reset=1),
            node("Squeeze", ["all_states", "axis"], ["states"]),
            node("Equal", ["token_ids", "padding"], ["is_padding"]),
            node("Cast", ["is_padding"], ["padded"], to=TensorProto.FLOAT),
            node("Unsqueeze", ["padded", "last"], ["penalty"]),
            node("Add", ["penalty", "penalty"], ["double_penalty"]),
            node("Sub", ["states", "double_penalty"], ["real_states"]),
            node("ReduceMax", ["real_states"], ["peaks"], axes=[0], keepdims=0),
            node("Clip", ["peaks", "floor", "one"], ["text"]),
            node("Cast", ["category_floats"], ["category_ids"], to=TensorProto.INT64),
            node("Gather", ["categories.weight", "category_ids"], ["by_category"]),
            node("Flatten", ["by_category"], ["places"]),
            node("Concat", ["text", "places", "plain"], ["joined"], axis=1),
            node("Gemm", ["joined", "first.weight", "first.bias"], ["dense"], transB=1),
            node("Relu", ["dense"], ["active"]),
            node("Gemm", ["active", "second.weight", "second.bias"], ["vector"], transB=1),
            node("LpNormalization", ["vector"], ["scores"], axis=1),
        ]
        return serialized(nodes, constants, sum(self.widths), VECTOR)


def deduplicated(records: pl.DataFrame) -> pl.DataFrame:
    """The latest of each set of records that the GRU could hardly tell apart, and not too many of one master."""
    weekday, hour = weekday_and_hour(records["start"].to_numpy())
    alike = [
        "master",
        "title",
        pl.col("summary").str.head(30),
        *category_columns(records),
        pl.lit(pl.Series("slot", 24 * weekday + hour // 3)),
    ]
    distinct = records.filter(pl.struct(alike).is_last_distinct())
    return distinct.filter(is_among_latest(ROWS_A_MASTER))


def learn_inputs(records: pl.DataFrame) -> Inputs:
    texts = [
        TOKEN.findall(title)[:TITLE_TOKENS] + TOKEN.findall(summary)[:SUMMARY_TOKENS]
        for title, summary in records.select("title", "summary").unique(maintain_order=True).iter_rows()
    ]
    counts = Counter(token for text in texts for token in text)
    start = records["start"].fill_nan(None).drop_nulls().to_numpy()
    return Inputs(
        tokens=[token for token, count in counts.most_common(MOST_TOKENS) if count > 1],
        categories=[records[name].unique().sort().to_list() for name in category_columns(records)],
        length=max(1, int(np.quantile([len(text) for text in texts], 0.95))),
        window=(start.min(), start.max()) if len(start) else (0, 0),
    )


def train_gru(records: pl.DataFrame, most_rows: int, seed: int, deadline: Deadline) -> Files:
    """Learn the masters of de-duplicated records, from at most `most_rows` rows in all."""
    inputs = learn_inputs(records)
    masters, labels = np.unique(records["master"].to_numpy(), return_inverse=True)
    matrix, truth = (torch.as_tensor(array, device=device()) for array in (inputs.encode(records), labels))
    batch = min(BATCH, max(16, len(records) // 20))
    steps = max(1, min(most_rows, 8 * len(records)) // batch)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = Network(inputs, len(masters)).to(device())
        optimiser = torch.optim.Adam(network.parameters(), fused=True)
        for step in range(steps):
            optimiser.param_groups[0]["lr"] = RATE * min(1, (step + 1) / 10, 2 * (1 - step / steps))
            rows = torch.randint(len(matrix), (batch,), device=device())
            functional.cross_entropy(network(matrix[rows]) @ network.last_layer().T, truth[rows]).backward()
            optimiser.step()
            optimiser.zero_grad()
            if deadline.passed:
                break
    # In so short a training, a master with few records is better placed at the centre of their vectors.
    latest = torch.tensor(records.select(is_among_latest(CENTRE_ROWS)).to_series().to_numpy(), device=device())
    with torch.no_grad():
        vectors = torch.cat([network.eval()(rows) for rows in matrix[latest].split(BATCH)])
        centres = functional.normalize(torch.zeros_like(network.masters).index_add_(0, truth[latest], vectors))
        trusted = (truth.bincount() / (truth.bincount() + TRUSTED_ROWS))[:, None]
        network.masters.copy_(centres.lerp(functional.normalize(network.masters), trusted))
    return {
        "gru.json": inputs.model_dump_json().encode(),
        "gru.onnx": network.to_onnx(),
        "gru.npz": packed({"masters": masters, "weights": network.last_layer().detach().cpu().numpy()}),
    }

"""Train the caption decoder in Keras, and export one step of it so that predicting needs no TensorFlow."""

import os
from typing import Any

import numpy as np

from modelyard.components.learners.deadline import Deadline
from modelyard.components.multimodal.captions import BOUNDARY
from modelyard.tables.table import Array

os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # It announces itself on standard error, and is no quicker here.

import keras
import tensorflow as tf

PHOTO_WIDTH, WORD_WIDTH, STATE_WIDTH = 192, 96, 256
BATCH, EPOCHS, FEWEST_STEPS, MOST_STEPS, RATE = 64, 20, 400, 3000, 0.004
PHOTO_SCALE = 8
PADDING = -1


class Decoder:
    """An LSTM that is given the photo's vector beside the last word, at every step."""

    def __init__(self, tokens: int) -> None:
        self.photo = keras.layers.Dense(PHOTO_WIDTH, activation="tanh")
        self.word = keras.layers.Embedding(tokens, WORD_WIDTH)
        self.lstm = keras.layers.LSTM(STATE_WIDTH, return_sequences=True)
        self.next_word = keras.layers.Dense(tokens)

    def for_training(self, width: int, length: int) -> Any:
        looks, words = keras.Input((width,)), keras.Input((length,), dtype="int32")
        photo = keras.layers.RepeatVector(length)(self.photo(keras.layers.Dropout(0.3)(PHOTO_SCALE * looks)))
        states = self.lstm(keras.layers.Concatenate()([photo, self.word(words)]))
        return keras.Model([looks, words], self.next_word(keras.layers.Dropout(0.3)(states)))

    def exported(self, width: int) -> bytes:
        import tf2onnx

        signature = [
            tf.TensorSpec((None, width), tf.float32, "looks"),
            tf.TensorSpec((None,), tf.int32, "word"),
            tf.TensorSpec((None, 2 * STATE_WIDTH), tf.float32, "state"),
        ]

        def step(looks: Any, word: Any, state: Any) -> Any:
            inputs = tf.concat([self.photo(PHOTO_SCALE * looks), self.word(word)], axis=1)
            output, states = self.lstm.cell(inputs, tf.split(state, 2, axis=1))
            return tf.nn.log_softmax(self.next_word(output)), tf.concat(states, axis=1)

        graph, _ = tf2onnx.convert.from_function(tf.function(step, autograph=False), signature, opset=17)
        return bytes(graph.SerializeToString())


def train_decoder(captions: list[list[int]], looks: Array, tokens: int, seed: int, deadline: Deadline) -> bytes:
    keras.backend.clear_session()
    keras.utils.set_random_seed(seed)
    length = 1 + max(map(len, captions))
    wanted = np.array(
        [[*caption, BOUNDARY] + [PADDING] * (length - 1 - len(caption)) for caption in captions], np.int32
    )
    before = np.pad(wanted[:, :-1].clip(BOUNDARY), ((0, 0), (1, 0)))
    steps = int(np.clip(EPOCHS * len(captions) // BATCH, FEWEST_STEPS, MOST_STEPS))
    decoder = Decoder(tokens)
    model = decoder.for_training(looks.shape[1], length)
    model.compile(
        keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(RATE, steps), clipnorm=1.0),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=PADDING),
    )
    random = np.random.default_rng(seed)
    for step in range(steps):
        rows = random.integers(len(captions), size=BATCH)
        model.train_on_batch([looks[rows], before[rows]], wanted[rows])
        if deadline.passed and step >= FEWEST_STEPS // 8:
            break
    return decoder.exported(looks.shape[1])

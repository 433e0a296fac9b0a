"""The parts of a split network, and what trains and saves them. Importing this loads torch."""

from colonnade_common.data.encoders.adam import Adam
from colonnade_common.data.encoders.build import build_encoder
from colonnade_common.data.encoders.encoder import EncoderNetwork
from colonnade_common.data.encoders.layers import mlp, seed_generators
from colonnade_common.data.encoders.weights import load_weights, weights_of

__all__ = ["Adam", "EncoderNetwork", "build_encoder", "load_weights", "mlp", "seed_generators", "weights_of"]

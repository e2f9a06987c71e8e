"""Ready-made torsos for `fa.Neural`."""

from jaxrl_fa.networks.conv import Conv
from jaxrl_fa.networks.mixed import Mixed
from jaxrl_fa.networks.mlp import MLP
from jaxrl_fa.networks.pixels import MinAtar, Nature
from jaxrl_fa.networks.pretrained import Pretrained
from jaxrl_fa.networks.streaming import Streaming, StreamingAtari, sparse_init

__all__ = [
    "MLP",
    "Conv",
    "MinAtar",
    "Mixed",
    "Nature",
    "Pretrained",
    "Streaming",
    "StreamingAtari",
    "sparse_init",
]

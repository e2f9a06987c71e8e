from .base import Env as Env
from .registry import make as make
from .registry import names as names

from . import game2048 as game2048
from . import textbook as textbook
from . import tic_tac_toe as tic_tac_toe
from .base import Env as Env
from .finite import FiniteMDP as FiniteMDP
from .registry import make as make
from .registry import names as names

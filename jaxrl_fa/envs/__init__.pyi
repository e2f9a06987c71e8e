from .base import Env as Env
from .base import Outcome as Outcome
from .games import game2048 as game2048
from .games import tic_tac_toe as tic_tac_toe
from .registry import make as make
from .registry import names as names
from .tasks import textbook as textbook
from .tasks.finite import FiniteMDP as FiniteMDP

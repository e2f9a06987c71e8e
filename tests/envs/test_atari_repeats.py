from experiments.checks import atari_repeats


def test_a_seed_gives_the_same_frames_twice_and_across_a_resume_in_a_new_process():
    games = [f"ALE/{game}-v5" for game in ("Qbert", "Tetris", "Amidar", "TicTacToe3D")]
    assert atari_repeats.faults(games) == []

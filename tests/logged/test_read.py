"""`fa.logged.read`, against values worked out by hand and against pandas' and Minari's own."""

import re
import sys
import tracemalloc

import gymnasium
import jax
import minari
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

import jaxrl_fa as fa
from jaxrl_fa.logged import sheets

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:minari")

CLEAN = """\
obs_0,obs_1,action,reward,next_obs_0,next_obs_1,terminated,truncated
0.5,1,0,100000,1.5,2,False,False
1.5,2,1,-0.25,2.5,3,True,False
0.5,4,1,1.125,3.5,5,False,True
"""
HEAD = "obs,reward,next_obs,terminated\n"


@pytest.fixture(params=[1, 100_000], ids=["row by row", "at once"])
def read(request, tmp_path, monkeypatch):
    """Reads text. Nothing may depend on where the chunks end."""
    monkeypatch.setattr(sheets, "CHUNK_CELLS", request.param)

    def read(text, **options):
        path = tmp_path / "log.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return fa.logged.read(path, **options)

    return read


@pytest.fixture
def read_npz(tmp_path):
    def read(**arrays):
        np.savez(tmp_path / "log.npz", **arrays)
        return fa.logged.read(tmp_path / "log.npz")

    return read


def refused(message):
    return pytest.raises(fa.InputError, match=".*".join(map(re.escape, message.split("…"))))


def same(actual, expected, dtype):
    assert type(actual) is np.ndarray
    np.testing.assert_array_equal(actual, np.array(expected, dtype), strict=True)


def european(text):
    return text.replace(",", ";").replace(".", ",")


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": european(CLEAN),
    "quoted decimal commas": re.sub(r"[^;\n]+", r'"\g<0>"', european(CLEAN)).replace(";", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "capitals": CLEAN.upper(),
    "brackets": re.sub(r"obs_(\d)", r"Obs[\1]", CLEAN).replace("next_", "Next-"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,,,\n  \n"),
    "title": "State, reward; and so on\nexported,2024\n\n" + CLEAN,
    "exponent": CLEAN.replace("100000", "1e5"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators below": CLEAN.replace("e\n", "e,,,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "notes": CLEAN.replace("ed\n", "ed,note\n").replace("e\n", 'e,"a, b\nc"\n'),
    "index": "".join(f"{i or ''},{row}\n" for i, row in enumerate(CLEAN.split())),
    "all at once": "\ufeffLog;;\r\n;;\r\n" + european(CLEAN).upper().replace("\n", ";\r\n;;\r\n"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_however_it_is_saved(read, text):
    data = read(text)
    same(data.obs, [[0.5, 1], [1.5, 2], [0.5, 4]], "f4")
    same(data.next_obs, [[1.5, 2], [2.5, 3], [3.5, 5]], "f4")
    same(data.action, [0, 1, 1], "i4")
    same(data.reward, [100000, -0.25, 1.125], "f4")
    same(data.terminated, [0, 1, 0], bool)
    same(data.truncated, [0, 0, 1], bool)
    assert data.next_action is data.ratio is data.discount is data.extras is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (HEAD, "no rows"),
        ("0,1,1,0\n", "no row names the columns"),
        ("0,1,1,0\n" + HEAD + "0,1,1,0", "row 1 is data"),
        ("Title\n\n" + HEAD + "0,1,1,0\n\n,,,\n1,,2,0", "row 7, column 'reward': …missing"),
        (HEAD[:-1] + ',note\n0,1,1,0,"a\nb"\n1,x,2,0,', "row 4, column 'reward': 'x' is not"),
        (HEAD + "0,1,1,", "row 2, column 'terminated': …missing"),
        (HEAD + "0,1,1,0\n0,1", "row 3, column 'terminated': …missing"),
        (HEAD + "0,1,,0", "row 2, column 'next_obs': …missing"),
        (HEAD + "NA,1,,1", "row 2, column 'obs': …missing"),
        (HEAD + "0,1,1,2", "row 2, column 'terminated': 2 is neither"),
        (HEAD + "0,1,1,maybe", "'maybe' is neither"),
        (HEAD + "0,-inf,1,0", "row 2, column 'reward': -inf"),
        (HEAD + "0,1e39,1,0", "too large for float32"),
        (HEAD + "0,1_0,1,0", "'1_0' is not a number"),
        (HEAD + "0,1\x005,1,0", "row 2"),
        (HEAD + "0,1,1,0\n0,1,2147483648,0", "row 3, column 'next_obs': …int32"),
        (HEAD + "0,1,1,0\n0,1,5,1,0", "row 3 has 5 cells"),
        (HEAD + "0,1,1,0\n" * 60 + "0,1,5,1,0", "row 62 has 5 cells"),
        (HEAD + "0,1,1,0\n" * 60 + "0,1,0,1,,0,1", "row 62 has 7 cells"),
        (HEAD + '0,1,1,0\n0,"1,1,0\n0,1,1,0', "row 3 opens a quote"),
        (HEAD + "0,1,1,0\n" + HEAD, "row 3, column 'obs'"),
        (HEAD + '0,"1,234",1,0', "row 2, column 'reward': '1,234' could be…decimal="),
        (european(HEAD) + "0;7;1;0\n0;1.234;1;0", "row 3, column 'reward': '1.234' could be"),
        (european(HEAD) + "0,5;7;1;0\n0;1.234;1;0", "both points and commas…row 3"),
        (HEAD + "0,1\xa0234,1,0", "group thousands…decimal="),
        ("day," + HEAD + "Mon,0,1,1,1\nTotal,0,1,1,1", "row 3 is 'Total'"),
        (european(HEAD) + "0;0,5;1;0\n0;1\x005;1;0", "row 3, column 'reward'"),
        (HEAD + '0.5,"1,234",1,0', "both points and commas"),
        ("obs,reward,terminated,propensity\n0,1,1,0", "row 2, column 'propensity': …above 0"),
        ("obs,reward,terminated,propensity\n0,1,1,1e-60", "too small for float32"),
        ("obs,reward,terminated,discount\n0,1,1,1.5", "between 0 and 1"),
        ("obs,reward,terminated,ratio\n0,1,1,-1", "0 or more"),
        ("obs,reward,terminated,episode\n0,1,1,", "row 2, column 'episode': …missing"),
        ("obs,reward,terminated,truncated,done\n0,1,0,0,1", "row 2, column 'done'"),
        ("obs,reward,terminated\n0,1,0", "no row has a successor"),
        ("episode,obs,reward,terminated\na,0,1,0\nb,0,1,0\na,1,1,1", "row 4…interleaved"),
    ],
)
def test_bad_rows(read, text, message):
    with refused("log.csv: …" + message):
        read(text)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("obs,reward,done", 'columns={"terminated": "done"}'),
        ("obs,reward,game_over", 'columns={"terminated": None}'),
        ("obs,profit,terminated", "no column…reward"),
        ("obs,reward,Reward,terminated", "could each be the reward"),
        ("obs,reward,reward,terminated", "could each be the reward"),
        ("obs,state,reward,terminated", "could each be the obs"),
        ("obs_0,obs_1,obs_time,reward,terminated", "could each be the obs"),
        ("obs,action,action_value,reward,terminated", "could each be the action"),
        ("obs,reward,terminated,terminals", "could each be the terminated"),
        ("obs_0,obs_1,next_obs_0,reward,terminated", "do not pair up"),
        ("obs,next_obs,next_state,reward,terminated", "do not pair up"),
        ("obs,next_action,reward,terminated", "do not pair up"),
        ("obs,reward,terminated,truncted", "'truncted' meant for truncated"),
        ("obs,reward,terminated,was_truncated", "meant for truncated"),
        ("obs,reward,terminated,nxt_obs", "meant for next_obs"),
        ("obs,reward,terminated,next_osb", "meant for next_obs"),
        ("obs,reward,terminated,epsiode", "meant for episode"),
        ("obs,reward,terminated,env_id", "meant for episode"),
        ("obs_0,osb_1,reward,terminated", "meant for obs"),
        ("prev_state,state,reward,terminated", "which observation comes first"),
        ("state_before,state_after,reward,terminated", "which observation comes first"),
    ],
)
def test_doubtful_headers(read, header, message):
    with refused(message):
        read(header + "\n" + ",".join("1" * len(header.split(","))))


@pytest.mark.parametrize(
    ("header", "columns", "obs", "next_obs"),
    [
        ("obs_10,obs_2,next_obs_2,next_obs_10", {}, [2, 1], [3, 4]),
        ("obs_speed,obs_angle,obs_angle_next,obs_speed_next", {}, [1, 2], [4, 3]),
        ("State 1,State 2,NextState1,NextState2", {}, [1, 2], [3, 4]),
        ("obs_t,obs_t+1,timestamp,duration", {}, 1, 2),
        ("state,state',status,notes", {}, 1, 2),
        ("x,v,next_x,next_v", {"obs": ["V", "x"]}, [2, 1], [4, 3]),
        ("a,b,obs,truncted", {"obs": "a", "next_obs": "b", "truncated": None}, 1, 2),
    ],
)
def test_names(read, header, columns, obs, next_obs):
    data = read(f"{header},rewards,terminals\n1,2,3,4,0,0", columns=columns)
    same(data.obs, [obs], "i4")
    same(data.next_obs, [next_obs], "i4")


def test_bad_arguments(read, tmp_path):
    for options, message in [
        ({"columns": {"rewrad": "reward"}}, "did you mean 'reward'"),
        ({"columns": {"reward": "profit"}}, "unknown column 'profit'"),
        ({"columns": {"reward": ["obs_0", "obs_1"]}}, "one column"),
        ({"columns": {"next_obs": "next_obs_0"}}, "same number"),
        ({"decimal": ";"}, "decimal must be"),
        ({"decimal": ","}, "row 2, column 'obs_0': '0.5' is not a number"),
        ({"encoding": "utf-9"}, "unknown encoding"),
    ]:
        with refused(message):
            read(CLEAN, **options)
    with refused("absent.csv: No such file"):
        fa.logged.read(tmp_path / "absent.csv")
    with refused("a path or a MinariDataset"):
        fa.logged.read(pd.DataFrame({"obs": [0]}))


def test_encoding(read):
    with refused("encoding="):
        read(CLEAN.encode("utf-16"))
    same(read(CLEAN.encode("utf-16"), encoding="utf-16").action, [0, 1, 1], "i4")


def test_thousands(read):
    text = european(HEAD) + "0;1.234;1;0\n"
    same(read(text, decimal=".").reward, [1.234], "f4")
    same(read(text + "0;-1.234.567,5;1;0", decimal=",").reward, [1234, -1234567.5], "f4")
    same(read(text + "0;0.5;1;0").reward, [1.234, 0.5], "f4")
    same(read(HEAD + "0,1.234,1,0").reward, [1.234], "f4")


def test_types(read):
    same(read(HEAD + "16777217,1,1,0").obs, [16777217], "i4")
    same(read(HEAD + "0,1,1,0\n1,1,2.0,0").obs, [0, 1], "f4")
    same(read(HEAD + "3000000000,1,1,0\n1,1,2.5,0").obs, [3e9, 1], "f4")
    head = "obs,reward,terminated,action_0,action_1\n0,1,1,1.0,2\n"
    same(read(head).action, [[1, 2]], "i4")
    same(read(head + "0,1,1,0.5,2").action, [[1, 2], [0.5, 2]], "f4")
    with jax.enable_x64():
        same(read(HEAD + "0.1,1,1,0").obs, [0.1], "f8")


def test_optional_fields_and_what_a_terminated_row_may_lack(read):
    data = read(
        "obs,action,reward,next_obs,next_action,terminated,action_probability,discount,ratio\n"
        "3,1,0,4,2.0,0,0.5,1,2\n4,2,0,,,1,1,0.25,0\n5,0,0,6,NaN,1,0.25,0,1"
    )
    same(data.next_obs, [4, 4, 6], "i4")
    same(data.next_action, [2, 2, 0], "i4")
    same(data.extras["probability"], [0.5, 1, 0.25], "f4")
    same(data.discount, [1, 0.25, 0], "f4")
    same(data.ratio, [2, 0, 1], "f4")


@pytest.mark.parametrize(
    ("other", "columns", "terminated", "truncated"),
    [
        ("truncated", {}, [0, 1, 0], [0, 0, 1]),
        ("terminated", {}, [0, 0, 1], [0, 1, 0]),
        ("x", {"terminated": "done"}, [0, 1, 1], [0, 0, 0]),
        ("x", {"truncated": "done"}, [0, 0, 0], [0, 1, 1]),
    ],
)
def test_done(read, other, columns, terminated, truncated):
    text = f"obs,reward,next_obs,done,{other}\n0,0,0,0,0\n0,0,0,1,0\n0,0,0,1,1"
    data = read(text, columns=columns)
    same(data.terminated, terminated, bool)
    same(data.truncated, truncated, bool)


def test_successors_come_from_the_row_below(read):
    rows = ["a,0,0,0", "a,1,1,0"]  # terminated
    rows += ["b,2,0,0", "b,3,0,0", "b,4,0,1"]  # truncated
    rows += ["c,5,0,0", "c,6,0,0"]  # cut without a flag
    rows += ["d,7,1,1", "e,8,0,0"]  # one step each
    rows += ["a,9,0,0", "a,10,0,0"]  # a label again, and the end of the file
    lines = [f"{row},{i}" for i, row in enumerate(rows)]
    data = read("\n".join(["episode,obs,terminated,truncated,reward", *lines]))
    same(data.obs, [0, 1, 2, 3, 5, 7, 9], "i4")
    same(data.reward, [0, 1, 2, 3, 5, 7, 9], "f4")
    same(data.next_obs, [1, 1, 3, 4, 6, 7, 10], "i4")
    same(data.terminated, [0, 1, 0, 0, 0, 1, 0], bool)
    same(data.truncated, [0, 0, 0, 1, 1, 1, 1], bool)


def test_a_new_episode_truncates_the_last(read):
    text = "run,episode,obs,reward,next_obs\n"
    text += "a b,1,0,0,1\na\xa0b,1.0,1,0,2\na b,2,0,0,1\nc,1,0,0,1"
    data = read(text, columns={"episode": ["run", "episode"], "terminated": None})
    same(data.truncated, [0, 1, 1, 0], bool)


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}])
@pytest.mark.parametrize(("dtype", "bits"), [("f4", "u4"), ("f8", "u8")])
def test_floats_keep_their_bits(tmp_path, options, dtype, bits):
    x = np.random.default_rng(0).integers(np.iinfo(bits).max, size=5000, dtype=bits).view(dtype)
    # Through float64, the text of this float32 rounds to its neighbour.
    hard = np.array([0x15AE43FD, 0x15AE43FE, 0x80000000], "u4").view("f4")
    x = np.append(x[np.isfinite(x)], hard)
    frame = pd.DataFrame({"obs": x, "reward": x, "terminated": True})
    frame.to_csv(tmp_path / "log.csv", **options)
    with jax.enable_x64(dtype == "f8"):
        same(fa.logged.read(tmp_path / "log.csv").obs.view(bits), x.view(bits), bits)


def test_memory_stays_within_twice_the_result(tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "CHUNK_CELLS", 2000)
    header, rows = CLEAN.split("\n", 1)
    (tmp_path / "log.csv").write_text(header + "\n" + rows * 20_000)
    tracemalloc.start()
    data = fa.logged.read(tmp_path / "log.csv")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2 * sum(leaf.nbytes for leaf in jax.tree.leaves(data))


D4RL = {
    "observations": np.arange(8.0).reshape(4, 2),
    "actions": np.array([[0.5], [1], [2], [3]]),
    "rewards": np.arange(4).reshape(4, 1),
    "terminals": np.array([0.0, 1, 0, 0]),
    "timeouts": np.array([False, False, False, True]),
}


def test_npz(read_npz):
    data = read_npz(**D4RL, notes=np.array([{}]), episode=np.array(list("aabb")))
    same(data.obs, [[0, 1], [2, 3], [4, 5]], "f4")
    same(data.next_obs, [[2, 3], [2, 3], [6, 7]], "f4")
    same(data.action, [[0.5], [1], [2]], "f4")
    same(data.reward, [0, 1, 2], "f4")
    same(data.terminated, [0, 1, 0], bool)
    same(data.truncated, [0, 0, 1], bool)
    ends = {"reward": [0], "terminated": [True]}
    same(read_npz(obs_1=[3], obs_0=[4], **ends).obs, [[4, 3]], "i4")
    same(read_npz(obs=np.full((1, 1, 2), 255, "u1"), **ends).obs, [[[255, 255]]], "u1")
    same(read_npz(obs=[[1.0, 2]], next_obs=[[np.nan, 0]], **ends).next_obs, [[1, 2]], "f4")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": [0, 1, np.nan, 3]}, "rewards[2]: …NaN"),
        ({"observations": [[0, 0]] * 3 + [[0, np.inf]]}, "observations[3, 1]: inf"),
        ({"observations": [0, 2**31, 0, 0]}, "observations[1]: …int32"),
        ({"observations": np.zeros(5)}, "equal lengths"),
        ({"next_observations": np.zeros((4, 3))}, "differ in shape"),
        ({"rewards": np.zeros((4, 2))}, "one value a row"),
        ({"rewards": list("abcd")}, "must hold numbers"),
        ({"rewards": np.array([{}] * 4)}, "pickles are never loaded"),
        ({"episode": [0, np.nan, 1, 1]}, "episode[1]"),
    ],
)
def test_bad_npz(read_npz, change, message):
    with refused(message):
        read_npz(**D4RL | change)


def test_a_damaged_npz_is_refused_or_read_right(tmp_path):
    path = tmp_path / "log.npz"
    np.savez_compressed(path, obs=[1, 2], reward=[3, 4], terminated=[0, 1])
    whole = path.read_bytes()
    for i in range(0, len(whole), 3):
        path.write_bytes(whole[:i])
        with refused("log.npz"):
            fa.logged.read(path)
        path.write_bytes(whole[:i] + bytes([whole[i] ^ 0x55]) + whole[i + 1 :])
        try:
            same(fa.logged.read(path).reward, [3, 4], "f4")
        except fa.InputError:
            continue


@pytest.fixture
def make_dataset(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def make(episodes, **options):
        buffers = [EpisodeBuffer(**episode) for episode in episodes]
        return minari.create_dataset_from_buffers("toy/log-v0", buffers, **options)

    return make


def test_minari_step_for_step(make_dataset, tmp_path):
    env = minari.DataCollector(gymnasium.make("CartPole-v1", max_episode_steps=18))
    env.action_space.seed(0)
    for seed in range(8):
        env.reset(seed=seed)
        while not any(env.step(env.action_space.sample())[2:4]):
            pass
    dataset = env.create_dataset("toy/pole-v0")
    env.close()
    some = dataset.filter_episodes(lambda episode: episode.id % 2)
    folder = tmp_path / "toy/pole-v0"
    for source in (dataset, some, "minari/toy/pole-v0", folder, folder / "data"):
        data, row = fa.logged.read(source), 0
        for episode in some if source is some else dataset:
            for t in range(len(episode)):
                same(data.obs[row], episode.observations[t], "f4")
                same(data.next_obs[row], episode.observations[t + 1], "f4")
                assert data.action[row] == episode.actions[t]
                assert data.reward[row] == episode.rewards[t]
                assert data.terminated[row] == episode.terminations[t]
                assert data.truncated[row] == episode.truncations[t]
                row += 1
        assert row == len(data.reward)
    assert (data.terminated & ~data.truncated).any()
    assert (data.truncated & ~data.terminated).any()


STEPS = {"rewards": [1, 2], "terminations": [False] * 2, "truncations": [False] * 2}


def test_minari_spaces_and_masks(make_dataset):
    episode = {
        "observations": {"cell": [0, 1, 2], "pair": ([1, 0, 1], np.array([[0.5], [1], [2]]))},
        "actions": [-1, 1],
        "infos": {"action_mask": np.array([[1, 0, 0], [0, 1, 1], [0, 0, 0]], "i1")},
    }
    pair = spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 2, (1,))])
    dataset = make_dataset(
        [episode | STEPS],
        observation_space=spaces.Dict(cell=spaces.Discrete(3), pair=pair),
        action_space=spaces.Discrete(3, start=-1),
    )
    data = fa.logged.read(dataset)
    same(data.action, [0, 2], "i4")
    same(data.obs.obs["cell"], [0, 1], "i4")
    same(data.next_obs.obs["pair"][1], [[1], [2]], "f4")
    same(data.obs.legal, [[1, 0, 0], [0, 1, 1]], bool)
    same(data.next_obs.legal, [[0, 1, 1], [1, 1, 1]], bool)
    same(data.truncated, [0, 1], bool)


def test_minari_multi_discrete_actions(make_dataset):
    dataset = make_dataset(
        [{"observations": [0, 1, 2], "actions": np.array([[1, 2], [2, 1]]), **STEPS}],
        observation_space=spaces.Discrete(3),
        action_space=spaces.MultiDiscrete([2, 3], start=[1, 0]),
    )
    same(fa.logged.read(dataset).action, [2, 4], "i4")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": [1, np.nan]}, "episode 1, step 1, reward"),
        ({"actions": [0, 2]}, "episode 1, step 1, action: 2 is outside"),
        ({"observations": [0, 1]}, "differ in length"),
        ({"infos": {"action_mask": np.ones((2, 2))}}, "action_mask has the shape (2, 2)"),
        ({"infos": {"action_mask": np.ones((3, 2))}}, "fields of the first"),
    ],
)
def test_bad_minari(make_dataset, change, message):
    good = {"observations": [0, 1, 2], "actions": [0, 1], **STEPS}
    both = {"observation_space": spaces.Discrete(3), "action_space": spaces.Discrete(2)}
    with refused(message):
        fa.logged.read(make_dataset([good, good | change], **both))


def test_minari_is_never_downloaded(make_dataset, tmp_path, monkeypatch):
    monkeypatch.delattr(minari.storage.hosting, "download_dataset")
    with refused("minari download toy/absent-v0"):
        fa.logged.read("minari/toy/absent-v0")
    with refused("cannot be read as a Minari dataset"):
        fa.logged.read(tmp_path)


def test_only_minari_datasets_need_minari(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "minari", None)
    read(CLEAN)
    with refused("pip install '.[minari]'"):
        fa.logged.read("minari/toy/log-v0")

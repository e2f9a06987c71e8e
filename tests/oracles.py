"""Every learner written again in float64 NumPy, straight from its equations, one episode at a time.

Nothing here imports the library. A model has `q(w, s)`, a vector with one entry for prediction,
and `grad(w, s, a)`, on a flat weight vector. `h` holds the hyperparameters.
"""

from types import SimpleNamespace

import numpy as np


class Model:
    def v(self, w, s, a):
        return self.q(w, s)[a]


class Tiles(Model):
    """Two tilings of the unit square with tiles half as wide; the second is shifted by half a tile."""

    def __init__(self, actions):
        self.actions = actions

    def x(self, s):
        x = np.zeros((2, 3, 3))
        for k in range(2):
            x[k, int(2 * s[0] + k / 2), int(2 * s[1] + k / 2)] = 1
        return x.ravel()

    def q(self, w, s):
        return w.reshape(self.actions, -1) @ self.x(s)

    def grad(self, w, s, a):
        return np.outer(np.eye(self.actions)[a], self.x(s)).ravel()


class Dense(Tiles):
    def x(self, s):
        return np.asarray(s, float)


class Network(Model):
    """Three tanh units. The weights are the head's bias and kernel, then the torso's."""

    def __init__(self, actions):
        self.actions = actions

    def parts(self, w, s):
        c, v, b, u = np.split(w, np.cumsum([self.actions, 3 * self.actions, 3]))
        return c, v.reshape(-1, 3), np.tanh(s @ u.reshape(2, 3) + b)

    def q(self, w, s):
        c, v, hidden = self.parts(w, s)
        return v @ hidden + c

    def grad(self, w, s, a):
        _, v, hidden = self.parts(w, s)
        unit, back = np.eye(self.actions)[a], v[a] * (1 - hidden**2)
        return np.concatenate(
            [unit, np.outer(unit, hidden).ravel(), back, np.outer(s, back).ravel()]
        )


def episodes(steps):
    episode = []
    for t in steps:
        episode.append(t)
        if t.terminated or t.truncated:
            yield episode, True
            episode = []
    if episode:
        yield episode, False


def gamma(h, t):
    """γ of the state that a step leads to (section 12.8)."""
    return h.gamma * (1 if t.discount is None else t.discount)


def gammas(h, steps):
    """For each number of steps from 0 up, the product of their γ."""
    return np.cumprod([1, *(gamma(h, t) for t in steps)])


def with_last_gamma(h, episode):
    """Each step, and γ of the state that it starts from."""
    return zip(episode, [0, *(gamma(h, t) for t in episode)], strict=False)


def next_value(m, w, t):
    return 0 if t.terminated else m.v(w, t.next_obs, t.next_action)


def best_value(m, w, t):
    return 0 if t.terminated else m.q(w, t.next_obs).max()


def delta(m, w, h, t, bootstrap=next_value):
    return t.reward + gamma(h, t) * bootstrap(m, w, t) - m.v(w, t.obs, t.action)


def td0(m, w, h, steps, bootstrap=next_value):
    for t in steps:
        w = w + h.step_size * t.ratio * delta(m, w, h, t, bootstrap) * m.grad(w, t.obs, t.action)
    return w


def q_learning(m, w, h, steps):
    return td0(m, w, h, steps, best_value)


def expected_sarsa(m, w, h, steps):
    def expected(m, w, t):
        q = m.q(w, t.next_obs)
        return 0 if t.terminated else h.epsilon * q.mean() + (1 - h.epsilon) * q.max()

    return td0(m, w, h, steps, expected)


def differential_sarsa(m, w, h, steps):
    average = 0
    for t in steps:
        error = t.reward - average + next_value(m, w, t) - m.v(w, t.obs, t.action)
        average += h.beta * error
        w = w + h.step_size * error * m.grad(w, t.obs, t.action)
    return w


def td_lambda(m, w, h, steps, watkins=False):
    for episode, _ in episodes(steps):
        z = 0 * w
        for t, g in with_last_gamma(h, episode):
            x = m.grad(w, t.obs, t.action)
            if watkins and m.v(w, t.obs, t.action) < m.q(w, t.obs).max():
                z = 0 * w
            z = g * h.lam * z
            z = t.ratio * (np.where(x == 1, 1, z) if h.trace == "replacing" else z + x)
            w = w + h.step_size * delta(m, w, h, t, best_value if watkins else next_value) * z
    return w


def q_lambda(m, w, h, steps):
    return td_lambda(m, w, h, steps, watkins=True)


def n_step(m, w, h, steps):
    for episode, ended in episodes(steps):
        for first in range(len(episode) if ended else len(episode) - h.n + 1):
            window, t = episode[first : first + h.n], episode[first]
            target = gammas(h, window)[:-1] @ [u.reward for u in window]
            target += gammas(h, window)[-1] * next_value(m, w, window[-1])
            error = (target - m.v(w, t.obs, t.action)) * np.prod([u.ratio for u in window])
            w = w + h.step_size * error * m.grad(w, t.obs, t.action)
    return w


def lambda_return(m, w, h, steps, lam=None):
    """The λ-return as the value plus a discounted sum of TD errors (12.23)."""
    lam = h.lam if lam is None else lam
    for episode, ended in episodes(steps):
        errors, ratios = [delta(m, w, h, t) for t in episode], [t.ratio for t in episode]
        targets = [
            m.v(w, t.obs, t.action)
            + sum(
                lam ** (k - i)
                * gammas(h, episode[i:k])[-1]
                * np.prod(ratios[i : k + 1])
                * errors[k]
                for k in range(i, len(errors))
            )
            for i, t in enumerate(episode)
        ]
        for t, target in zip(episode, targets, strict=True) if ended else ():
            w = w + h.step_size * (target - m.v(w, t.obs, t.action)) * m.grad(w, t.obs, t.action)
    return w


def monte_carlo(m, w, h, steps):
    return lambda_return(m, w, h, steps, lam=1)


def online_lambda_return(m, w, h, steps):
    """Section 12.4: at each step, redo the episode's updates toward λ-returns cut at that step.

    Off-policy, each return and each update is weighted by its ρ (van Hasselt et al. 2014).
    """
    for episode, _ in episodes(steps):
        first, bootstraps = w, []
        for horizon, newest in enumerate(episode, 1):
            bootstraps.append(next_value(m, w, newest))
            previous = episode[:horizon]
            targets = [newest.reward + gamma(h, newest) * bootstraps[-1]]
            for k in reversed(range(horizon - 1)):
                correction = h.lam * previous[k + 1].ratio * (targets[0] - bootstraps[k])
                targets.insert(
                    0, previous[k].reward + gamma(h, previous[k]) * (bootstraps[k] + correction)
                )
            w = first
            for t, target in zip(previous, targets, strict=True):
                error = target - m.v(w, t.obs, t.action)
                w = w + h.step_size * t.ratio * error * m.grad(w, t.obs, t.action)
    return w


def gradient_td(m, w, h, steps):
    """GTD(λ) as in section 12.11. TDRC is as its authors have it, with no ρ on xᵀv."""
    v, is_tdrc = 0 * w, h.method == "tdrc"
    beta = h.step_size if h.beta is None else h.beta
    pull = is_tdrc if h.regularization is None else h.regularization
    for episode, ended in episodes(steps):
        z = 0 * w
        for t, g in with_last_gamma(h, episode):
            x, next_x = m.x(t.obs), (not t.terminated) * m.x(t.next_obs)
            z, error = t.ratio * (g * (h.lam or 0) * z + x), delta(m, w, h, t)
            next_lam = 0 if ended and t is episode[-1] else h.lam or 0
            main = t.ratio * (x @ v) * x if h.method == "gtd2" else error * z
            w = w + h.step_size * (main - gamma(h, t) * (1 - next_lam) * (z @ v) * next_x)
            v = v + beta * (error * z - (1 if is_tdrc else t.ratio) * (v @ x) * x - pull * v)
    return w


def swift_td(m, w, h, steps):
    """The paper's Algorithm 1, weight by weight. Off-policy, ρ scales step sizes and traces."""
    eta, floor = h.max_step_size, h.min_step_size
    w, beta, now = w.copy(), np.full(len(w), np.log(np.clip(h.step_size, floor, eta))), 0 * w
    for episode, _ in episodes(steps):
        z, z_bar, p, dw = np.zeros((4, len(w)))
        old, v_old = now.copy(), w @ m.x(episode[0].obs)
        for t, g in with_last_gamma(h, episode):
            x, z_delta, temp = m.x(t.obs), 0 * w, now.copy()
            z, z_bar, p = (g * h.lam * t.ratio * each for each in (z, z_bar, p))
            v_delta, tau, b = dw @ x, t.ratio * np.exp(beta) @ x**2, z @ x
            for i in np.flatnonzero(x):
                z_delta[i] = (eta / tau if tau > eta else 1) * t.ratio * np.exp(beta[i]) * x[i]
                z[i] += z_delta[i] * (1 - b)
                p[i] += t.ratio * x[i] * old[i]
                z_bar[i] += z_delta[i] * (1 - b - x[i] * z_bar[i])
                temp[i] -= old[i] * x[i] * (z[i] - z_delta[i]) + now[i] * z_delta[i] * x[i]
                if tau > eta:
                    temp[i] = now[i] = z_bar[i] = 0
                    beta[i] += x[i] ** 2 * np.log(h.step_size_decay)
            v = next_value(m, w, t)
            error, v_old = t.reward + gamma(h, t) * v - v_old, v
            dw = error * z - z_delta * v_delta
            w += dw
            beta += h.meta_step_size / np.exp(beta) * (error - v_delta) * p
            beta = np.clip(beta, np.log(floor), np.log(eta))
            old, now = now, temp + error * z_bar - z_delta * v_delta
    return w


def with_step_rule(m, w, h, steps, rule):
    """TD(λ), where `rule(δ, x, z)` gives the change of the weights."""
    for episode, _ in episodes(steps):
        z = 0 * w
        for t, g in with_last_gamma(h, episode):
            x = m.grad(w, t.obs, t.action)
            z = g * getattr(h, "lam", 0) * z + x
            w = w + rule(t.ratio * delta(m, w, h, t), x, z)
            z = t.ratio * z
    return w


class IDBD:
    def __init__(self, size, alpha, theta):
        self.alpha, self.h, self.theta = np.full(size, alpha), np.zeros(size), theta

    def adapt(self, error, x, z):
        self.alpha = self.alpha * np.exp(np.clip(self.theta * error * x * self.h, -2, 2))

    def __call__(self, error, x, z):
        self.adapt(error, x, z)
        self.h = self.h * np.maximum(0, 1 - self.alpha * x * z) + self.alpha * error * z
        return self.alpha * error * z


class Autostep(IDBD):
    def __init__(self, size, alpha, mu, tau):
        super().__init__(size, alpha, mu)
        self.v, self.tau = np.zeros(size), tau

    def adapt(self, error, x, z):
        for i, g in enumerate(error * x * self.h):
            recent = self.alpha[i] * abs(x[i] * z[i]) / self.tau
            self.v[i] = max(abs(g), self.v[i] + recent * (abs(g) - self.v[i]))
            if self.v[i] != 0:
                self.alpha[i] *= np.exp(self.theta * g / self.v[i])
        self.alpha[z != 0] /= max(self.alpha @ abs(x * z), 1)


def obgd(alpha, kappa):
    def rule(error, _, z):
        bound = alpha * kappa * max(abs(error), 1) * abs(z).sum()
        return min(alpha / bound, alpha) * error * z

    return rule


def emphatic_td(m, w, h, steps):
    for episode, _ in episodes(steps):
        z, followon, last_ratio = 0 * w, 0, 0
        for t, g in with_last_gamma(h, episode):
            followon = last_ratio * g * followon + 1
            emphasis = h.lam + (1 - h.lam) * followon
            z = t.ratio * (g * h.lam * z + emphasis * m.grad(w, t.obs, 0))
            w, last_ratio = w + h.step_size * delta(m, w, h, t) * z, t.ratio
    return w


def _solve_near(w, a, b, seen, h):
    """The solution of Aw = b, pulled toward the old weights; unseen features keep theirs."""
    change = np.zeros_like(w)
    matrix = a[np.ix_(seen, seen)] + h.regularization * np.eye(seen.sum())
    change[seen] = np.linalg.solve(matrix, (b - a @ w)[seen])
    return w + change


def lstd(m, w, h, steps):
    a, b = np.zeros((len(w), len(w))), 0 * w
    for episode, _ in episodes(steps):
        z = 0 * w
        for t, g in with_last_gamma(h, episode):
            z = t.ratio * (g * h.lam * z + m.x(t.obs))
            a += np.outer(z, m.x(t.obs) - gamma(h, t) * (not t.terminated) * m.x(t.next_obs))
            b += z * t.reward
    return _solve_near(w, a, b, sum(m.x(t.obs) for t in steps) > 0, h)


def lspi(m, w, h, steps):
    x = np.array([m.grad(w, t.obs, t.action) for t in steps])
    next_x = [
        gamma(h, t) * (not t.terminated) * m.grad(w, t.next_obs, m.q(w, t.next_obs).argmax())
        for t in steps
    ]
    return _solve_near(
        w, x.T @ (x - np.array(next_x)), x.T @ [t.reward for t in steps], x.any(0), h
    )


def fitted_q(m, w, h, steps):
    x = np.array([m.grad(w, t.obs, t.action) for t in steps])
    targets = np.array([t.reward + gamma(h, t) * best_value(m, w, t) for t in steps])
    if isinstance(m, Network):  # one minibatch of everything
        return w + h.step_size * (targets - [m.v(w, t.obs, t.action) for t in steps]) @ x / len(x)
    return _solve_near(w, x.T @ x, x.T @ targets, x.any(0), h)


def _multiples(period, count, new):
    """How many of the last `new` numbers up to `count` are multiples of `period`."""
    return sum(k % period == 0 for k in range(count - new + 1, count + 1))


def greedy_backup(m, h, w, target, t, last):
    """What is added to the first reward, and the value of the last state."""
    return 0, m.v(target, last.next_obs, m.q(w if h.double else target, last.next_obs).argmax())


def log_softmax(x):
    return x - x.max() - np.log(np.exp(x - x.max()).sum())


def munchausen_backup(m, h, w, target, t, last):
    tau = h.temperature
    bonus = max(tau * log_softmax(m.q(target, t.obs) / tau)[t.action], -h.bonus_limit)
    log_pi = log_softmax(m.q(w if h.double else target, last.next_obs) / tau)
    return h.bonus_scale * bonus, np.exp(log_pi) @ (m.q(target, last.next_obs) - tau * log_pi)


def munchausen(m, w, h, steps):
    return dqn(m, w, h, steps, backup=munchausen_backup)


def dqn(m, w, h, steps, draw=list, backup=greedy_backup):
    """`steps` has each environment's first step, then each one's second, and so on.

    `draw(held)` is the next minibatch, given the places in `steps` of what replay should hold.
    """
    target, envs = w, h.num_envs

    def direction(first, count):
        window = next(episodes(steps[first:count:envs][: h.n]))[0]
        t, last = window[0], window[-1]
        rewards = [np.clip(u.reward, -1, 1) if h.clip_rewards else u.reward for u in window]
        bonus, bootstrap = backup(m, h, w, target, t, last)
        error = bonus + gammas(h, window) @ [*rewards, 0 if last.terminated else bootstrap]
        error -= m.v(w, t.obs, t.action)
        error = np.clip(error, -1, 1) if h.loss == "huber" else error
        return error * m.grad(w, t.obs, t.action)

    for count in range(envs, len(steps) + 1, envs):
        held = range(count)[-h.replay_capacity :]
        due = _multiples(h.train_period, count, envs) * (count >= h.learning_starts)
        for _ in range(h.gradient_steps * due):
            w = w + h.step_size * np.mean([direction(i, count) for i in draw(held)], 0)
        for _ in range(_multiples(h.target_period, count, envs)):
            target = h.tau * w + (1 - h.tau) * target
    return w


def pqn(m, w, h, steps, deal=lambda rollout: [rollout]):
    """`steps` is as for `dqn`. `deal(rollout)` splits its places into the next epoch's minibatches."""
    size = h.num_envs * h.rollout_steps
    for first in range(0, len(steps) - size + 1, size):
        rollout, targets = range(first, first + size), {}
        for i in reversed(rollout):
            t, later = steps[i], i + h.num_envs
            bootstrap = best_value(m, w, t)
            if later in rollout and not (t.terminated or t.truncated):
                bootstrap = (1 - h.lam) * bootstrap + h.lam * targets[later]
            reward = np.clip(t.reward, -1, 1) if h.clip_rewards else t.reward
            targets[i] = reward + gamma(h, t) * bootstrap
        for minibatch in (part for _ in range(h.epochs) for part in deal(rollout)):
            pairs = [(steps[i], targets[i]) for i in minibatch]
            g = np.mean(
                [(y - m.v(w, t.obs, t.action)) * m.grad(w, t.obs, t.action) for t, y in pairs], 0
            )
            w = w + h.step_size * g * min(1, h.max_grad_norm / np.linalg.norm(g))
    return w


def _streaming(m, h, steps):
    """Each step with its observations and reward scaled, and γ of the state that it starts from."""
    seen, totals = [], []

    def spread(samples):
        return np.sqrt(np.var(samples, axis=0) + 1e-8) if len(samples) > 1 else 1

    def normalised(s):
        if not isinstance(m, Network):
            return s
        most = np.sqrt(len(seen))
        return np.clip((s - np.mean(seen or [s], axis=0)) / spread(seen), -most, most)

    for episode, _ in episodes(steps):
        total = 0
        for t, g in with_last_gamma(h, episode):
            total = g * total + t.reward
            totals.append(total)
            scaled = {"obs": normalised(t.obs), "next_obs": normalised(t.next_obs)}
            yield SimpleNamespace(**vars(t) | scaled | {"reward": t.reward / spread(totals)}), g
            seen.append(t.obs)


def stream_q(m, w, h, steps):
    z = 0 * w
    for t, g in _streaming(m, h, steps):
        explored = m.v(w, t.obs, t.action) < m.q(w, t.obs).max()
        z = g * h.lam * z + m.grad(w, t.obs, t.action)
        w = w + obgd(h.step_size, h.kappa)(delta(m, w, h, t, best_value), None, z)
        z = 0 * w if explored else z
    return w


def qrc(m, w, h, steps, theta=None):
    """Equations 26 to 28 of the paper. `theta` is h's first weights."""
    theta, z_w, z_theta, z = 0 * w if theta is None else theta, 0, 0, 0
    for t, g in _streaming(m, h, steps):
        explored = m.v(w, t.obs, t.action) < m.q(w, t.obs).max()
        error, guess = delta(m, w, h, t, best_value), m.v(theta, t.obs, t.action)
        grad_q, grad_h = m.grad(w, t.obs, t.action), m.grad(theta, t.obs, t.action)
        next_grad = m.grad(w, t.next_obs, m.q(w, t.next_obs).argmax())
        grad_error = gamma(h, t) * (not t.terminated) * next_grad - grad_q
        z_w, z_theta = g * h.lam * z_w + grad_q, g * h.lam * z_theta + grad_h
        z = g * h.lam * z + guess
        w = w + h.step_size * (error * z_w - guess * grad_q - z * grad_error)
        step = error * z_theta - guess * grad_h - h.regularization * theta
        theta = theta + h.secondary_ratio * h.step_size * step
        if explored:
            z_w, z_theta, z = 0, 0, 0
    return w


ORACLES = {
    "td0": td0,
    "sarsa": td0,
    "replay-td": td0,  # with room in replay for only the newest transition
    "td-lambda": td_lambda,
    "sarsa-lambda": td_lambda,
    "n-step-td": n_step,
    "n-step-sarsa": n_step,
    "monte-carlo": monte_carlo,
    "monte-carlo-control": monte_carlo,
    "lambda-return": lambda_return,
    "lambda-return-control": lambda_return,
    "true-online-td": online_lambda_return,
    "true-online-sarsa": online_lambda_return,
    "gradient-td": gradient_td,
    "emphatic-td": emphatic_td,
    "lstd": lstd,
    "q-learning": q_learning,
    "expected-sarsa": expected_sarsa,
    "q-lambda": q_lambda,
    "differential-sarsa": differential_sarsa,
    "lspi": lspi,
    "fitted-q": fitted_q,
    "dqn": dqn,
    "rainbow": dqn,  # with scalar values and uniform replay
    "munchausen": munchausen,
    "pqn": pqn,
    "stream-q": stream_q,
    "qrc": qrc,
    "swift-td": swift_td,
}

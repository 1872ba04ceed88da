import gymnasium as gym
import numpy as np
import pytest

import irl_opt as irl


# Gymnasium's own Acrobot warns on new NumPy when it steps from its float32 start.
@pytest.mark.filterwarnings("ignore:np.append converted:FutureWarning")
@pytest.mark.parametrize(
    ("name", "forces", "physics"),
    [
        ("MountainCar-v0", None, {"force": 0.004}),
        ("CartPole-v1", None, {"gravity": 3.0}),
        ("CartPole-v1", None, {"kinematics_integrator": "semi-implicit"}),
        ("Acrobot-v1", None, {"LINK_MASS_2": 0.8}),
        ("Pendulum-v1", [-2, 0, 2], {"g": 4.0}),
        ("MountainCarContinuous-v0", [-1, 1], {"power": 0.004}),
    ],
)
def test_a_batch_repeats_the_environments_own_steps(name, forces, physics):
    env, rng, steps = gym.make(name), np.random.default_rng(0), []
    vars(env.unwrapped).update(physics)
    simulator = irl.GymnasiumSimulator(env, actions=forces)
    state, _ = env.reset(seed=0)
    for _ in range(400):
        action = int(state[-1] > 0) * (simulator.n_actions - 1)
        action = action if rng.random() < 0.8 else int(rng.integers(simulator.n_actions))
        reached, _, done, _, _ = env.step(np.array([forces[action]]) if forces else action)
        steps.append((state, action, reached, done))
        state = env.reset()[0] if done else reached
    states, actions, reached, done = map(np.array, zip(*steps, strict=True))
    before = np.array(env.unwrapped.state)
    ours = simulator.step(states.astype(float), actions, rng)
    assert ours[0] == pytest.approx(reached, abs=1e-4)
    assert ours[1].tolist() == done.tolist()
    assert done.any() or name == "Pendulum-v1"
    first, again = (simulator.start(3, np.random.default_rng(1)) for _ in range(2))
    assert np.array_equal(first, again)
    assert len(np.unique(first, axis=0)) == 3
    assert np.array_equal(env.unwrapped.state, before)


def test_a_subclass_keeps_its_own_step():
    class Stuck(type(gym.make("MountainCar-v0").unwrapped)):
        def step(self, action):
            return self.state, 0, True, False, {}

    states = np.array([[-0.5, 0.01]])
    reached, done = irl.GymnasiumSimulator(Stuck()).step(states, np.array([2]), None)
    assert (reached.tolist(), done.tolist()) == (states.tolist(), [True])


def test_balancing_a_pole_is_explained_by_a_cost_on_its_angle():
    result = irl.recover_from_simulator(
        irl.GymnasiumSimulator(gym.make("CartPole-v1")),
        lambda s: s[:, 2] + 0.3 * s[:, 3] > 0,
        features=lambda s: s[:, [2]] ** 2,
        discount=0.9,
        samples=100,
        held_out=100,
        planner=False,
    )
    assert result.weights[0] < 0
    assert result.agreement.share > 0.7


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gym.make("FrozenLake-v1"), "from_gymnasium"),
        (lambda: gym.make("Pendulum-v1"), "actions="),
        (lambda: gym.wrappers.NormalizeObservation(gym.make("CartPole-v1")), "NormalizeObs"),
    ],
)
def test_what_cannot_be_adapted_is_refused(make, message):
    with pytest.raises(irl.InputError, match=message):
        irl.GymnasiumSimulator(make())

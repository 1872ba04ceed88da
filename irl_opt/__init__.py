"""Inverse reinforcement learning by linear programming, with every answer checked."""

from irl_opt import examples
from irl_opt.algorithms.apprenticeship.apprentice import apprentice
from irl_opt.algorithms.apprenticeship.bounds import (
    epsilon_supported,
    rounds_needed,
    steps_needed,
    trajectories_needed,
)
from irl_opt.algorithms.apprenticeship.result import Apprentice
from irl_opt.algorithms.decisions.improve import Improvement, improve
from irl_opt.algorithms.decisions.predict import predict
from irl_opt.algorithms.decisions.prediction import Prediction
from irl_opt.algorithms.fit.assessment import Assessment
from irl_opt.algorithms.fit.chooser import Chooser
from irl_opt.algorithms.fit.draws import Draws
from irl_opt.algorithms.fit.fit import fit
from irl_opt.algorithms.fit.result import Fit
from irl_opt.algorithms.recover.paper import critical_l1
from irl_opt.algorithms.recover.recover import recover
from irl_opt.algorithms.recover.result import Recovery
from irl_opt.algorithms.recover.sweep import Sweep, sweep
from irl_opt.algorithms.sampled.simulator import recover_from_simulator
from irl_opt.algorithms.sampled.trajectories import recover_from_trajectories
from irl_opt.archive.file import load
from irl_opt.comparison.compare import compare
from irl_opt.comparison.family import FamilyComparison
from irl_opt.comparison.single import Comparison
from irl_opt.errors import (
    InfeasibleError,
    InputError,
    IrlError,
    SolverError,
    TooLargeError,
    UnboundedError,
    WriteError,
)
from irl_opt.language.expert import Expert
from irl_opt.language.occupancy import Occupancy
from irl_opt.language.samples import Samples
from irl_opt.language.terms import L1, Box, LeastMargin, Margin, Optimal, SoftMargin
from irl_opt.language.variables import Variable, Weight, Weights
from irl_opt.lp.program import LinearProgram
from irl_opt.model.expectations import feature_expectations
from irl_opt.model.exploration import from_function
from irl_opt.model.logs.episodes import Episodes
from irl_opt.model.logs.estimation import coverage, estimate_mdp
from irl_opt.model.logs.log import Log, as_log
from irl_opt.model.logs.sampling import sample_log
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.plan import Plan, plan
from irl_opt.model.toy_text import from_gymnasium, gymnasium_reward
from irl_opt.model.transformations import combine, unroll
from irl_opt.problem import Problem
from irl_opt.reports.progress import progress_bar
from irl_opt.runtime.progress import Step
from irl_opt.simulation.bases import GaussianBasis, OneHotBasis, TileBasis
from irl_opt.simulation.classic_control import GymnasiumSimulator
from irl_opt.simulation.episodes import simulate
from irl_opt.simulation.grid_planner import GridPlanner
from irl_opt.simulation.rollouts import sample_margins
from irl_opt.simulation.simulator import MDPSimulator, Simulator
from irl_opt.solving.embedding import Embedding
from irl_opt.solving.ranges import Ranges
from irl_opt.solving.solution import Solution
from irl_opt.tables import read_features, read_log, read_mdp, read_network, read_policy, read_reward
from irl_opt.verify.certificate import Certificate, certify

__all__ = [
    "L1",
    "MDP",
    "Apprentice",
    "Assessment",
    "Box",
    "Certificate",
    "Chooser",
    "Comparison",
    "Draws",
    "Embedding",
    "Episodes",
    "Expert",
    "FamilyComparison",
    "Fit",
    "GaussianBasis",
    "GridPlanner",
    "GymnasiumSimulator",
    "Improvement",
    "InfeasibleError",
    "InputError",
    "IrlError",
    "LeastMargin",
    "LinearProgram",
    "Log",
    "MDPSimulator",
    "Margin",
    "Occupancy",
    "OneHotBasis",
    "Optimal",
    "Plan",
    "Prediction",
    "Problem",
    "Ranges",
    "Recovery",
    "Samples",
    "Simulator",
    "SoftMargin",
    "Solution",
    "SolverError",
    "Step",
    "Sweep",
    "TileBasis",
    "TooLargeError",
    "UnboundedError",
    "Variable",
    "Weight",
    "Weights",
    "WriteError",
    "apprentice",
    "as_log",
    "certify",
    "combine",
    "compare",
    "coverage",
    "critical_l1",
    "epsilon_supported",
    "estimate_mdp",
    "examples",
    "feature_expectations",
    "fit",
    "from_function",
    "from_gymnasium",
    "gymnasium_reward",
    "improve",
    "load",
    "plan",
    "predict",
    "progress_bar",
    "read_features",
    "read_log",
    "read_mdp",
    "read_network",
    "read_policy",
    "read_reward",
    "recover",
    "recover_from_simulator",
    "recover_from_trajectories",
    "rounds_needed",
    "sample_log",
    "sample_margins",
    "simulate",
    "steps_needed",
    "sweep",
    "trajectories_needed",
    "unroll",
]

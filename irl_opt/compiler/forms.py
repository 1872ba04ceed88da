"""Which form of a program to build, and how large the dense ones may be."""

from irl_opt.language.expert import Expert
from irl_opt.language.scope import Source
from irl_opt.errors import InputError

FORMS = ("auto", "sparse", "dense")
DENSE_LIMIT = 20_000_000
"""Entries of the margin matrix. Solvers hold several copies, at about 100 bytes an entry in all."""
LAZY_LIMIT = 100_000_000
"""Entries of the states×weights matrix of feature values, at 16 bytes each."""


def dense_entries(expert: Expert, form: str = "dense") -> int:
    """The size of the largest dense matrix that the form needs."""
    margins = len(expert.groups) + len(expert.alternatives.pairs) if form == "dense" else 0
    return max(margins, expert.mdp.n_states) * len(expert.names)


def fits(expert: Expert, form: str) -> bool:
    return dense_entries(expert, form) <= (DENSE_LIMIT if form == "dense" else LAZY_LIMIT)


def check_dense_size(expert: Expert, form: str) -> None:
    if not fits(expert, form):
        raise InputError(
            f"the dense form of {expert.mdp.n_states:,} states and {len(expert.names):,} weights "
            f"has {dense_entries(expert, form):,} entries, past its limit of {DENSE_LIMIT:,}; "
            "use the sparse form, or fewer features"
        )


def has_few_weights(source: Source) -> bool:
    """Whether substituting V leaves a much smaller program."""
    return not isinstance(source, Expert) or 4 * len(source.names) <= source.mdp.n_states


def choose_form(form: str, sources: tuple[Source, ...]) -> str:
    """The form for a whole program. It does not depend on the solver, so all get the same one."""
    if form not in FORMS:
        raise InputError(f"form must be one of {', '.join(map(repr, FORMS))}, not {form!r}")
    if form != "auto":
        return form
    experts = [source for source in sources if isinstance(source, Expert)]
    return "dense" if experts and all(map(_prefers_dense, experts)) else "sparse"


def _prefers_dense(expert: Expert) -> bool:
    # Near γ = 1, I − γP_π is nearly singular, and solvers lose V's differences in its size.
    delicate = expert.mdp.discount > 0.999 and dense_entries(expert) <= DENSE_LIMIT / 10
    return delicate or (has_few_weights(expert) and fits(expert, "dense"))

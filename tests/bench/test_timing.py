from irl_opt.bench.timing import timed
from irl_opt.runtime.call import announce, as_call, call_context, current_call
from irl_opt.runtime.progress import Step


@as_call
def work():
    announce("round", 1, 3)
    return dict(current_call().kept)


def test_timed_work_reports_no_progress_and_inherits_no_cache():
    steps = []
    with call_context(progress=steps.append) as call:
        call.kept["factorisation"] = 1
        assert timed(work)[1] == {}
        assert steps == []
        assert work() == {"factorisation": 1}
        announce("grid", 2, 5)
        work()
    assert steps == [Step("round", 1, 3), Step("grid", 2, 5), Step("grid: round", 2, 5)]

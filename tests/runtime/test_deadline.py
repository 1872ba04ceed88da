import pickle
from types import SimpleNamespace

from irl_opt.runtime.deadline import Deadline


def test_a_deadline_holds_on_a_machine_with_another_monotonic_clock(monkeypatch):
    def clocks(monotonic, wall):
        fake = SimpleNamespace(monotonic=lambda: monotonic, time=lambda: wall)
        monkeypatch.setattr("irl_opt.runtime.deadline.time", fake)

    clocks(5.0, 1000.0)
    sent = pickle.dumps([Deadline.after(60), Deadline.after(None)])
    clocks(7e6, 1020.0)
    assert [deadline.remaining() for deadline in pickle.loads(sent)] == [40, None]

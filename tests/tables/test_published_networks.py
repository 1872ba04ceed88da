"""Networks and trips in the forms in which they are published, judged by listing every route."""

import json

import numpy as np
import pandas as pd
import pytest

import irl_opt as irl
from irl_opt import InputError
from irl_opt.logit.likelihood import GeneralLogit
from irl_opt.logit.parameters import Parameters
from irl_opt.logit.route_logit import Routes
from irl_opt.model.features import as_features
from irl_opt.tables import policy_frame, read_reward

TOP = "<NUMBER OF ZONES> 3\n<FIRST THRU NODE> 4\n<NUMBER OF LINKS> 6\n"
TOP += "<ORIGINAL HEADER>~ \tTail\tHead\tLength\t;\n<END OF METADATA>\t\n\n"
ROWS = [(1, 4, 2), (4, 3, 1), (3, 5, 1), (4, 5, 7), (5, 2, 3), (2, 5, 1)]
TNTP = (
    TOP
    + "~\tinit_node\tterm_node\tlength\t;\n"
    + "".join("\t{}\t{}\t{}\t;\n".format(*x) for x in ROWS)
)
GMNS = "link_id,from_node_id,to_node_id,directed,length\n"
GMNS += "ab,A,B,0,1\nbc,B,C,0,2\nlane,B,C,1,3\nca,C,A,1,9\ncd,C,D,0,1\n"
OSMNX = "u,v,key,oneway,length\n1,2,0,False,10\n2,1,0,False,11\n1,2,1,True,14\n2,3,0,True,5\n"


def distance(source, origin, goal, **options):
    roads = irl.read_network(source, destinations=goal, **options)
    length = irl.read_features(source, roads, columns=["length"])["length"]
    return -irl.plan(roads, -length).values[roads.states.find((goal, origin))]


@pytest.mark.parametrize("name", ["net.tntp", "net.txt"])
@pytest.mark.parametrize(
    "spell", [str, lambda x: x.replace("\t", " "), lambda x: x.replace("\t;", ";")]
)
def test_no_route_passes_through_a_zone(save, name, spell):
    path = save(spell(TNTP), name)
    assert [distance(path, *trip) for trip in [(1, 2), (1, 3), (3, 2)]] == [12, 3, 4]
    assert (distance(path, 1, 2, zones=[]), distance(path, 1, 2, zones=1)) == (7, 7)
    assert irl.read_network(path, destinations="all").links.nodes == tuple("12345")


def test_tntp_has_its_own_order_of_columns_and_may_have_an_empty_cell(save):
    text = "<END OF METADATA>\n~ a comment\n1\t2\t900\t4\t1\t;\n~1 2 0 0 0\n2\t3\t\t5\t1;\n"
    assert distance(save(text, "net.tntp"), 1, 3) == 9


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\t2\t5\t1\t;\n", "", "has 5 links, but its <NUMBER OF LINKS> is 6"),
        ("\t5\t7", "\t5", "line 11 has 2 cells, not 3"),
        ("<NUMBER OF LINKS>", "<TOTAL OD FLOW>", "holds no links"),
    ],
)
def test_a_damaged_tntp_file(save, old, new, message):
    with pytest.raises(InputError, match=message):
        irl.read_network(save(TNTP.replace(old, new), "net.tntp"), destinations=2)


def test_two_way_links(save):
    path = save(GMNS)
    assert (distance(path, "D", "A"), distance(path, "C", "A", directed=True)) == (4, 9)
    assert list(irl.read_features(path, irl.read_network(path, destinations="A"))) == ["length"]
    frame = pd.read_csv(path)
    assert distance(frame.assign(directed=np.nan), "C", "A") == 9
    assert distance(frame.drop(columns="directed"), "D", "A", directed=False) == 4
    assert distance(frame.rename(columns={"directed": "ow"}), "D", "A", directed="ow") == 4
    assert distance(frame.rename(columns={"directed": "One way"}), "D", "A") == 4
    with pytest.raises(InputError, match=r"'dir_flag', which may mark two-way links.*directed="):
        irl.read_network(frame.rename(columns={"directed": "dir_flag"}), destinations="A")


@pytest.mark.parametrize("ids", [["link_id"], []])
def test_the_way_back_beside_a_link_of_its_own(ids):
    rows = [("x", 1, 2, 0, 5), ("y", 2, 1, 1, 3)]
    links = pd.DataFrame(rows, columns=["link_id", "from", "to", "directed", "length"])
    links = links[[*ids, "from", "to", "directed", "length"]]
    roads = irl.read_network(links, destinations=1)
    assert as_features(roads, irl.read_features(links, roads)).matrix.data.tolist() == [3, 5]
    if ids:  # With the one-way link closed, its row is not taken for the way back.
        roads = irl.read_network(links[:1], destinations=1)
        assert as_features(roads, irl.read_features(links, roads)).matrix.data.tolist() == [5]


def test_features_by_direction_or_by_id_alone(save):
    roads = irl.read_network(save(GMNS), destinations="A")
    by_id = pd.read_csv(save(GMNS))[["link_id", "length"]]
    uphill = save(GMNS + "ab,B,A,1,1.5\n", "hills.csv")
    for table, expected in (by_id, 4), (uphill, 4.5):
        assert irl.plan(roads, -irl.read_features(table, roads)["length"]).values[-1] == -expected


def test_osmnx_lists_both_directions_itself(save):
    edges = pd.read_csv(save(OSMNX)).set_index(["u", "v", "key"])
    assert len(irl.read_network(edges, destinations=3).network.tails) == 4
    assert (distance(edges, 1, 3), distance(edges, 2, 1)) == (15, 11)
    # Its undirected graphs have one row for a street, whose direction is in two further columns.
    streets = edges.iloc[[0, 3]].assign(**{"from": [1, 3], "to": [2, 2]})
    assert distance(streets, 3, 1) == 15


@pytest.fixture
def town(save):
    roads = irl.read_network(save(GMNS, "links.csv"), destinations="all")
    return roads, irl.read_features(save(GMNS, "links.csv"), roads)


def test_results_on_parallel_links_read_back(town, tmp_path):
    roads, features = town
    routes = policy_frame(roads, irl.plan(roads, -features["length"]).policy)
    assert routes.query("state == 'B'")["link_id"].tolist() == ["", "bc", "bc"]
    mixed = policy_frame(roads, roads.allowed / roads.allowed.sum(axis=1, keepdims=True).clip(1))
    for frame in routes, mixed:
        irl.tables.write_table(frame, tmp_path / "policy.csv")
        assert policy_frame(roads, irl.read_policy(tmp_path / "policy.csv", roads)).equals(frame)
    found = irl.recover(roads, irl.read_policy(routes, roads), features=features)
    assert found.weights["length"] < 0 and "link_id" in found.duals.to_frame()
    for name in "reward.csv", "reward.json":
        found.save(tmp_path / name)
        assert (read_reward(tmp_path / name, roads) == found.reward).all()
    with pytest.raises(InputError, match="'C' is reached by parallel links"):
        irl.read_policy(routes.drop(columns="link_id"), roads)


TRIPS = {
    "links": "trip,link_id\n1,ab\n1,lane\n1,cd\n2,cd\n2,bc\n2,ab\n",
    "both": "trip,node,link_id\n1,A,\n1,B,lane\n1,C,\n1,D,\n2,D,cd\n2,C,bc\n2,B,ab\n2,A,\n",
    "moves": "trip,from,to,link\n1,A,B,ab\n1,B,C,lane\n1,C,D,cd\n2,D,C,cd\n2,C,B,bc\n2,B,A,ab\n",
    "lists": "date,link_sequence\n2024-01-01,ab;lane;cd;\n2024-01-01,cd;bc;ab;\n",
    "python": "destination,links\nD,\"['ab', 'lane', 'cd']\"\nA,\"['cd', 'bc', 'ab']\"\n",
    "two lists": "nodes,links\nA B C D,ab lane cd\nD C B A,cd bc ab\n",
}


@pytest.mark.parametrize("form", TRIPS)
def test_every_form_of_trips_gives_the_same_decisions(town, save, form):
    roads = town[0]
    for model in roads, irl.combine({"today": roads}):
        log = irl.read_log(save(TRIPS[form])).align(model)
        taken = model.pair_frame(log.pairs[log.acted]).iloc[:, -4:].agg("".join, axis=1)
        assert taken.tolist() == ["DAB", "DBClane", "DCD", "ADC", "ACB", "ABA"]
        assert log.terminated.sum() == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nodes\nA B C", "line 2 moves .* cannot tell apart the parallel links 'bc', 'lane'"),
        ("trip,link\n1,ab\n1,cd", "line 3: the link 'cd' does not go on from the one before"),
        ("trip,link\n1,cd\n1,lane", "line 3: the link 'lane' does not go on"),
        ("trip,link\n1,ab", "in which direction the two-way link 'ab'"),
        ("trip,link\n1,abc", "unknown link 'abc'"),
        ("from,to,count\nA,B,5", "has no destination"),
        ("trip,node,truncated\n1,A,0\n1,B,1", "has no destination"),
    ],
)
def test_trips_that_do_not_show_their_route(town, save, text, message):
    with pytest.raises(InputError, match=message):
        irl.read_log(save(text)).align(town[0])


def test_a_stated_destination_counts_before_the_last_node(town, save):
    for text in "trip,destination,node\n1,D,A\n1,D,B", "trip,destination,link\n1,D,ab\n1,D,bc":
        log = irl.read_log(save(text)).align(town[0])
        assert town[0].states[log.state[0]] == ("D", "A") and not log.terminated.any()
    back = irl.read_log(save("trip,destination,link\n1,A,ab")).align(town[0])
    assert town[0].states[back.state[0]] == ("A", "B")


def test_trips_among_zones(save):
    roads = irl.read_network(save(TNTP, "net.tntp"), destinations=[2, 3])
    by_row = irl.read_log(pd.DataFrame({"links": [[1, 4, 5]]})).align(roads)
    assert roads.states.pick(by_row.next_state) == (("2", "4"), ("2", "5"), ("2", "2"))
    with pytest.raises(InputError, match="may not pass through that zone"):
        irl.read_log(save("path\n1-4-3-5-2")).align(roads)
    with pytest.raises(InputError, match="ends its trip at '5', which is none of the"):
        irl.read_log(save("path\n1-4-5")).align(roads)


@pytest.mark.parametrize("cost", [1, 400])
def test_the_recursive_logit_is_the_general_one_with_zones_and_parallel_links(cost):
    """At the high cost, each destination has a factorisation of its own."""
    rng = np.random.default_rng(0)
    ends = np.r_[rng.integers(0, 7, (24, 2)), [[i, i + 1] for i in range(6)] * 3]
    links = pd.DataFrame(ends, columns=["u", "v"]).assign(time=rng.uniform(2, 3, len(ends)))
    roads = irl.read_network(links, destinations="all", zones=[0, 3])
    features = as_features(roads, irl.read_features(links, roads))
    parameters = Parameters.of([-cost], intercept=0, mistake_rate=0, discount=1)
    fast, general = Routes.of(features).logit(parameters), GeneralLogit.of(features, parameters)
    assert fast.policy == pytest.approx(general.policy, abs=1e-9)
    slopes = [x.advantages(np.array([0]))[roads.allowed] for x in (fast, general)]
    assert slopes[0] == pytest.approx(slopes[1], abs=1e-7)
    assert (len(fast.blocks) > 1) == (cost > 1)


@pytest.mark.parametrize("ids", [{"link_id": ["a", "b", "c", "d"]}, {}])
def test_a_fit_on_parallel_links_and_their_closure(ids, tmp_path):
    links = pd.DataFrame({"u": [0, 1, 1, 1], "v": [1, 2, 2, 2], "time": [1, 1, 2, 3], **ids})
    roads = irl.read_network(links, destinations=2)
    names = ids.get("link_id", [1, 2, 3, 4])
    trips = pd.DataFrame({"links": [[names[0], x] for x in names[1:]], "count": [90, 30, 10]})
    found = irl.fit(roads, irl.read_log(trips), features=irl.read_features(links, roads))
    assert found.weights["time"] == pytest.approx(-np.log(3), rel=1e-5)
    assert read_reward(found.to_frame(), roads) == pytest.approx(found.reward)

    def time_without(*rows):
        after = irl.read_network(links.drop(list(rows)), destinations=2).with_start({(2, 1): 1})
        return irl.predict(found, after, draws=2).features.loc["time", "value"]

    assert time_without(0) == pytest.approx((90 + 60 + 30) / 130, rel=1e-5)
    found.save(tmp_path / "fit.md")
    assert "going to 2 by " in (tmp_path / "fit.md").read_text()
    if ids:
        alone = irl.read_network(links.drop([1, 2]), destinations=2)
        table = irl.predict(found, alone, draws=2).to_frame().set_index("name")
        assert table.loc["1 → 2 by d", ["today", "value"]].tolist() == pytest.approx([1 / 13, 1])
        assert (time_without(1), time_without(1, 2)) == pytest.approx((2.25, 3), rel=1e-5)
    else:  # Nothing says which of the three is gone.
        with pytest.raises(InputError, match="give the features of the changed model"):
            time_without(1)


def test_the_command_takes_the_columns_of_a_network(cli, save):
    save("road,a,b,single,time\nx,1,2,no,1\ny,2,1,yes,2\nz,2,3,no,0\nw,3,1,no,0\n", "links.csv")
    save("trip,road,destination,count\n1,x,1,30\n2,y,1,10\n", "trips.csv")
    code, out, error = cli(
        *("fit", "--transitions", "links.csv", "--features", "links.csv", "--log", "trips.csv"),
        *("--destinations", "1", "--state", "a", "--next-state", "b", "--link", "road"),
        *("--directed", "single", "--zones", "3", "--column", "time", "--json"),
    )
    assert code == 0, error
    assert json.loads(out)["weights"][0]["weight"] == pytest.approx(-np.log(3), rel=1e-4)


def test_the_command_gives_back_the_weights_of_trips_in_anaheim(cli, data, tmp_path):
    path, truth = data / "roads/Anaheim_net.tntp", {"free_flow_time": -2.0, "length": -3e-4}
    roads = irl.read_network(path, destinations=range(1, 39))
    links = pd.read_csv(path, sep="\t", skiprows=8)
    tails, heads = links["init_node"].to_numpy(), links["term_node"].to_numpy()
    worth = np.exp(links[list(truth)].to_numpy() @ list(truth.values()) - 1)
    rng, trips = np.random.default_rng(0), []
    for goal in range(1, 39):
        usable = worth * ((heads > 38) | (heads == goal)) * (tails != goal)
        system = np.eye(417)
        system[tails, heads] -= usable
        flows = usable * np.linalg.solve(system, np.eye(417)[goal]).clip(0)[heads]
        for origin in set(range(1, 39)) - {goal}:
            trips.append(trip := [origin])
            while trip[-1] != goal:
                out = np.flatnonzero(tails == trip[-1])
                shares = flows[out].cumsum()
                trip.append(int(heads[out[shares.searchsorted(rng.random() * shares[-1])]]))
    pd.DataFrame({"nodes": trips}).to_csv(tmp_path / "trips.csv", index=False)
    entered = roads.states.pick(roads.matrix.indices)
    assert all(int(node) > 38 or node == goal for goal, node in entered)
    code, out, error = cli(
        *("fit", "--transitions", path, "--features", path, "--log", "trips.csv", "--json"),
        *("--destinations", "1-38", "--column", "free_flow_time", "--column", "length"),
    )
    assert code == 0, error
    for row, weight in zip(json.loads(out)["weights"], truth.values(), strict=False):
        assert abs(row["weight"] - weight) < 3 * row["standard_error"] < abs(weight) / 2


def test_a_two_way_link_with_one_row_among_others_with_two_is_asked_about(save):
    path = save("from,to,oneway,length\n1,2,no,1\n2,1,no,1\n2,3,no,1\n3,1,yes,9\n")
    with pytest.raises(irl.InputError, match=r"line 4.*lacks the row for the way back"):
        distance(path, 3, 1)
    assert distance(path, 3, 1, directed=True) == 9

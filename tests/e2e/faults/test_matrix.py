"""Each kind of fault in each phase. Every stream must get the tokens of an undisturbed run."""

import pytest
from processes import eventually

from faults.streams import STEPS_BYTES_PER_S, WEIGHTS_BYTES_PER_S, Streams, start_decoding

FAULTS = {
    "kill": lambda node: node.kill(),
    "freeze": lambda node: node.freeze(),
    "partition": lambda node: node.host.unplug(),
}
each_fault = pytest.mark.parametrize("fault", FAULTS)


def victim_of(site, fault, turn):
    """Over the phases, each fault hits each place in the pipeline."""
    return site.nodes[(list(FAULTS).index(fault) + turn) % 3]


def check_end(site, streams, undisturbed, *victims):
    assert streams.finish() == undisturbed
    site.await_service([node for node in site.nodes if node not in victims])
    eventually(lambda: site.status()["kv_pages_used"] == 0)


@each_fault
def test_during_the_first_load(site, undisturbed, fault):
    victim = victim_of(site, fault, 0)
    site.start_nodes()
    victim.host.throttle(WEIGHTS_BYTES_PER_S)
    site.server.start()
    victim.await_bytes(100_000)
    assert site.health() == "loading"
    FAULTS[fault](victim)
    assert victim.loads() == 0
    site.await_service()
    check_end(site, Streams(site), undisturbed, victim)


@each_fault
def test_during_the_load_of_a_node_that_joins_running_streams(site, undisturbed, fault):
    victim = site.nodes[2]
    site.start()
    victim.kill()
    site.await_service(site.nodes[:2])
    # The streams must outlast the rest that a node gets when it returns.
    site.nodes[1].host.throttle(STEPS_BYTES_PER_S // 2)
    victim.host.throttle(WEIGHTS_BYTES_PER_S)
    streams = Streams(site)
    victim.start("--cache-size", 0)
    victim.await_bytes(100_000)
    FAULTS[fault](victim)
    assert victim.loads() == 1
    assert streams.are_all_running()
    site.nodes[1].host.throttle()
    check_end(site, streams, undisturbed, victim)


@each_fault
def test_during_prefill(site, undisturbed, fault):
    victim = victim_of(site, fault, 1)
    site.start()
    slow = site.nodes[1]
    slow.host.throttle(WEIGHTS_BYTES_PER_S)
    streams = Streams(site)
    slow.await_bytes(50_000)
    FAULTS[fault](victim)
    assert min(streams.counts()) == 0
    slow.host.throttle()
    check_end(site, streams, undisturbed, victim)


@each_fault
def test_during_decode(site, undisturbed, fault):
    victim = victim_of(site, fault, 2)
    site.start()
    streams = start_decoding(site)
    FAULTS[fault](victim)
    assert streams.are_all_running()
    site.nodes[1].host.throttle()
    check_end(site, streams, undisturbed, victim)


@each_fault
def test_during_recovery_from_another_fault(site, undisturbed, fault):
    _, victim, first_victim = site.nodes
    site.start()
    streams = start_decoding(site)
    victim.host.throttle(WEIGHTS_BYTES_PER_S)
    first_victim.kill()
    eventually(lambda: site.status()["epoch"] > 1)
    victim.await_bytes(100_000)
    assert site.health() == "paused"
    assert first_victim.name in site.status()["problem"]
    FAULTS[fault](victim)
    assert victim.loads() == 1
    assert streams.are_all_running()
    check_end(site, streams, undisturbed, victim, first_victim)


@each_fault
def test_during_the_replay_after_another_fault(site, undisturbed, fault):
    first_victim, victim, slow = site.nodes
    site.start()
    streams = start_decoding(site)
    victim.host.throttle()
    slow.host.throttle(STEPS_BYTES_PER_S)
    first_victim.kill()
    site.await_service([victim, slow])
    slow.await_bytes(50_000)
    FAULTS[fault](victim)
    assert streams.are_all_running()
    slow.host.throttle()
    check_end(site, streams, undisturbed, victim, first_victim)


def test_a_cut_between_two_workers_only(site, undisturbed):
    site.start()
    streams = start_decoding(site)
    for node in site.nodes[:2]:
        node.host.isolate()
    assert streams.are_all_running()
    site.nodes[1].host.throttle()
    assert streams.finish() == undisturbed
    site.await_service()
    route = " ".join(shard["node"] for shard in site.status()["shards"])
    assert "node1 node2" not in route
    assert "node2 node1" not in route


def test_a_real_model_outlives_a_kill_and_then_a_partition(make_site, smollm):
    site = make_site(smollm)
    site.start(node_flags=("--cache-size", 0))
    undisturbed = Streams(site, 24).finish()
    site.nodes[1].host.throttle(STEPS_BYTES_PER_S // 2)
    streams = Streams(site, 24)
    streams.await_decoding()
    site.nodes[2].kill()
    assert streams.are_all_running()
    site.nodes[1].host.throttle()
    eventually(lambda: site.status()["epoch"] > 1)
    site.nodes[0].host.unplug()
    check_end(site, streams, undisturbed, site.nodes[0], site.nodes[2])

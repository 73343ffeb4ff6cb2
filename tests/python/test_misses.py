"""What a call does when it has no winner, and where winners come from."""

import json
import os
import sqlite3
from contextlib import closing

import gemmtune
import pytest
import torch
from support import Server, assert_rounded, capture, cli, exact_linear, normal, routes

K = 256


@pytest.fixture
def operands(device, new_n):
    return normal(6, K, device=device), normal(new_n(), K, device=device)


def check_linear(x, w):
    assert_rounded(gemmtune.linear(x, w), exact_linear(x, w), summation=2**-6)


def test_background_falls_back_now_and_hits_later(configure, operands):
    configure(on_miss="background")
    check_linear(*operands)
    assert gemmtune.stats() == routes(fallback=1)
    assert gemmtune.wait()
    check_linear(*operands)
    assert gemmtune.stats() == routes(jit=1, fallback=1)


def test_fallback_never_tunes_and_tells_the_server(configure, server, operands):
    configure(on_miss="fallback")
    for _ in range(3):
        check_linear(*operands)
        gemmtune.wait()
    assert gemmtune.stats() == routes(fallback=3)
    shape = f"6x{len(operands[1])}x{K}"
    lines = cli("list", "--misses", "--server", server.address).splitlines()
    (line,) = [line for line in lines if shape in line]
    assert dict(zip(lines[0].split(","), line.split(","), strict=True))["count"] == "3"


def test_error_raises_until_a_winner_is_stored(configure, device, operands):
    configure(on_miss="error")
    shape = f"6x{len(operands[1])}x{K}"
    with pytest.raises(gemmtune.MissError, match=shape):
        gemmtune.linear(*operands)
    gemmtune.tune(shape, device=device)
    configure(on_miss="error")
    check_linear(*operands)
    assert gemmtune.stats() == routes(jit=1)


def test_after_freeze_nothing_is_tuned_and_winners_stay(device, operands):
    x, w = normal(6, K, device=device), normal(128, K, device=device)
    first = gemmtune.linear(x, w)
    gemmtune.freeze()
    check_linear(*operands)
    assert torch.equal(gemmtune.linear(x, w), first)
    assert gemmtune.stats() == routes(jit=2, fallback=1)


def test_512_row_counts_cost_at_most_20_sweeps(server, device, new_n):
    x, w = normal(512, 64, device=device), normal(new_n(), 64, device=device)
    want = exact_linear(x, w)
    for rows in range(1, 513):
        assert_rounded(gemmtune.linear(x[:rows], w)[-9:], want[:rows][-9:])
    assert gemmtune.stats() == routes(jit=512)
    winners = json.loads(cli("list", "--json", "--server", server.address))["winners"]
    swept = [each for each in winners if int(each["problem"]["shape"][1]) == len(w)]
    assert 1 <= len(swept) <= 20


def test_a_problem_that_cannot_be_tuned_falls_back_with_one_warning(configure, operands, capfd):
    configure(tuning_memory_bytes=1024)
    for _ in range(3):
        check_linear(*operands)
    assert gemmtune.stats() == routes(fallback=3)
    assert capfd.readouterr().err.count("no winner for") == 1


def amend_winner(server, w, field):
    """Protobuf lets a field that is appended to a message replace the one in it."""
    with closing(sqlite3.connect(server.db, timeout=60)) as store, store:
        query = "SELECT id, winner FROM winners WHERE problem LIKE ?"
        ((key, winner),) = store.execute(query, [f"%x{len(w)}x%"])
        store.execute("UPDATE winners SET winner = ? WHERE id = ?", [winner + field, key])


def test_a_plan_gets_the_workspace_that_it_asks_for(configure, server, operands):
    check_linear(*operands)
    # Winner.plan { workspace_bytes { addend: 1048576 } }
    amend_winner(server, operands[1], bytes.fromhex("3206 1a04 38808040"))
    configure(on_miss="error")
    for _ in range(2):
        check_linear(*operands)
    assert list(gemmtune._session.current.workspace_sizes.values()) == [2**20]
    assert gemmtune.stats() == routes(jit=2)


@pytest.mark.gpu
@torch.no_grad()
def test_patch_keeps_pytorch_where_no_library_was_timed(cuda, configure, server, new_n):
    layer = torch.nn.Linear(K, new_n(), False, cuda, torch.bfloat16)
    x = normal(6, K, device=cuda)
    gemmtune.patch(layer)(x)
    assert gemmtune.stats() == routes(jit=1)
    amend_winner(server, layer.weight, b"\x51" + bytes(8))  # Winner.library_time_us: 0
    configure()
    layer(x)
    gemmtune.patch(layer, require_baseline=False)(x)
    assert gemmtune.stats() == routes(jit=1, fallback=1)


def test_a_snapshot_needs_no_server(configure, server, device, tmp_path):
    x, w = normal(6, K, device=device), normal(128, K, device=device)
    tuned = gemmtune.linear(x, w)
    path = tmp_path / "winners.snapshot"
    cli("export", path, "--server", server.address)
    configure(server=None, snapshot=path, on_miss="error")
    assert torch.equal(gemmtune.linear(x, w), tuned)
    assert gemmtune.stats() == routes(jit=1)

    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match="winners.snapshot"):
        configure(server=None, snapshot=path)
    assert torch.equal(gemmtune.linear(x, w), tuned)


def test_no_launch_fails_when_the_server_is_killed(configure, server, device, new_n):
    x, w = normal(6, K, device=device), normal(128, K, device=device)
    untuned = normal(new_n(), K, device=device)
    with Server(server.db) as doomed:
        configure(server=doomed.address, refresh_seconds=0.01)
        for step in range(100):
            if step == 50:
                doomed.kill()
            check_linear(x, w if step < 90 else untuned)
    assert gemmtune.stats() == routes(jit=90, fallback=10)


@pytest.mark.gpu
@pytest.mark.parametrize("on_miss", ["tune", "background"])
def test_a_first_call_in_a_capture_is_captured_as_the_fallback(
    cuda, configure, new_n, capfd, on_miss
):
    configure(on_miss=on_miss)
    x, w = normal(6, K, device=cuda), normal(new_n(), K, device=cuda)

    def first_calls():
        fallen_back = gemmtune.linear(x, w)
        gemmtune.wait()  # The winner is loaded while the capture is going on.
        return fallen_back, gemmtune.linear(x, w)

    graph, results = capture(first_calls)
    assert gemmtune.stats() == routes(jit=1, fallback=1)
    assert "warmup" in capfd.readouterr().err
    x.copy_(normal(6, K))
    graph.replay()
    for got in results:
        assert_rounded(got, exact_linear(x, w), summation=2**-6)


@pytest.mark.gpu
def test_a_snapshot_is_loaded_inside_a_capture(cuda, configure, server, new_n, tmp_path):
    x, w = normal(40, K, device=cuda), normal(new_n(), K, device=cuda)
    gemmtune.tune((40, len(w), K), device=cuda)
    cli("export", tmp_path / "snapshot", "--server", server.address)
    configure(server=None, snapshot=tmp_path / "snapshot")
    graph, got = capture(lambda: gemmtune.linear(x, w))
    graph.replay()
    assert_rounded(got, exact_linear(x, w))
    assert gemmtune.stats() == routes(jit=1)


@pytest.mark.parametrize(
    ("settings", "kind", "words"),
    [
        ({"on_miss": "later"}, ValueError, "on_miss is 'later'"),
        ({"db": "winners.db"}, ValueError, "db and server are both given"),
        ({"server": ""}, ValueError, "server is empty"),
        ({"server": 50051}, TypeError, "server must be a string"),
        ({"snapshot": "a\0b"}, ValueError, "null character"),
        ({"snapshot": os.devnull}, ValueError, "snapshot"),
        ({"tuning_memory_bytes": -1}, ValueError, "negative"),
    ],
)
def test_wrong_settings_are_named(configure, settings, kind, words):
    with pytest.raises(kind, match=words):
        configure(**settings)


def test_a_file_that_is_no_store_is_refused_at_once(configure, tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("not a database\n" * 100)
    with pytest.raises(gemmtune.Error, match="notes.txt"):
        configure(server=None, db=path)

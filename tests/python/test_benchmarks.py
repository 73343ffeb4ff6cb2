"""The benchmarks, on problems too small for their figures to matter."""

import csv
import sys
from xml.etree import ElementTree

import pytest
from support import PREFIX, ROOT, run, run_script


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(PREFIX / "python"))
    return lambda script, *flags: run(sys.executable, ROOT / "bench" / script, *flags)


def test_the_chart_has_a_dot_for_each_shape_that_was_timed(bench, server, tmp_path):
    suite, figures = tmp_path / "tiny.csv", tmp_path / "figures.csv"
    suite.write_text("op,shape,bias\ngemm,3x64x128,1\ngemm,9x9x9,\ngemm,2x64x128,1\n")
    flags = ["--cpu", "--every", "2", "--db", server.db, "--csv", figures]
    assert "'fallback': 0" in bench("kernels.py", suite, *flags)
    rows = list(csv.DictReader(figures.read_text().splitlines()))
    assert [row["problem"] for row in rows] == ["gemm 3x64x128 bias=1", "gemm 2x64x128 bias=1"]

    chart = ElementTree.fromstring(bench("chart.py", figures, "--title", "<tiny> & quick"))
    assert len(chart.findall("{*}circle")) == 2
    assert {"tiny", "<tiny> & quick"} <= {text.text for text in chart.findall("{*}text")}


def test_a_second_race_gives_the_speed_up_and_each_sides_noise():
    script = """
        import gemmtune, kernels, timing

        gemmtune.configure(on_miss="fallback")
        timing.race = lambda sides: [100.0, 97.0, 102.0, 97.97]
        print(kernels.race_again({"shape": "3x64x128"}))
    """
    assert run_script(script, path=f"{PREFIX / 'python'}:{ROOT / 'bench'}").splitlines() == [
        "again: 0.965x; two copies of the winner differ by 2.0%, and PyTorch's by 1.0%"
    ]


def test_quantized_weights_agree_with_their_values(bench, server, tmp_path):
    suite = tmp_path / "tiny.csv"
    suite.write_text(
        "op,shape,weights,group_size,quantize\nlinear,3x64x128,int4,64,\nlinear,3x64x128,int8,,1\n"
    )
    assert "'fallback': 0" in bench("kernels.py", suite, "--cpu", "--db", server.db)


def test_the_fastest_peer_that_runs_is_the_one_to_beat(bench, server, tmp_path):
    suite, figures = tmp_path / "tiny.csv", tmp_path / "figures.csv"
    suite.write_text("op,shape,weights,quantize\nlinear,3x64x128,int8,1\nlinear,3x64x128,int4,\n")
    printed = bench("kernels.py", suite, "--cpu", "--db", server.db, "--csv", figures)
    assert "tinygemm is left out: NotImplementedError" in printed  # It is a CUDA kernel.
    assert "tinygemm missed 1 of its problems" in printed
    rows = list(csv.DictReader(figures.read_text().splitlines()))
    assert [row["peer"] for row in rows] == ["torch_8bit", "torch"]


def test_whole_layers_agree_with_pytorchs(bench, server, tmp_path):
    suite = tmp_path / "tiny.csv"
    suite.write_text(
        "op,shape,weights,quantize,norm,bias,activation,residual,widths,groups,top_k\n"
        "linear,3x64x128,bf16,,1,1,gelu,1,,,\n"
        "linears,3x128x128,int8,1,1,,,,64 32 32,,\n"
        "gated,3x64x128,bf16,,1,,silu,,,,\n"
        "experts,3x128x128,mxfp4,,,,,,,4,2\n"
    )
    assert "'fallback': 0" in bench("kernels.py", suite, "--cpu", "--db", server.db)


def test_eager_models_agree_in_inference_and_training(bench, server):
    flags = ["--cpu", "--tokens", "16", "--images", "1", "--seconds", "0", "--db", server.db]
    lines = dict(line.split(": ", 1) for line in bench("eager_models.py", *flags).splitlines()[1:])
    for case in ("generate", "vit"):
        assert "'pytorch': 0" in lines[case]
    for case in ("forward_with_grad", "train_bf16", "train_autocast"):
        assert "'jit': 0, 'library': 0, 'fallback': 0, 'pytorch': 8" in lines[case]
    assert "'pytorch': 19" in lines["lora"]  # Only the first Q, K and V need no gradient.


def test_searches_from_empty_stores_are_compared(bench):
    printed = bench("search.py", "3x64x128", "--cpu", "--repeats", "2", "--no-exhaustive")
    assert printed.count("search: ") == 2
    assert " of 1 problems" in printed


def test_winners_that_disagree_are_shown_with_each_sweeps_time_for_them():
    script = """
        from search import describe_winners

        def trial(tile, status, time_us=0):
            outcome = dict(status=f"TRIAL_STATUS_{status}", time_us=time_us, samples=5)
            return dict(family="f", config={"tile": tile}, **outcome)

        first = [trial(64, "TIMED", 10), trial(128, "PRUNED")]
        second = [trial(128, "TIMED", 9), trial(64, "TIMED", 11)]
        results = [{"winner": trials[0], "trials": trials} for trials in (first, second)]
        print(*describe_winners(results, [10.5, 9.5]), sep="\\n")
    """
    assert run_script(script, path=f"{PREFIX / 'python'}:{ROOT / 'bench'}").splitlines() == [
        "10.50 us here; in the sweeps 10.00 us (5 samples), 11.00 us (5 samples): f tile=64",
        "9.50 us here; in the sweeps untimed, 9.00 us (5 samples): f tile=128",
    ]


def test_the_kernel_at_an_end_of_a_range_is_the_alternate_for_those_rows():
    script = """
        from ranges import kernel_at

        trial = dict(family="f", config={"tile": 40})
        alternate = dict(rows={"least": "33", "most": "40"}, trial=trial)
        winner = dict(family="f", config={"tile": 48}, alternates=[alternate])
        for rows in (33, 40, 41):
            print(kernel_at(winner, {"shape": f"{rows}x256x256"}))
    """
    printed = run_script(script, path=f"{PREFIX / 'python'}:{ROOT / 'bench'}")
    assert printed.splitlines() == ["f tile=40", "f tile=40", "f tile=48"]


@pytest.mark.gpu
def test_the_search_is_compared_with_an_exhaustive_one(bench, cuda):
    assert "speed against exhaustive" in bench("search.py", "8x256x256", "--repeats", "2")


@pytest.mark.gpu
def test_a_winner_is_timed_at_both_ends_of_its_range(bench, cuda):
    printed = bench("ranges.py", "40x256x256")
    assert "33x256x256" in printed
    assert "48x256x256" in printed


def test_a_drawn_block_is_four_problems_that_the_command_line_reads(tmp_path):
    script = """
        import csv, itertools, sys
        from overlap import draw_blocks

        layers = [layer for _, block in itertools.islice(draw_blocks(3), 30) for layer in block]
        table = csv.DictWriter(sys.stdout, sorted({column for row in layers for column in row}))
        table.writeheader()
        table.writerows(layers)
    """
    suite = tmp_path / "drawn.csv"
    suite.write_text(run_script(script, path=f"{PREFIX / 'python'}:{ROOT / 'bench'}"))
    assert len(suite.read_text().splitlines()) == 1 + 30 * 4
    assert "gated" in run(PREFIX / "bin" / "gemmtune", "shapes", suite)


@pytest.mark.gpu
def test_a_block_is_timed_in_a_row_and_apart(bench, cuda):
    assert "us in a row" in bench("overlap.py", "--seed", "1", "--count", "1")


def test_a_seed_draws_the_same_readable_problems(bench, tmp_path):
    drawn = bench("random_problems.py", "--seed", "3", "--count", "200")
    assert drawn == bench("random_problems.py", "--seed", "3", "--count", "200")
    assert drawn != bench("random_problems.py", "--seed", "4", "--count", "200")
    rows = sorted(int(row["shape"].split("x")[0]) for row in csv.DictReader(drawn.splitlines()))
    assert rows[0] == 1
    assert 45 < rows[100] < 180
    assert 4096 < rows[-1] <= 8192

    suite = tmp_path / "drawn.csv"
    suite.write_text(drawn)
    run(PREFIX / "bin" / "gemmtune", "shapes", suite)

from benchmarks.papers import ordered_neurons


def test_each_contender_trains_and_is_put_in_its_own_column(monkeypatch, capsys):
    def fixed_times(steps, n_rounds):
        assert [step() for step in steps] == [None] * 3
        return [0.03, 0.075, 0.02]

    monkeypatch.setattr(ordered_neurons, "median_seconds", fixed_times)
    ordered_neurons.main(["--shapes", "small"])
    assert "| small: 192, 128 | 30 | 75 | 20 | 2.50× | 1.50 |" in capsys.readouterr().out

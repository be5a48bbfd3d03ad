from tests.screens import load_plates, simulate_plate


def get_analysed_plates(screen):
    return set(screen.scores().plate)


def test_a_failed_plate_is_analysed_only_once_it_passes_or_is_accepted(tmp_path):
    weak = {"positive": lambda rng, n: rng.normal(400, 20, n)}
    plates = (
        simulate_plate("P1"),
        simulate_plate("P2"),
        simulate_plate("weak", **weak),
        simulate_plate("accepted", **weak),
    )
    screen = load_plates(tmp_path, *plates, reference=["P1", "P2"])
    screen.validate()
    screen.review("accepted", decision="accept", reason="Known to be weak.")
    assert get_analysed_plates(screen) == {"P1", "P2", "accepted"}

    screen.config(min_signal_to_background=2)
    assert set(screen.sql("from plate_status").status) == {"unchecked"}
    assert screen.sql("from well_scores").empty
    assert get_analysed_plates(screen) == {"P1", "P2", "accepted", "weak"}
    assert set(screen.sql("from plate_status").status) == {"passed"}

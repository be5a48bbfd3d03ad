from tests.lab_directory import backdate_file, build_lab


def test_a_load_error_is_sent_once(tmp_path, cli, smtp_server):
    lab = build_lab(tmp_path, notify="email")
    (lab.exports / "P1.csv").write_text("plate,well,signal\nP1,A01,1\nP1,A")
    backdate_file(lab.exports / "P1.csv")
    assert [cli("run", lab.screen.path, lab.exports).status for _ in range(2)] == [2, 2]
    (message,) = smtp_server.received
    assert message["Subject"] == "hetdb, screen: 1 plate could not be loaded"
    assert "not loaded: P1.csv, line 3" in message.get_body().get_content()

from annotation import Studio
from annotation.labelling import people
from storage import people as stored


def test_a_report_shows_the_method_and_no_secret(counted, label, tmp_path):
    study = counted.study
    study.change_settings(
        instructions="Go by your own taste.",
        completion_code="C0DE-TYPED",
        completion_url="https://crowd.example/done?cc=C0DE-IN-ADDRESS",
    )
    worker = label(counted, people.join(study, "Ada", "W0RKER-17"), 12)
    Studio.within(counted).report(tmp_path / "report.html")

    report = (tmp_path / "report.html").read_text("utf-8")
    assert "<bdi>Ada</bdi>" in report
    assert "Go by your own taste." in report
    secrets = ["C0DE-TYPED", "C0DE-IN-ADDRESS", "crowd.example", "W0RKER-17", worker.secret]
    secrets += [stored.researcher(study).secret, stored.chat_key(study), str(study.folder)]
    assert [secret for secret in secrets if secret in report] == []


def test_a_report_counts_and_describes_only_what_went_into_it(counted, pairs, tmp_path):
    studio = Studio.within(counted)
    studio.import_file(pairs(["tea", "chess", "maps"], people=("Ada", "Bo", "Cy")))
    people.set_excluded(counted.study, counted.study.person_named("Cy"), True)
    studio.report(tmp_path / "report.html")
    report = (tmp_path / "report.html").read_text("utf-8").split("<main")[1]
    assert ">6 in the analyses<" in report
    assert "We excluded 1 further participant with 3 labels" in report
    assert "All labels were imported" in report
    assert counted.study.settings.instructions not in report
    assert "repeat_every" not in report

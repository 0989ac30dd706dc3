from annotation import Studio


def test_progress_reaches_the_caller_with_its_fields(toy_space, label, check_progress_in):
    label(toy_space, "Ada", 12)
    check_progress_in(toy_space, "Ada")


def test_progress_keeps_its_fields_through_a_running_app(toy_space, label, serve, check_progress):
    label(toy_space, "Ada", 12)
    serve(toy_space)
    folder = toy_space.study.folder
    check_progress(
        lambda report: Studio(folder, progress=report).generate("Ada", "Tea?", "steered"),
        lambda report: Studio(folder, progress=report).tune("Ada", "quick"),
    )

"""Remove the files that a stop left without their rows. Nothing would load them, or erase them."""

from storage.scratch import remove
from storage.study import ADAPTERS, CHECKPOINTS, LOGS, STYLE_MODELS, Study


def remove_all(study: Study) -> None:
    """Call this when the study has just been opened, and nothing is being written."""
    needed = {study.adapter_folder(id_) for (id_,) in study.rows("SELECT id FROM adapters")}
    needed |= {study.checkpoint_folder(id_) for (id_,) in study.rows("SELECT id FROM people")}
    needed |= {study.job_log(id_) for (id_,) in study.rows("SELECT id FROM jobs")}
    patterns = (f"{ADAPTERS}/*", f"{CHECKPOINTS}/*", f"{LOGS}/job-*", f"{STYLE_MODELS}/*.partial")
    for pattern in patterns:
        for path in set(study.folder.glob(pattern)) - needed:
            remove(path)

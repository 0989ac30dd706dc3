"""What everything else runs on: the open study, jobs, the model worker and the cluster."""

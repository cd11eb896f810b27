"""What is kept on disk: whole files, checkpoints and a run's folder."""
